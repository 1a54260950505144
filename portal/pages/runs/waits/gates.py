"""Gates: who can decide one, and who did."""

from django.db.models import Count, Q, prefetch_related_objects

from approvals.access import Access
from approvals.gates.eligibility import awaiting
from approvals.models import Approval, Vote
from approvals.names import listed
from approvals.policy.needs import Progress, progress_of
from portal.pages.gates.needs import open_places
from portal.pages.gates.people import waited_for
from portal.pages.runs.diagram.nodes import Node, State
from portal.web.links import gate_path
from workflows.models import Run, Suspension

_DECISIONS = {State.DONE: "Approved", State.FAILED: "Rejected", State.SENT_BACK: "Sent back"}


def caption(access: Access, run: Run, nodes: dict[Suspension, Node]) -> None:
    by_id = {wait.pk: node for wait, node in nodes.items()}
    filed = run.approvals.filter(suspension__in=by_id)
    gates = list(filed.defer(*Approval.LARGE_FIELDS))
    prefetch_related_objects([gate for gate in gates if gate.decided_by_id], Vote.with_voters())
    progress = progress_of([gate for gate in gates if gate.is_pending])
    for gate in gates:
        node = by_id.pop(gate.suspension_id)
        node.name, node.link = gate.title or node.name, gate_path(gate)
        if node.state == State.WAITING:
            if gate.is_pending:  # It may have closed since the journal was read.
                _still_open(node, progress[gate.pk])
        elif gate.rule or gate.decided_by_id:
            node.outcome, node.note = f"{_DECISIONS[node.state]} by {_decider(gate)}", gate.comment
        else:
            node.note = gate.withdrawn_because
    for node in by_id.values():
        if node.state == State.WAITING:
            node.outcome = "Not filed yet"


def _decider(gate: Approval) -> str:
    if gate.rule:
        return f"the rule “{gate.rule}”"
    *others, last = gate.deciders_shown
    return f"{last} and {len(others)} more" if others else last


def _still_open(node: Node, progress: Progress) -> None:
    gate = progress.approval
    if gate.blocked:
        node.outcome, node.note = "Blocked", gate.blocked
        return
    if gate.escalated_at:
        node.outcome = "Overdue"
    if any(not rule.is_met for rule in progress.rules):
        node.outcome += f", needs {open_places(progress)}"
    elif gate.quorum > 1:
        node.outcome += f", {len(progress.votes)} of {gate.quorum} approved"


def find_open(access: Access, run: Run, most: int) -> list[tuple[Approval, str]]:
    """The viewer's own first, each with the people whom it still waits for."""
    gates = run.approvals.filter(status=Approval.Status.PENDING)
    mine = Count("pk", filter=Q(pk__in=gates.filter(awaiting(access)).values("pk")))
    ranked = gates.defer(*Approval.LARGE_FIELDS).annotate(mine=mine)
    first = list(ranked.order_by("-mine", "priority", "id")[:most])
    asked = waited_for(progress_of(first).values())
    return [(gate, listed([*map(str, asked[gate])])) for gate in first]
