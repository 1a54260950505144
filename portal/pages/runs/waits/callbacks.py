"""Callbacks: how to send one, who did, and those that no wait has taken."""

from typing import NamedTuple
from urllib.parse import quote

from django.db.models import Count, F

from approvals.access import Access
from portal.pages.runs.diagram.nodes import Node
from portal.web import links
from workflows.models import Callback, Run, Suspension

_UNTAKEN_SHOWN = 5


class Untaken(NamedTuple):
    """The callbacks in one state."""

    state: str
    first: list[Callback]
    more: int


def caption(access: Access, run: Run, nodes: dict[Suspension, Node]) -> None:
    by_id = {wait.pk: node for wait, node in nodes.items()}
    taken = run.callbacks.filter(suspension__in=by_id, state=Callback.State.TAKEN)
    for suspension_id, name, sender in taken.values_list("suspension", "name", "sent_by"):
        node = by_id[suspension_id]
        node.name, node.outcome = name, f"Sent by {sender}"  # A purge leaves the wait no name.


def find_open(access: Access, run: Run, most: int) -> list[tuple[Suspension, str]]:
    """The nearest deadline first, each with the address that takes it."""
    waits = run.suspensions.filter(state=Suspension.State.OPEN, kind=Suspension.Kind.CALLBACK)
    waits = waits.only("run", "title", "due_at", "response_schema")
    first = waits.order_by(F("due_at").asc(nulls_last=True), "created_at", "position")[:most]
    address = links.absolute(f"/api/v1{links.run_path(run)}/callbacks/")
    return [(wait, address + quote(wait.title, safe="")) for wait in first]


def untaken(run: Run) -> list[Untaken]:
    """Early ones in the order in which they will be taken, and the latest that were set aside."""
    callbacks = run.callbacks.exclude(state=Callback.State.TAKEN).defer("data")
    counts = dict(callbacks.values_list("state").annotate(Count("pk")))
    found = []
    for state, order in ((Callback.State.SET_ASIDE, "-pk"), (Callback.State.EARLY, "pk")):
        if state in counts:
            first = list(callbacks.filter(state=state).order_by(order)[:_UNTAKEN_SHOWN])
            found.append(Untaken(state, first, max(0, counts[state] - len(first))))
    return found
