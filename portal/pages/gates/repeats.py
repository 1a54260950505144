"""Repeated calls as pages show them, and seeing that none is approved unseen."""

from collections.abc import Iterable

from django.http import QueryDict

from approvals.errors import GateConflict
from approvals.gates.repeats import Repeat

_FIELD = "repeats"


class UnseenRepeat(GateConflict):
    code = "unseen_repeat"


def as_seen(repeats: Iterable[Repeat]) -> str:
    """For the form's hidden field: the calls that its page shows as allowed by another gate."""
    return " ".join(sorted({str(repeat.key) for repeat in repeats if repeat.is_allowed}))


def require_seen(repeats: Iterable[Repeat], posted: QueryDict, *, in_table: bool = False) -> None:
    """The other gate may have been approved since the page was drawn, or the answer typed since.

    One that is still open stops nothing, since whoever decides it will be told of this one.
    A row of a long table shows only a few repeats, so trying again there may never succeed.
    """
    if _FIELD not in posted:
        return
    seen = set(posted.get(_FIELD, "").split())
    advice = "Open this gate, and approve it there" if in_table else "Check it, and approve again"
    for repeat in repeats:
        if repeat.is_allowed and str(repeat.key) not in seen:
            raise UnseenRepeat(
                f"Another gate has already allowed this call to {repeat.connector}, and the page "
                f"did not say so. {advice} if it is meant to be made twice."
            )
