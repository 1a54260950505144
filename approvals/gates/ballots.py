"""The votes that count on an open gate, and whose places they fill."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Set
from datetime import datetime
from typing import NamedTuple, Self
from uuid import UUID

from approvals.access import Access, access_of_each
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.models import Approval, Vote
from approvals.passkeys import vouching
from workflows.store.locking import RunChange
from workflows.validation.values import Json

from . import eligibility, integrity


class Ballot(NamedTuple):
    """One person's approval. A stand-in's has the groups of the person that it `stands_for`."""

    name: str
    stands_for: str
    groups: Set[str]  # Folded.
    vote: Vote | None = None  # Only while the gate is open.
    lapses_at: datetime | None = None
    has_passkey: bool = False

    def __str__(self) -> str:
        return f"{self.name} for {self.stands_for}" if self.stands_for else self.name

    @classmethod
    def cast(cls, voter: Access, capacity: Access, vote: Vote | None = None) -> Self:
        name, other = voter.account.username, capacity.account
        signed = bool(vote and vote.assertion)
        if capacity is voter:
            return cls(name, "", voter.groups, vote, None, signed)
        return cls(name, other.username, capacity.groups, vote, voter.stands_for[other.pk], signed)

    @classmethod
    def from_approver(cls, approver: Json) -> Self:
        name, other, groups = approver["name"], approver.get("for", ""), set(approver["groups"])
        return cls(name, other, groups, has_passkey="passkey" in approver)

    def as_approver(self) -> Json:
        """An entry of `Approval.approvers`."""
        other = {"for": self.stands_for} if self.stands_for else {}
        passkey = {"passkey": True} if self.has_passkey else {}
        return {"name": self.name, **other, "groups": sorted(self.groups), **passkey}


def standing(approvals: Iterable[Approval]) -> dict[UUID, list[Ballot]]:
    """Those that would count if each open gate were decided now. At most six queries."""
    shared = {a.pk: a for a in approvals if a.is_pending and a.takes_several}
    return _counting(shared, _cast_on(shared))


def recount(change: RunChange, approval: Approval) -> list[Ballot]:
    """Those that count on a locked gate. Votes of people who can no longer decide are voided."""
    cast = _cast_on([approval.pk])
    if cast:
        integrity.require_as_cast(change, approval, cast)
    ballots = _counting({approval.pk: approval}, cast)[approval.pk]
    counting = votes_of(ballots)
    lapsed = [vote for vote in cast if vote not in counting]
    void_votes(change, approval, lapsed, "no longer eligible")
    return ballots


def with_passkeys(change: RunChange, approval: Approval, cast: list[Ballot]) -> list[Ballot]:
    """For a gate that needs one. A vote is voided unless a passkey signed it, and is still held."""
    if not cast:
        return cast
    audited = vouching.audited()
    lapsed = [vote for vote in votes_of(cast) if not audited.holds_key_of(vote)]
    void_votes(change, approval, lapsed, "no passkey")
    return [ballot for ballot in cast if ballot.vote not in lapsed]


def votes_of(ballots: Iterable[Ballot]) -> list[Vote]:
    return [ballot.vote for ballot in ballots if ballot.vote]


def advancers(ballots: Iterable[Ballot]) -> list[str]:
    """The last is whoever voted last, who becomes the requester of the run's next gate."""
    return [name for ballot in ballots for name in (ballot.stands_for, ballot.name) if name]


def void_votes(
    change: RunChange, approval: Approval, votes: list[Vote], because: str, actor: str = ""
) -> None:
    for vote in votes:
        vote.void = True
        vote.save(update_fields=["void"])
        voter = vote.voter.username
        trail.record(
            change,
            AuditKind.VOTE_VOIDED,
            actor=actor,
            approval=approval,
            voter=voter,
            because=because,
        )


def _cast_on(approval_ids: Collection[UUID]) -> list[Vote]:
    if not approval_ids:
        return []
    cast = Vote.objects.filter(approval__in=approval_ids, void=False)
    return list(cast.select_related("voter", "stands_for").defer("comment", "change"))


def _counting(approvals: dict[UUID, Approval], votes: list[Vote]) -> dict[UUID, list[Ballot]]:
    found: dict[UUID, list[Ballot]] = defaultdict(list)
    if not votes:
        return found
    voters = {access.account.pk: access for access in access_of_each(v.voter for v in votes)}
    ruled_out = eligibility.ruled_out_of(approvals[vote.approval_id] for vote in votes)
    for vote in votes:
        voter, approval = voters[vote.voter_id], approvals[vote.approval_id]
        for capacity in eligibility.capacities(voter, approval, ruled_out[approval]):
            if capacity.account.pk == (vote.stands_for_id or vote.voter_id):
                found[approval.pk].append(Ballot.cast(voter, capacity, vote))
    return found
