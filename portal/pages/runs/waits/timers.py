"""Timers: how long each is, and when the next one ends."""

from datetime import datetime

from django.db.models import Min

from approvals.access import Access
from portal.pages.runs.diagram.nodes import Node, State
from workflows.models import Run, Suspension


def caption(access: Access, run: Run, nodes: dict[Suspension, Node]) -> None:
    for wait, node in nodes.items():
        if node.state == State.DONE:
            node.outcome = "Ended"
        if wait.due_at and not run.is_outside:
            node.name = f"Wait {_duration((wait.due_at - wait.created_at).total_seconds())}"


def find_open(access: Access, run: Run, most: int) -> datetime | None:
    timers = run.suspensions.filter(state=Suspension.State.OPEN, kind=Suspension.Kind.TIMER)
    due: datetime | None = timers.aggregate(due=Min("due_at"))["due"]
    return due


def _duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    unit, size = next((unit for unit in units if seconds >= unit[1]), ("second", 1))
    count = round(seconds / size, 1)
    return f"{count:,g} {unit}{'' if count == 1 else 's'}"
