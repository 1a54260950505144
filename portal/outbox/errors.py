"""Why one attempt to send failed. The message is stored, so it never holds a URL."""


class NotSent(Exception):
    """The receiver turned this message down for now. Others may still get through."""


class Unreachable(NotSent):
    """The destination gave no answer, so its other messages need not be tried just now."""


class Refused(NotSent):
    """Trying again would not help."""


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
