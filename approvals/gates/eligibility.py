"""May this person decide this approval, and if not, why.

The rule is here twice: `refusal` tests one gate, and `awaiting` filters a list of them. Change both
together. A seeded test checks that they agree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db.models import Exists, Expression, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.access import Access, Permission, holders
from approvals.errors import Blocked, NotEligible
from approvals.models import Account, Approval, Vote
from approvals.names import pack, unpack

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
    access: Access,
    approval: Approval,
    ruled_out: RuledOut | None = None,
    votes: Collection[Vote] = (),
) -> NotEligible | None:
    """The one answer. Claims, delegation and escalation play no part in it.

    `ruled_out` saves the queries where the caller has it from `ruled_out_of`. Given the `votes`
    that count, a stand-in cannot vote for someone who is behind one of them.
    """
    ruled_out = ruled_out or ruled_out_of([approval])[approval]
    if refused := _personal_refusal(access, approval, ruled_out):
        return refused
    if not _is_in_a_group(access, approval) and not capacities(access, approval, ruled_out, votes):
        if spoken_for := capacities(access, approval, ruled_out):
            message = f"{spoken_for[0].account}, whom you stand in for, already has a vote on this."
            return NotEligible(message, "stands in for someone who has voted")
        groups = " or ".join(_group_names(approval))
        return NotEligible(f"Only members of {groups} can decide this.", f"not in {groups}")
    return _distinct_refusal(access, ruled_out)


def capacities(
    access: Access, approval: Approval, ruled_out: RuledOut, votes: Collection[Vote] = ()
) -> list[Access]:
    """As whom this person may vote: themselves first, then those that they stand in for."""

    def is_free(one: Access) -> bool:
        refused = _personal_refusal(one, approval, ruled_out) or _distinct_refusal(one, ruled_out)
        return not refused

    if not is_free(access):
        return []
    others = [] if approval.is_proposal else [one for one in access.principals if is_free(one)]
    taken = {pk for vote in votes if vote.voter_id != access.account.pk for pk in vote.people}
    possible = [access, *(one for one in others if one.account.pk not in taken)]
    return [one for one in possible if _is_in_a_group(one, approval)]


def awaiting(access: Access, *, distinct_too: bool = True, now: Expression | None = None) -> Q:
    """Open approvals that want this person's vote. It only chooses what lists show.

    Most of this filter is about `distinct` gates, so a caller that knows of none leaves them out.
    """
    if not access.is_person:
        return Q(pk__in=[])
    in_a_place = _wants_groups(access) | Q(wanted="", groups="")
    for other in access.principals:
        if other.is_person and other.groups:
            is_free = other.where("review") & _has_no_part(other, distinct_too)
            in_a_place |= _wants_groups(other) & is_free
    permitted = access.where("review") & Q(is_proposal=False)
    if access.held["govern"]:
        permitted |= access.where("govern") & Q(is_proposal=True)
    return (
        Q(status=Approval.Status.PENDING, blocked="")
        & (Q(deadline=None) | Q(deadline__gt=now or timezone.now()))
        & permitted
        # A bar says this too, but an index can answer it for one who asked for nearly all.
        & (Q(requester__lt=access.account) | Q(requester__gt=access.account) | Q(requester=None))
        & in_a_place
        & _has_no_part(access, distinct_too)
    )


def require_decider(
    access: Access,
    approval: Approval,
    ruled_out: RuledOut | None = None,
    votes: Collection[Vote] = (),
) -> None:
    if approval.blocked:
        raise Blocked(f"This gate is blocked. {approval.blocked}")
    if refused := refusal(access, approval, ruled_out, votes):
        raise refused


def require_capacity(
    access: Access, person: Account, approval: Approval, ruled_out: RuledOut, votes: list[Vote]
) -> Access:
    """The one of `capacities` that is `person`. Raises if none is."""
    for capacity in capacities(access, approval, ruled_out, votes):
        if capacity.account == person:
            return capacity
    if person == access.account:
        groups = " or ".join(_group_names(approval))
        raise NotEligible(f"You are not in {groups}, so you can only vote as a stand-in.")
    if approval.is_proposal:
        raise NotEligible("Nobody decides a change of policy as a stand-in.")
    for other in access.principals:
        if other.account == person:
            refused = _personal_refusal(other, approval, ruled_out)
            why = refused.brief if refused else "has voted, or has no place on it"
            raise NotEligible(f"You cannot decide this for {person} ({why}).")
    raise NotEligible(f"You are not standing in for {person} at the moment.")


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
            _distinct_votes()
            .filter(**{f"{run}__in": runs})
            .values_list(run, "approval", "voter", "stands_for")
            for run in _RUNS_BOUND_BY_A_VOTE
        )
        for run, gate, *people in first.union(*others):
            votes[run] += [(gate, person) for person in people if person]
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
    """Who may decide each approval, those who have voted on it included. Constant queries."""
    gates = ruled_out_of(approvals)
    people = {
        permission: holders(permission, {a.workflow_id for a in gates})
        for permission in {permission_for(approval) for approval in gates}
    }
    return {
        gate: [one.account for one in people[permission_for(gate)] if not refusal(one, gate, out)]
        for gate, out in gates.items()
    }


def permission_for(approval: Approval) -> Permission:
    return "govern" if approval.is_proposal else "review"


def _personal_refusal(
    access: Access, approval: Approval, ruled_out: RuledOut
) -> NotEligible | None:
    """What no group and no stand-in makes up for."""
    if access.account.pk == approval.requester_id or access.is_named(approval.requested_by):
        return bars.refusal(bars.Reason.REQUESTER)
    if reason := bars.reason_against(access.names, ruled_out.barred):
        return bars.refusal(reason)
    if not access.is_active:
        return NotEligible("Your account is deactivated.")
    if not access.is_person:
        return NotEligible("Automations never decide. A person has to.")
    if not access.may(permission := permission_for(approval), approval.workflow_id):
        return NotEligible(f"You do not have the {permission} permission on this workflow.")
    return None


def _distinct_refusal(access: Access, ruled_out: RuledOut) -> NotEligible | None:
    if access.account.pk in ruled_out.voters:
        return NotEligible(
            "You approved another gate of this run, or of a parent or child of it, and this one "
            "needs a different person.",
            "approved another gate of the run that needs different people",
        )
    return None


def _is_in_a_group(access: Access, approval: Approval) -> bool:
    return not approval.groups or not access.groups.isdisjoint(approval.voting_groups)


def _group_names(approval: Approval) -> list[str]:
    return [*approval.review["groups"], *sorted(approval.rule_groups - unpack(approval.groups))]


def _wants_groups(access: Access) -> Q:
    """The approvals that name one of this person's groups, and have an open place for it.

    PostgreSQL has statistics only for plain columns. Without them it expects few, and reads all.
    """

    def named_in(column: str) -> Q:
        each = (Q((f"{column}__contains", pack([name]))) for name in sorted(access.groups) if name)
        return reduce(or_, each, Q(pk__in=[]))

    return named_in("wanted") | (Q(wanted="") & named_in("groups"))


def _has_no_part(access: Access, distinct_too: bool) -> Q:
    """The approvals that this person is not barred from, and has no vote on or bound to."""
    own = Q(voter=access.account) | Q(stands_for=access.account)
    voted = Vote.objects.filter(own, approval=OuterRef("pk"), void=False)
    is_different = Q(is_distinct=False) | (~has_votes_elsewhere(own) if distinct_too else Q())
    return ~bars.against(access.names) & ~Q(Exists(voted)) & is_different


def _distinct_votes() -> QuerySet[Vote]:
    """A vote for what was then sent back does not keep its voter from the revision."""
    votes = Vote.objects.filter(approves=True, void=False, approval__is_distinct=True)
    return votes.exclude(approval__status=Approval.Status.CHANGES_REQUESTED).order_by()
