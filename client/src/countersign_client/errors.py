from .records import Approval


class CountersignError(Exception):
    """The base of every error here. Its message is fit to show, and never holds the token."""


class InvalidInput(CountersignError):
    """Something that the caller gave cannot be used. Nothing was sent."""


class Unreachable(CountersignError):
    """No usable reply came in time. The request may or may not have taken effect."""


class Refused(CountersignError):
    """The server said no. `code` is the API's name for why."""

    def __init__(self, message: str, status: int = 0, code: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class GrantDenied(Refused):
    """No unspent grant allows this call, so it must not be made."""

    def __init__(self, message: str, status: int = 403, code: str = "grant_denied") -> None:
        super().__init__(message, status, code)


class OutcomeUnknown(GrantDenied):
    """An earlier attempt redeemed this call's grant, and may have made the call."""


class GateClosed(CountersignError):
    """A gate closed with no answer that the workflow could take, which ends its run."""

    def __init__(self, approval: Approval) -> None:
        super().__init__(approval.outcome)
        self.approval = approval
