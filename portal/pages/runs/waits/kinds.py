"""The table of kinds of wait, and the sentences that are made from it."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Count, Min, QuerySet
from django.db.models.functions import Coalesce

from approvals.access import Access
from portal.pages.runs.diagram.nodes import Node
from workflows.models import Run, Suspension

from . import callbacks, children, gates, questions, timers

Kind = Suspension.Kind
_OPEN_SHOWN = 4


@dataclass(frozen=True)
class WaitKind:
    """Each also has a template, `runs/waits/KIND.html`, which draws what `find_open` gives."""

    label: str
    # These three follow "Waiting for". `titled` takes the wait's title.
    one: str
    many: str
    titled: str
    # Adds to the words of the diagram's nodes, which are keyed by their suspensions.
    caption: Callable[[Access, Run, dict[Suspension, Node]], None]
    # What the run's page says of those that are open, given how many it has room for.
    find_open: Callable[[Access, Run, int], Any]
    # What comes before its `due_at`. Empty where that is no deadline.
    due: str = "Expires"
    # On an event's page: the headings of what the run sent, and of what it got.
    sent: str = "Request"
    got: str = "Answer"


# In the order in which a sentence names them: those that wait for a person come first.
KINDS: dict[str, WaitKind] = {
    Kind.GATE: WaitKind(
        label="Gate",
        one="a decision",
        many="decisions",
        titled="{}",
        caption=gates.caption,
        find_open=gates.find_open,
    ),
    Kind.QUESTION: WaitKind(
        label="Question",
        one="an answer",
        many="answers",
        titled="an answer to {}",
        caption=questions.caption,
        find_open=questions.find_open,
    ),
    Kind.CALLBACK: WaitKind(
        label="Callback",
        one="a callback",
        many="callbacks",
        titled="the callback {}",
        caption=callbacks.caption,
        find_open=callbacks.find_open,
        got="Data",
    ),
    Kind.CHILD: WaitKind(
        label="Child run",
        one="a child run",
        many="child runs",
        titled="a child run of {}",
        caption=children.caption,
        find_open=children.find_open,
        due="",
        sent="Input",
        got="Result",
    ),
    Kind.TIMER: WaitKind(
        label="Timer",
        one="a timer",
        many="timers",
        titled="a timer",
        caption=timers.caption,
        find_open=timers.find_open,
        due="Ends",
    ),
}


class OpenWaits(NamedTuple):
    """Those of one kind, in one run."""

    kind: str
    number: int
    found: Any

    @property
    def words(self) -> str:
        return counted(self.kind, self.number)

    @property
    def template(self) -> str:
        return f"runs/waits/{self.kind}.html"

    @property
    def more(self) -> int:
        return max(0, self.number - _OPEN_SHOWN)


def counted(kind: str, number: int) -> str:
    return KINDS[kind].one if number == 1 else f"{number:,} {KINDS[kind].many}"


def of_unfinished(runs: QuerySet[Run]) -> QuerySet[Suspension]:
    """No index finds every open wait, but one finds the only runs that can have any."""
    unfinished = [status for status in Run.Status.values if status not in Run.FINAL]
    return Suspension.objects.filter(run__in=runs.filter(status__in=unfinished))


def count_open(suspensions: QuerySet[Suspension]) -> dict[str, int]:
    """By kind, in the table's order. A kind with none is left out."""
    still_open = suspensions.filter(state=Suspension.State.OPEN)
    counts = dict(still_open.values_list("kind").annotate(Count("pk")))
    return {kind: counts[kind] for kind in KINDS if kind in counts}


def open_waits(access: Access, run: Run) -> list[OpenWaits]:
    return [
        OpenWaits(kind, number, KINDS[kind].find_open(access, run, _OPEN_SHOWN))
        for kind, number in count_open(run.suspensions.all()).items()
    ]


def in_brief(runs: Collection[Run]) -> dict[int, tuple[str, int]]:
    """For each run that waits: one of its waits by name, and how many more it has. One query."""
    waits = Suspension.objects.filter(run__in=runs, state=Suspension.State.OPEN)
    first_title = Min(Coalesce("approval__title", "question__title", "title"))
    rows = waits.values_list("run", "kind").annotate(first=first_title, number=Count("pk"))
    by_run: dict[int, dict[str, tuple[str, int]]] = defaultdict(dict)
    for pk, kind, first, number in rows:
        by_run[pk][kind] = first, number
    brief = {}
    for pk, found in by_run.items():
        kind = next(kind for kind in KINDS if kind in found)
        first = found[kind][0]
        words = KINDS[kind].titled.format(first) if first else KINDS[kind].one
        brief[pk] = words, sum(number for _, number in found.values()) - 1
    return brief
