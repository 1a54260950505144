"""Whom a gate waits for, and as whom the viewer may decide it."""

from collections.abc import Collection
from typing import Any, NamedTuple

from approvals.access import Access, holders
from approvals.gates import eligibility
from approvals.gates.ballots import Ballot
from approvals.gates.eligibility import RuledOut
from approvals.gates.shortfalls import Reviewers
from approvals.models import Account, Approval
from approvals.names import fold, listed
from approvals.outside_engines.people import unmatched_names
from approvals.policy.needs import Progress, depends_on_answer, places_of
from workflows.errors import InvalidInput

from .needs import open_places


class Candidate(NamedTuple):
    """Someone who may vote, in their own right unless the vote `stands_for` another."""

    account: Account
    stands_for: Account | None
    groups: list[str]  # Those of the gate's open places that the vote could fill.

    def __str__(self) -> str:
        return f"{self.account} for {self.stands_for}" if self.stands_for else str(self.account)

    @property
    def capacity(self) -> Account:
        return self.stands_for or self.account


def waited_for(open_gates: Collection[Progress]) -> dict[Approval, list[Candidate]]:
    """Those whose approval would bring each gate nearer its end. A fixed number of queries."""
    ruled_out = eligibility.ruled_out_of(progress.approval for progress in open_gates)
    workflows = {gate.workflow_id for gate in ruled_out}
    people = {p: holders(p, workflows) for p in {*map(eligibility.permission_for, ruled_out)}}
    return {
        (gate := progress.approval): _asked(
            people[eligibility.permission_for(gate)], progress, ruled_out[gate]
        )
        for progress in open_gates
    }


def choices_of(access: Access, progress: Progress, ruled_out: RuledOut) -> list[Candidate]:
    """As whom this person may vote, the default first. Empty unless that could be for another.

    Once they have voted, it is as whom they did.
    """
    choices = progress.choices(access, ruled_out) if access.stands_for else []
    if all(one is access for one in choices):
        return []
    cast = [vote.people[-1] for vote in progress.votes if vote.voter_id == access.account.pk]
    choices = [one for one in choices if one.account.pk in cast] or choices
    return [_candidate(access, one, progress) for one in choices]


def capacity_named(posted: str) -> Account | None:
    """As whom a page said that the vote would be. Deciding checks that it still may be."""
    if not posted:
        return None
    is_key = posted.isascii() and posted.isdecimal() and len(posted) < 10
    if account := is_key and Account.objects.filter(pk=posted).first():
        return account
    raise InvalidInput("Choose for whom you decide this.")


def own_ballot(access: Access, progress: Progress) -> Ballot | None:
    """The approval that this person gave, or that their stand-in gave for them."""
    me = access.account.pk
    return next((one for one in progress.ballots if one.vote and me in one.vote.people), None)


def people_context(access: Access, progress: Progress) -> dict[str, Any]:
    """For an open gate's page."""
    approval, me = progress.approval, access.account
    ruled_out = eligibility.ruled_out_of([approval])[approval]
    reviewers = holders(eligibility.permission_for(approval), [approval.workflow_id])
    eligible = [one for one in reviewers if not eligibility.refusal(one, approval, ruled_out)]
    asked = _asked(eligible, progress, ruled_out)
    taken = {one.account.pk for one in asked}.union(*(vote.people for vote in progress.votes))
    why_not = eligibility.refusal(access, approval, ruled_out, progress.votes)
    own, holder = own_ballot(access, progress), approval.claimed_by_id
    others = [one.account.username for one in eligible if one.account.pk not in taken]
    return {
        "why_not": why_not,
        "unmatched": unmatched_names({approval: approval.run.starters})[approval.pk],
        "can_decide": not why_not and not approval.blocked,
        "choices": [] if why_not else choices_of(access, progress, ruled_out),
        "has_voted": bool(own),
        "voted_for_me": own.name if own and own.name != me.username else "",
        "fills_no_place": bool(progress.rules) and me.pk not in taken,
        "still_needed": progress.least_more,
        "open_places": open_places(progress) if any(r.places for r in progress.rules) else "",
        "is_last": not own and _would_close(access, progress, ruled_out),
        "answer_is_judged": bool(approval.policy_version) and depends_on_answer(approval),
        "waited_for": asked,
        "not_needed": listed(others) if progress.rules else "",
        "colleagues": [one.account for one in asked if one.account != me],
        "too_few": Reviewers(reviewers).why_too_few(progress, ruled_out),
        "can_release": holder and (holder == me.pk or access.may("manage", approval.workflow_id)),
    }


def _asked(people: list[Access], progress: Progress, ruled_out: RuledOut) -> list[Candidate]:
    return [
        _candidate(one, progress.choices(one, ruled_out)[0], progress)
        for one in people
        if progress.asks(one, ruled_out)
    ]


def _candidate(voter: Access, capacity: Access, progress: Progress) -> Candidate:
    groups = {}
    if progress.rules or capacity is not voter:
        places = (place for of_need in places_of(progress.approval) for place in of_need)
        useful = progress.wanted & capacity.groups
        groups = {fold(name): name for p in places for name in p.groups if fold(name) in useful}
    other = None if capacity is voter else capacity.account
    return Candidate(voter.account, other, [*groups.values()])


def _would_close(access: Access, progress: Progress, ruled_out: RuledOut) -> bool:
    """As whomever this person approved, no place would be left."""
    choices = progress.choices(access, ruled_out) if progress.least_more == 1 else []
    after = ([*progress.ballots, Ballot.cast(access, one)] for one in choices)
    return bool(choices) and all(Progress(progress.approval, cast).is_met for cast in after)
