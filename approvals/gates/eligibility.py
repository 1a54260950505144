"""May this person decide this approval, and if not, why.

The rule is here twice: `refusal` tests one gate, and `awaiting` filters a list of them. Change both
together. A seeded test checks that they agree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.access import Access, access_of_each, holders
from approvals.errors import Blocked, NotEligible
from approvals.models import Account, Approval, Vote
from approvals.names import fold, pack, unpack

from . import bars

# From a vote on a distinct gate: its own run, the runs above that, and the runs below it.
_RUNS_BOUND_BY_A_VOTE = (
    "approval__run",
    "approval__ancestors",
    "approval__run__distinct_gates_below__run",
)


class RuledOut(NamedTuple):
    """Those whom one gate refuses, whatever their permissions and groups."""

    barred: bars.Bars
    # The accounts that approved another `distinct` gate of its run, or of a run above or below
    # that one, if it is `distinct` itself.
    voters: Collection[int]


def refusal(
    access: Access, approval: Approval, ruled_out: RuledOut | None = None
) -> NotEligible | None:
    """The one answer. Claims, delegation and escalation play no part in it.

    `ruled_out` saves the queries where the caller has it from `ruled_out_of`.
    """
    account = access.account
    if account.pk == approval.requester_id or access.is_named(approval.requested_by):
        return bars.refusal(bars.Reason.REQUESTER)
    barred, voters = ruled_out or ruled_out_of([approval])[approval]
    if reason := bars.reason_against(access.names, barred):
        return bars.refusal(reason)
    if not access.is_active:
        return NotEligible("Your account is deactivated.")
    if not access.is_person:
        return NotEligible("Automations never decide. A person has to.")
    if not access.may("review", approval.workflow_id):
        return NotEligible("You do not have the review permission on this workflow.")
    if approval.groups and not access.groups & unpack(approval.groups):
        groups = " or ".join(approval.review["groups"])
        return NotEligible(f"Only members of {groups} can decide this.", f"not in {groups}")
    if account.pk in voters:
        return NotEligible(
            "You approved another gate of this run, or of a parent or child of it, and this one "
            "needs a different person.",
            "approved another gate of the run that needs different people",
        )
    return None


def awaiting(access: Access) -> Q:
    """Open approvals that want this person's vote. It only chooses what lists show."""
    if not access.is_person:
        return Q(pk__in=[])
    own = Q(voter=access.account)
    voted = Vote.objects.filter(own, approval=OuterRef("pk"), void=False)
    in_groups = (Q(groups__contains=pack([name])) for name in sorted(access.groups) if fold(name))
    return (
        Q(status=Approval.Status.PENDING, blocked="")
        & (Q(deadline=None) | Q(deadline__gt=timezone.now()))
        & access.where("review")
        # A bar says this too, but an index can answer it for one who asked for nearly all.
        & (Q(requester__lt=access.account) | Q(requester__gt=access.account) | Q(requester=None))
        & ~bars.against(access.names)
        & reduce(or_, in_groups, Q(groups=""))
        & ~Q(Exists(voted))
        & (Q(is_distinct=False) | ~has_votes_elsewhere(own))
    )


def require_decider(access: Access, approval: Approval, ruled_out: RuledOut | None = None) -> None:
    if approval.blocked:
        raise Blocked(f"This gate is blocked. {approval.blocked}")
    if refused := refusal(access, approval, ruled_out):
        raise refused


def ruled_out_of(approvals: Iterable[Approval]) -> dict[Approval, RuledOut]:
    """At most two queries."""
    voters = voters_elsewhere(approvals)
    barred = bars.of_each([approval.pk for approval in voters])
    return {approval: RuledOut(barred[approval.pk], voters[approval]) for approval in voters}


def voters_elsewhere(approvals: Iterable[Approval]) -> dict[Approval, set[int]]:
    """`RuledOut.voters` of each gate. At most one query."""
    approvals = list(approvals)
    votes: dict[int, list[tuple[object, int]]] = defaultdict(list)
    if runs := {approval.run_id for approval in approvals if approval.is_distinct}:
        first, *others = (
            _distinct_votes().filter(**{f"{run}__in": runs}).values_list(run, "approval", "voter")
            for run in _RUNS_BOUND_BY_A_VOTE
        )
        for run, gate, voter in first.union(*others):
            votes[run].append((gate, voter))
    return {
        a: {voter for gate, voter in votes[a.run_id] if a.is_distinct and gate != a.pk}
        for a in approvals
    }


def has_votes_elsewhere(*which: Q) -> Q:
    """The approvals that would have `RuledOut.voters` among these votes, were they distinct."""
    votes = _distinct_votes().filter(*which)
    found = (Q(Exists(votes.filter(**{run: OuterRef("run")}))) for run in _RUNS_BOUND_BY_A_VOTE)
    return reduce(or_, found)


def eligible_people(approvals: Iterable[Approval]) -> dict[Approval, list[Account]]:
    """Who may decide each approval, those who have voted on it included. At most four queries."""
    gates = ruled_out_of(approvals)
    reviewers = holders("review", {approval.workflow_id for approval in gates})
    return {
        approval: [r.account for r in reviewers if refusal(r, approval, ruled_out) is None]
        for approval, ruled_out in gates.items()
    }


def standing_votes(approvals: Collection[Approval]) -> dict[UUID, list[Vote]]:
    """The votes that would count if each open gate were decided now. At most four queries."""
    shared = {a.pk: a for a in approvals if a.is_pending and a.quorum > 1}
    standing: dict[UUID, list[Vote]] = defaultdict(list)
    if not shared:
        return standing
    cast = Vote.objects.filter(approval__in=shared, void=False).select_related("voter")
    if votes := list(cast.defer("comment", "change")):
        voters = {access.account.pk: access for access in access_of_each(v.voter for v in votes)}
        ruled_out = ruled_out_of(shared.values())
        for vote in votes:
            approval = shared[vote.approval_id]
            if not refusal(voters[vote.voter_id], approval, ruled_out[approval]):
                standing[approval.pk].append(vote)
    return standing


def _distinct_votes() -> QuerySet[Vote]:
    """A vote for what was then sent back does not keep its voter from the revision."""
    votes = Vote.objects.filter(approves=True, void=False, approval__is_distinct=True)
    return votes.exclude(approval__status=Approval.Status.CHANGES_REQUESTED).order_by()
