"""Child runs. Of one that the viewer may not view, a page tells only what its parent holds."""

from typing import NamedTuple

from django.db.models import Case, Count, F, Q, QuerySet, When

from approvals.access import Access
from approvals.models import Approval
from portal.pages.runs.diagram.nodes import Node, State
from portal.web.links import run_path
from workflows import positions
from workflows.models import Run, Suspension

_WITHOUT_A_STATUS = {State.DONE: "Completed", State.FAILED: "Did not complete"}
_UNFINISHED: dict[str, str] = {
    Run.Status.PENDING: "Waiting for a worker",
    Run.Status.RUNNING: "Working",
    Run.Status.SUSPENDED: "Waiting",
    Run.Status.STALLED: "Stalled",
}


class OpenChildren(NamedTuple):
    first: list[tuple[Run, str]]  # Each with its `label`.
    hidden: int
    gates: int


def caption(access: Access, run: Run, nodes: dict[Suspension, Node]) -> None:
    # A retry hands a child on to a new wait, and then only its ending ties it to the earlier one.
    ended = {node.ending["runId"] for node in nodes.values() if "runId" in node.ending}
    viewable = named(_viewable(access, run).filter(Q(parent_wait__in=nodes) | Q(run_id__in=ended)))
    by_wait = {child.parent_wait_id: child for child in viewable}
    by_id = {child.run_id: child for child in viewable}
    for wait, node in nodes.items():
        child = by_wait.get(wait.pk) or by_id.get(node.ending.get("runId", ""))
        if child:
            node.name, node.link = child.workflow.name, run_path(child)
        if "status" in node.ending:
            node.outcome, node.note = (
                node.ending["status"].capitalize(),
                node.ending.get("error", ""),
            )
        elif child:
            node.outcome = _UNFINISHED.get(child.status, child.status.capitalize())
            node.note = child.error
        else:
            node.outcome = _WITHOUT_A_STATUS.get(node.state, node.outcome)


def find_open(access: Access, run: Run, most: int) -> OpenChildren:
    """Those that have stalled come first."""
    awaited = run.children.filter(parent_wait__state=Suspension.State.OPEN)
    viewable = named(awaited.filter(access.where("view")))
    stalled = Case(When(status=Run.Status.STALLED, then=0), default=1)
    hidden = awaited.exclude(workflow__in=access.workflows()).count()
    gates = access.approvals().filter(run__parent=run, status=Approval.Status.PENDING).count()
    first = viewable.annotate(at=F("parent_wait__position")).order_by(stalled, "pk")[:most]
    return OpenChildren([(c, label(c.workflow.name, c.at)) for c in first], hidden, gates)


def label(workflow: str, position: str) -> str:
    """On its parent's page a child goes by its branch, which people know better than its ID."""
    names = positions.branch_names(positions.branch_of(position))
    return f"{workflow} ({' > '.join(names)})" if names else workflow


def tally(access: Access, run: Run) -> list[tuple[str, int]]:
    """How many of the children that the viewer may view have each status."""
    counts = dict(_viewable(access, run).values_list("status").annotate(Count("pk")))
    return [(status, counts[status]) for status in Run.Status.values if status in counts]


def parent_of(run: Run) -> Run | None:
    """Its workflow and ID are in the child's own audit, so the child's viewers may know them."""
    return named(Run.objects.filter(pk=run.parent_id)).first() if run.parent_id else None


def _viewable(access: Access, run: Run) -> QuerySet[Run]:
    return access.runs().filter(parent=run)


def named(runs: QuerySet[Run]) -> QuerySet[Run]:
    """With enough of each run to name it, link to it and give its state."""
    return runs.select_related("workflow").only(
        "workflow__name", "run_id", "status", "error", "parent", "parent_wait"
    )
