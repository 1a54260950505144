"""Gates: who can decide one, and who did."""

from django.db.models import Count, Q

from approvals.access import Access
from approvals.gates.eligibility import awaiting, eligible_people, standing_votes
from approvals.models import Approval
from approvals.names import listed
from portal.pages.runs.diagram.nodes import Node, State
from portal.web.links import gate_path
from workflows.models import Run, Suspension

_DECISIONS = {State.DONE: "Approved", State.FAILED: "Rejected", State.SENT_BACK: "Sent back"}


def caption(access: Access, run: Run, nodes: dict[Suspension, Node]) -> None:
    by_id = {wait.pk: node for wait, node in nodes.items()}
    filed = run.approvals.filter(suspension__in=by_id).select_related("decided_by")
    cast = Count("votes", Q(votes__void=False, votes__approves=True))
    gates = list(filed.defer(*Approval.LARGE_FIELDS).annotate(cast=cast))
    # On an open gate a vote lapses with its voter's right to decide, before anything voids it.
    standing = standing_votes([gate for gate in gates if gate.cast])
    for gate in gates:
        node = by_id.pop(gate.suspension_id)
        node.name, node.link = gate.title or node.name, gate_path(gate)
        if node.state == State.WAITING:
            _still_open(node, gate, len(standing[gate.pk]))
        elif gate.decided_by:
            node.outcome = f"{_DECISIONS[node.state]} by {gate.decided_by.username}"
            if node.state == State.DONE and gate.cast > 1:
                node.outcome += f" and {gate.cast - 1} more"
            node.note = gate.comment
        else:
            node.note = gate.withdrawn_because
    for node in by_id.values():
        if node.state == State.WAITING:
            node.outcome = "Not filed yet"


def _still_open(node: Node, gate: Approval, votes: int) -> None:
    if gate.blocked:
        node.outcome, node.note = "Blocked", gate.blocked
        return
    if gate.escalated_at:
        node.outcome = "Overdue"
    if gate.quorum > 1:
        node.outcome += f", {votes} of {gate.quorum} approved"


def find_open(access: Access, run: Run, most: int) -> list[tuple[Approval, str]]:
    """The viewer's own first, each with the people whom it still waits for."""
    gates = run.approvals.filter(status=Approval.Status.PENDING)
    mine = Count("pk", filter=Q(pk__in=gates.filter(awaiting(access)).values("pk")))
    ranked = gates.defer(*Approval.LARGE_FIELDS).annotate(mine=mine)
    first = list(ranked.order_by("-mine", "priority", "id")[:most])
    votes, shown = standing_votes(first), []
    for gate, people in eligible_people(first).items():
        voters = {vote.voter_id for vote in votes[gate.pk]}
        shown.append((gate, listed([p.username for p in people if p.pk not in voters])))
    return shown
