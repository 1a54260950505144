"""Deciding a gate. Pages, the API and batches all come through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from approvals.access import reading_access
from approvals.audit import trail
from approvals.audit.kinds import APPROVING_VOTES, AuditKind
from approvals.errors import AlreadyVoted, AnswerDiffers, NotRevisable
from approvals.grants.minting import mint
from approvals.models import Account, Approval, Name, Notice, Vote
from approvals.names import fold_all
from approvals.notices import notify
from workflows.actions import validate_evidence, validate_reason
from workflows.errors import InvalidAnswer
from workflows.inputs.typed import conform
from workflows.models import Suspension
from workflows.schemas import answers, validation
from workflows.store import rows
from workflows.store.locking import RunChange
from workflows.store.transitions import end_suspension
from workflows.validation.values import Json, digest, validate_for_storage

from . import bars, declining_answers, eligibility
from .locking import locked_gate
from .reconciliation import forget_calls
from .terms import calls_of

State = Suspension.State

# Stands for "no answer was sent", since null is an answer.
ABSENT = object()


def decide(
    approval: Approval,
    *,
    actor: Account,
    approve: bool,
    answer: Json = ABSENT,
    comment: str = "",
    amend: bool = False,
) -> Approval:
    """Record one person's decision, and return the approval as it then stands.

    The vote, its audit entry, any grants and the delivery of the answer commit together, or
    nothing does. The checks come in a fixed order: closed, blocked, the person, the answer.
    """
    with _deciding(approval, actor) as decision:
        approval = decision.approval
        if approve and not amend and decision.own_votes:
            raise AlreadyVoted("You have already approved this. It needs someone else as well.")

        decision.comment = validate_reason(comment)
        given = {} if answer is ABSENT else validate_for_storage(answer, "The answer")
        if approve:
            decision.approve(_approving(approval, given, decision.suspension), amend)
        else:
            decision.reject(_rejecting(approval, given, decision.suspension))
    return approval


def request_changes(approval: Approval, *, actor: Account, comment: str) -> Approval:
    """Send a revisable gate back. One reviewer closes it so, whatever its quorum."""
    with _deciding(approval, actor) as decision:
        if not decision.approval.revisable:
            raise NotRevisable("This gate cannot be sent back. Approve it or reject it.")
        decision.comment = validate_evidence(comment, "what has to change")
        decision.send_back()
    return decision.approval


@contextmanager
def _deciding(approval: Approval, actor: Account) -> Iterator["_Decision"]:
    """Lock the gate. Raises unless it is open and `actor` may decide it."""
    access, barred = reading_access(actor), bars.read(approval)
    with locked_gate(approval, access, barred) as (change, approval, suspension):
        if approval.is_distinct:
            # A parent and its child have a lock each, so this orders one person's votes on both.
            Account.objects.select_for_update(no_key=True).only("pk").get(pk=actor.pk)
        voters = eligibility.voters_elsewhere([approval])[approval]
        ruled_out = eligibility.RuledOut(barred.get(), voters)
        eligibility.require_decider(access.get(), approval, ruled_out)
        votes = _standing_votes(change, approval) if approval.quorum > 1 else []
        yield _Decision(change, approval, suspension, actor, votes, ruled_out.barred)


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


def _standing_votes(change: RunChange, approval: Approval) -> list[Vote]:
    """The votes that still count. Those of people who can no longer decide are voided."""
    standing = eligibility.standing_votes([approval])[approval.pk]
    others = approval.votes.filter(void=False).exclude(pk__in=[vote.pk for vote in standing])
    void_votes(change, approval, list(others), "no longer eligible")
    return standing


def _contradiction(decision: str) -> InvalidAnswer:
    message = f"The answer's approved field contradicts the decision to {decision}."
    return InvalidAnswer(message, [(("approved",), message)])


def _approving(approval: Approval, answer: Json, gate: Suspension) -> Json:
    schema = approval.response_schema
    if isinstance(answer, dict):
        if answer.get("approved") is False:
            raise _contradiction("approve")
        if validation.has_approved_flag(schema):
            if answer.get("approved") is not None and answer["approved"] is not True:
                raise _contradiction("approve")
            answer = answer | {"approved": True}
    answer = conform(gate.terms.get("model", ""), schema, answers.check_answer(schema, answer))
    calls = calls_of(approval.connectors)
    if calls and declining_answers.declines(approval, answer, is_outside=gate.is_outside):
        message = (
            f"This answer says not to call {calls[0].connector}, and approving would allow that "
            "call. Reject the gate instead, with your message as the comment."
        )
        raise InvalidAnswer(message, [((), message)])
    for call in calls:
        call.arguments_given(answer)
    return answer


def _rejecting(approval: Approval, answer: Json, gate: Suspension) -> Json:
    """The answer that says no, or ABSENT where the schema cannot. A reviewer can always reject."""
    schema = approval.response_schema
    if not isinstance(answer, dict) or not validation.has_approved_flag(schema):
        return ABSENT
    if answer.get("approved") is True:
        raise _contradiction("reject")
    answer, problems = answers.examine(schema, answer | {"approved": False})
    try:
        return ABSENT if problems else conform(gate.terms.get("model", ""), schema, answer)
    except InvalidAnswer:
        return ABSENT


@dataclass
class _Decision:
    """One person's decision on a locked, open gate that they may decide."""

    change: RunChange
    approval: Approval
    suspension: Suspension
    actor: Account
    votes: list[Vote]  # Those that still count.
    barred: bars.Bars
    comment: str = ""

    @property
    def own_votes(self) -> list[Vote]:
        return [vote for vote in self.votes if vote.voter_id == self.actor.pk]

    def approve(self, answer: Json, amend: bool) -> None:
        approval, actor, votes = self.approval, self.actor, self.votes
        had_answer = votes or approval.answer is not None
        differs = had_answer and digest(answer) != digest(approval.answer)
        changed = {"from": approval.answer, "to": answer} if differs else None
        if votes and differs:
            if not amend:
                raise AnswerDiffers(
                    "Another reviewer approved a different answer. Approve that answer, or change "
                    "the answer, which clears the earlier approvals."
                )
            void_votes(self.change, approval, votes, "amended", actor.username)
            votes = []
        elif self.own_votes:
            raise AlreadyVoted("You have already approved this very answer.")
        if not votes:
            approval.answer = answer

        voters = [*(vote.voter.username for vote in votes), actor.username]
        if len(voters) >= approval.quorum:
            self._vote(AuditKind.APPROVED, changed)
            mint(approval)
            self._close(Approval.Status.APPROVED, State.ANSWERED, voters, approval.answer)
        else:
            self._vote(AuditKind.VOTED, changed)
            if approval.claimed_by_id == actor.pk:
                approval.claimed_by = None
            rows.update(approval, "answer", "claimed_by_id")

    def reject(self, answer: Json) -> None:
        self._vote_against(AuditKind.REJECTED, None if answer is ABSENT else answer)
        self._close(Approval.Status.REJECTED, State.REJECTED, [self.actor.username], answer)

    def send_back(self) -> None:
        self._vote_against(AuditKind.CHANGES_REQUESTED, None)
        # An alias can be taken away before the revision is filed, and a username cannot.
        holders = Name.objects.filter(folded__in=self.barred).values_list("account__username")
        barred = sorted(self.barred.keys() | fold_all(name for (name,) in holders))
        by = [self.actor.username]
        self._close(Approval.Status.CHANGES_REQUESTED, State.SENT_BACK, by, ABSENT, barred=barred)

    def _vote_against(self, kind: AuditKind, answer: Json) -> None:
        void_votes(self.change, self.approval, self.own_votes, "replaced")
        self.approval.answer = answer
        self._vote(kind)

    def _vote(self, kind: AuditKind, changed: Json = None) -> None:
        approval = self.approval
        vote = rows.new(
            Vote,
            approval_id=approval.pk,
            voter_id=self.actor.pk,
            approves=kind in APPROVING_VOTES,
            comment=self.comment,
            change=changed,
            at=self.change.now,
        )
        rows.insert(vote)
        trail.record(
            self.change,
            kind,
            actor=self.actor.username,
            approval=approval,
            **trail.identity(approval),
            shown=trail.shown(approval),
            answer=digest(approval.answer),
            comment=digest(self.comment),
            **({"answerChange": digest(changed)} if changed else {}),
        )

    def _close(
        self, status: Approval.Status, state: State, by: list[str], answer: Json, **outcome: Json
    ) -> None:
        """Close the approval, and deliver the outcome to the run."""
        change, approval, comment = self.change, self.approval, self.comment
        approval.status, approval.comment, approval.closed_at = status.value, comment, change.now
        approval.decided_by, approval.claimed_by = self.actor, None
        rows.update(
            approval, "status", "answer", "comment", "closed_at", "decided_by_id", "claimed_by_id"
        )
        forget_calls(approval)
        notify(change, Notice.Kind.DECIDED, approval)
        outcome |= {} if answer is ABSENT else {"answer": answer}
        outcome |= {"decidedBy": self.actor.username, "advancedBy": by, "comment": comment}
        end_suspension(change, self.suspension, state, approvalId=str(approval.pk), **outcome)
