from datetime import timedelta

from workflows import limits
from workflows.errors import Unretainable

Duration = timedelta | int | float


def to_seconds(duration: object, what: str) -> float:
    """A duration in seconds. One that is already over, such as `due - now()`, counts as zero."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or seconds != seconds:
        raise Unretainable(f"{what} must be a timedelta or a number of seconds.")
    if seconds > limits.WAIT_DAYS * 86_400:
        raise Unretainable(f"{what} is longer than the limit of {limits.WAIT_DAYS:,} days.")
    return max(seconds, 0)


def to_timeout(timeout: Duration | None) -> float | None:
    """The time limit of a step or connector, in seconds."""
    if timeout is None:
        return None
    try:
        if seconds := to_seconds(timeout, "timeout"):
            return seconds
    except Unretainable as error:
        raise ValueError(str(error)) from None
    raise ValueError("timeout must be longer than 0 seconds. Leave it out for no limit.")
