"""Claims, delegation, comments and escalation. None of them changes who may decide."""

from approvals.access import access_of
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.errors import AlreadyClaimed, Forbidden
from approvals.models import Account, Approval, Comment, Notice
from approvals.notices import notify
from workflows import limits
from workflows.errors import InvalidInput
from workflows.store.locking import RunChange, locked
from workflows.validation.values import digest, validate_text

from . import eligibility
from .locking import locked_gate


def claim(approval: Approval, *, actor: Account) -> Approval:
    """Tell colleagues that `actor` is looking at this."""
    with locked_gate(approval) as (change, approval, _):
        eligibility.require_decider(access_of(actor), approval)
        if approval.claimed_by_id not in (None, actor.pk):
            raise AlreadyClaimed(
                f"{approval.claimed_by} has claimed this. You can still decide it yourself."
            )
        if approval.claimed_by_id is None:
            _assign(change, approval, actor, AuditKind.CLAIMED, actor.username, "")
    return approval


def release(approval: Approval, *, actor: Account) -> Approval:
    """Give a claim up. Someone with `manage` may free another person's."""
    with locked_gate(approval) as (change, approval, _):
        access = access_of(actor)
        if approval.claimed_by_id != actor.pk and not access.may("manage", approval.workflow_id):
            access.require(eligibility.permission_for(approval), change.run.workflow)
            if approval.claimed_by_id:
                raise AlreadyClaimed(f"The claim is {approval.claimed_by}'s, not yours.")
        if approval.claimed_by_id:
            free_claim(change, approval, actor.username, "")
    return approval


def delegate(approval: Approval, *, actor: Account, to: Account) -> Approval:
    """Hand the gate to a colleague who could decide it anyway, and tell them."""
    with locked_gate(approval) as (change, approval, _):
        eligibility.require_decider(access_of(actor), approval)
        _hand_over(change, approval, actor, to, "")
    return approval


def reassign(approval: Approval, *, actor: Account, to: Account | None, reason: str) -> Approval:
    """An operator moves or frees a claim."""
    reason = validate_text(reason, "The reason", limits.COMMENT_CHARACTERS)
    with locked_gate(approval) as (change, approval, _):
        access_of(actor).require("manage", change.run.workflow)
        if to:
            _hand_over(change, approval, actor, to, reason)
        else:
            free_claim(change, approval, actor.username, reason)
    return approval


def add_comment(approval: Approval, *, actor: Account, text: str) -> Comment:
    """Anyone who can see a gate may remark on it, so that a requester can answer a question."""
    text = validate_text(text, "The comment", limits.COMMENT_CHARACTERS).strip()
    if not text:
        raise InvalidInput("The comment is empty.")
    with locked(approval.run_id) as change:
        access_of(actor).require("view", change.run.workflow)
        if change.run.purged_at:
            raise Forbidden("This run's content has been removed, so it takes no more comments.")
        trail.record(
            change,
            AuditKind.COMMENTED,
            actor=actor.username,
            approval=approval,
            comment=digest(text),
        )
        approval.last_comment_by = actor
        approval.save(update_fields=["last_comment_by"])
        notify(change, Notice.Kind.COMMENTED, approval, actor.username)
        return Comment.objects.create(approval=approval, author=actor, text=text, at=change.now)


def escalate_overdue(change: RunChange) -> None:
    """Mark the run's gates that are past their `sla`, each once."""
    overdue = change.run.approvals.filter(
        status=Approval.Status.PENDING, escalate_at__lte=change.now, escalated_at=None
    )
    for approval in overdue.defer(*Approval.LARGE_FIELDS):
        approval.escalated_at = change.now
        approval.save(update_fields=["escalated_at"])
        trail.record(
            change,
            AuditKind.ESCALATED,
            actor="",
            approval=approval,
            to=approval.review["escalateTo"],
        )
        notify(change, Notice.Kind.ESCALATED, approval)


def free_claim(change: RunChange, approval: Approval, actor: str, reason: str) -> None:
    _assign(change, approval, None, AuditKind.RELEASED, actor, reason)


def _assign(
    change: RunChange, approval: Approval, to: Account | None, kind: AuditKind, actor: str, why: str
) -> None:
    approval.claimed_by = to
    approval.save(update_fields=["claimed_by"])
    holder = to.username if to else None
    trail.record(change, kind, actor=actor, approval=approval, to=holder, reason=why)


def _hand_over(
    change: RunChange, approval: Approval, actor: Account, to: Account, reason: str
) -> None:
    if refused := eligibility.refusal(access_of(to), approval):
        raise type(refused)(f"{to} cannot decide this gate, so it cannot be handed to them.")
    _assign(change, approval, to, AuditKind.DELEGATED, actor.username, reason)
    notify(change, Notice.Kind.DELEGATED, approval)
