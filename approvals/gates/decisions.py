"""Deciding a gate. Pages, the API and batches all come through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from approvals import queries
from approvals.access import Access, reading_access
from approvals.audit import trail
from approvals.audit.kinds import APPROVING_VOTES, AuditKind
from approvals.errors import AlreadyVoted, AnswerDiffers, NotRevisable
from approvals.grants.minting import mint
from approvals.models import Account, Approval, Name, Vote
from approvals.names import fold_all
from approvals.passkeys import challenges, proofs
from approvals.policy import in_force, needs, proposals, rejudging
from workflows.actions import validate_evidence, validate_reason
from workflows.errors import InvalidAnswer
from workflows.models import Suspension
from workflows.store import rows
from workflows.store.locking import RunChange
from workflows.validation.values import Json, digest, validate_for_storage

from . import answers, ballots, bars, eligibility
from .answers import ABSENT as ABSENT
from .ballots import Ballot, void_votes
from .closing import close
from .locking import locked_gate

Status = Approval.Status


def decide(
    approval: Approval,
    *,
    actor: Account,
    approve: bool,
    answer: Json = ABSENT,
    comment: str = "",
    amend: bool = False,
    stands_for: Account | None = None,
    passkey: str = "",
) -> Approval:
    """Record one person's decision, and return the approval as it then stands.

    The vote, its audit entry, any grants and the delivery of the answer commit together, or
    nothing does. The checks come in a fixed order: closed, blocked, the person, the answer, and
    the `passkey`'s reply to `ask_for_passkey`, where a rule asks for one.

    A stand-in may say whom the vote `stands_for`, which may be themselves. Otherwise it goes where
    it helps.
    """
    with _deciding(approval, actor, stands_for) as decision:
        approval = decision.approval
        if approve and not amend and decision.own_votes:
            raise AlreadyVoted(
                f"{decision.who_voted} approved this. It needs someone else as well."
            )

        decision.comment = validate_reason(comment)
        given = _as_given(answer)
        if approve:
            answer = answers.approving(approval, given, decision.suspension)
            decision.approve(answer, amend, passkey)
        else:
            decision.reject(answers.rejecting(approval, given, decision.suspension))
    if approval.is_proposal and approval.status == Status.APPROVED:
        rejudging.after_change(approval.workflow_id)
    return approval


def ask_for_passkey(
    approval: Approval, *, actor: Account, answer: Json = ABSENT
) -> tuple[Json, Json] | None:
    """What a browser needs to sign an approval, and `answer` as it is signed. It changes nothing.

    None if no rule asks for a passkey, or if one could not help.
    """
    if approval.is_proposal or not (policy := in_force.policy_of(approval.workflow_id)):
        return None
    answer = answers.approving(approval, _as_given(answer), approval.suspension)
    judgement = needs.judged(policy, approval.run, approval, answer)
    if not judgement.passkey or judgement.denial or judgement.blocker:
        return None
    options = proofs.ask(actor, challenges.approving(approval, answer))
    return (options, answer) if options else None


def request_changes(
    approval: Approval, *, actor: Account, comment: str, stands_for: Account | None = None
) -> Approval:
    """Send a revisable gate back. One reviewer closes it so, whatever its quorum."""
    with _deciding(approval, actor, stands_for) as decision:
        if not decision.approval.revisable:
            raise NotRevisable("This gate cannot be sent back. Approve it or reject it.")
        decision.comment = validate_evidence(comment, "what has to change")
        decision.send_back()
    return decision.approval


def _as_given(answer: Json) -> Json:
    return {} if answer is ABSENT else validate_for_storage(answer, "The answer")


@contextmanager
def _deciding(
    approval: Approval, actor: Account, stands_for: Account | None
) -> Iterator["_Decision"]:
    """Lock the gate. Raises unless it is open and `actor` may decide it."""
    reading, barred = reading_access(actor), bars.read(approval)
    has_votes = queries.has_votes(approval.pk)
    reads = (reading, barred, has_votes) if approval.takes_several else (reading, barred)
    with locked_gate(approval, *reads) as (change, approval, suspension):
        access = reading.get()
        if approval.is_distinct:
            # A parent and its child have a lock each, so this orders one person's votes on both.
            people = Account.objects.filter(pk__in=[actor.pk, *access.stands_for]).order_by("pk")
            list(people.select_for_update(no_key=True).values_list("pk"))
        voters = eligibility.voters_elsewhere([approval])[approval]
        ruled_out = eligibility.RuledOut(barred.get(), voters)
        is_voted_on = approval.takes_several and has_votes.get()
        cast = ballots.recount(change, approval) if is_voted_on else []
        votes = ballots.votes_of(cast)
        eligibility.require_decider(access, approval, ruled_out, votes)
        if stands_for:
            capacity = eligibility.require_capacity(access, stands_for, approval, ruled_out, votes)
        elif access.stands_for:
            others = [one for one in cast if one.vote and actor.pk not in one.vote.people]
            capacity = needs.Progress(approval, others).choices(access, ruled_out)[0]
        else:
            capacity = access
        yield _Decision(change, approval, suspension, access, capacity, cast, ruled_out.barred)


@dataclass
class _Decision:
    """One person's decision on a locked, open gate that they may decide."""

    change: RunChange
    approval: Approval
    suspension: Suspension
    voter: Access
    capacity: Access  # The voter, or the person that they stand in for.
    cast: list[Ballot]  # Those that still count.
    barred: bars.Bars
    comment: str = ""
    assertion: Json = None

    @property
    def actor(self) -> Account:
        return self.voter.account

    @property
    def own_votes(self) -> list[Vote]:
        """One that their stand-in cast for them is theirs too."""
        return [vote for vote in ballots.votes_of(self.cast) if self.actor.pk in vote.people]

    @property
    def who_voted(self) -> str:
        voter = self.own_votes[0].voter
        return "You have already" if voter == self.actor else f"Standing in for you, {voter} has"

    def approve(self, answer: Json, amend: bool, proof: str) -> None:
        change, approval, cast = self.change, self.approval, self.cast
        had_answer = cast or approval.answer is not None
        differs = had_answer and digest(answer) != digest(approval.answer)
        changed = {"from": approval.answer, "to": answer} if differs else None
        passkey_rule = self._judge(answer)
        if cast and differs:
            if not amend:
                raise AnswerDiffers(
                    "Another reviewer approved a different answer. Approve that answer, or change "
                    "the answer, which clears the earlier approvals."
                )
            void_votes(change, approval, ballots.votes_of(cast), "amended", self.actor.username)
            cast = []
        elif self.own_votes:
            raise AlreadyVoted(f"{self.who_voted} approved this very answer.")
        if passkey_rule:
            self._check_passkey(answer, proof, passkey_rule)
            cast = ballots.with_passkeys(change, approval, cast)
        if not cast:
            approval.answer = answer

        own = Ballot.cast(self.voter, self.capacity)
        cast = [*cast, own._replace(has_passkey=True) if passkey_rule else own]
        progress = needs.Progress(approval, cast)
        if progress.is_met:
            approval.approvers = [ballot.as_approver() for ballot in cast]
            self._vote(AuditKind.APPROVED, changed, approvers=approval.approvers)
            mint(approval)
            self._close(Status.APPROVED, cast, approval.answer)
        else:
            self._vote(AuditKind.VOTED, changed)
            if approval.claimed_by_id == self.actor.pk:
                approval.claimed_by = None
            rejudging.save_progress(change, progress)

    def reject(self, answer: Json) -> None:
        self._vote_against(AuditKind.REJECTED, None if answer is ABSENT else answer)
        self._close(Status.REJECTED, [Ballot.cast(self.voter, self.capacity)], answer)

    def send_back(self) -> None:
        self._vote_against(AuditKind.CHANGES_REQUESTED, None)
        # An alias can be taken away before the revision is filed, and a username cannot.
        holders = Name.objects.filter(folded__in=self.barred).values_list("account__username")
        barred = sorted(self.barred.keys() | fold_all(name for (name,) in holders))
        by = [Ballot.cast(self.voter, self.capacity)]
        self._close(Status.CHANGES_REQUESTED, by, ABSENT, barred=barred)

    def _judge(self, answer: Json) -> str:
        """Set what the policy asks of this answer, and name any rule that wants a passkey.

        Raises if the policy forbids the answer.
        """
        approval = self.approval
        if approval.is_proposal or not (policy := in_force.held(self.change)):
            return ""
        judgement = needs.judged(policy, self.change.run, approval, answer)
        if match := judgement.denial or judgement.blocker:
            name = match.rule.name
            if judgement.denial:
                message = f"The rule “{name}” forbids this answer: {match.rule.deny}"
            else:
                message = f"The rule “{name}” might forbid this answer. {match.why}"
            raise InvalidAnswer(message, [((), message)])
        needs.put_rules(approval, judgement)
        return next((match.rule.name for match in judgement.matches if match.rule.passkey), "")

    def _check_passkey(self, answer: Json, proof: str, rule: str) -> None:
        """It is the voter's own, for whomever they stand in."""
        statement = challenges.approving(self.approval, answer)
        needed = (
            f"The rule “{rule}” asks for a passkey, so this is approved on the gate's own page."
        )
        assertion = proofs.check(self.actor, statement, proof, needed=needed)
        self.assertion = assertion | {"answerSha256": statement["answer"]}

    def _vote_against(self, kind: AuditKind, answer: Json) -> None:
        void_votes(self.change, self.approval, self.own_votes, "replaced")
        self.approval.answer = answer
        self._vote(kind)

    def _vote(self, kind: AuditKind, changed: Json = None, **detail: Json) -> None:
        approval = self.approval
        other = None if self.capacity is self.voter else self.capacity.account
        vote = rows.new(
            Vote,
            approval_id=approval.pk,
            voter_id=self.actor.pk,
            stands_for_id=other and other.pk,
            approves=kind in APPROVING_VOTES,
            comment=self.comment,
            change=changed,
            assertion=self.assertion,
            at=self.change.now,
        )
        rows.insert(vote)
        detail |= {"answerChange": digest(changed)} if changed else {}
        detail |= {"for": other.username} if other else {}
        detail |= {"passkey": self.assertion} if self.assertion else {}
        detail |= needs.as_audited(approval)
        trail.record(
            self.change,
            kind,
            actor=self.actor.username,
            approval=approval,
            **trail.identity(approval),
            shown=trail.shown(approval),
            answer=digest(approval.answer),
            comment=digest(self.comment),
            **detail,
        )

    def _close(
        self, status: Approval.Status, by: list[Ballot], answer: Json, **outcome: Json
    ) -> None:
        change, approval, actor = self.change, self.approval, self.actor
        approval.comment, names = self.comment, ballots.advancers(by)
        gate = self.suspension
        close(
            change, approval, gate, status, decider=actor, advancers=names, answer=answer, **outcome
        )
        if approval.is_proposal and status == Status.APPROVED:
            proposals.enact(change, approval, actor)
        elif approval.is_proposal:
            proposals.closed(change, approval)
