"""Deactivating an account, and bringing it back."""

from contextlib import suppress

from django.db.models import Q

from approvals.audit.kinds import AuditKind
from approvals.gates.assignment import free_claim
from approvals.gates.ballots import void_votes
from approvals.gates.too_few_reviewers import Stranded, stranded_without
from approvals.models import Account, Approval, Invitation, Token, Vote
from workflows.store.locking import Busy, locked

from .changes import clean_reason, locked_accounts, record
from .lapsed_votes import judge_again
from .stand_ins import end_all
from .tokens import revoke_token


def deactivate_account(account: Account, *, actor: str, reason: str = "") -> Stranded:
    """End its sessions, tokens, invitation and stand-ins, free its claims, and void open votes.

    Returns the open gates and questions that needed it and now have too few people. The account
    is shut out first, and repeating this finishes what an interruption left.
    """
    reason = clean_reason(reason)
    with locked_accounts(account):
        if account.is_active:
            for token in Token.objects.filter(user=account):
                revoke_token(token, actor=actor)
            Invitation.objects.filter(account=account).delete()
            _set_active(account, False, AuditKind.ACCOUNT_DEACTIVATED, actor, reason)
            end_all(account, actor=actor)
            judge_again([account])
    # It is done by now. Votes left on a busy run are voided when they are next counted.
    _free_claims_and_void_votes(account, actor, Busy)
    return stranded_without(account)


def reactivate_account(account: Account, *, actor: str, reason: str = "") -> None:
    """Its password, groups and permissions apply again. What deactivation ended stays ended."""
    reason = clean_reason(reason)
    with locked_accounts(account):
        if not account.is_active:
            # A vote may have been on its way at deactivation.
            _free_claims_and_void_votes(account, actor)
            _set_active(account, True, AuditKind.ACCOUNT_REACTIVATED, actor, reason)


def _set_active(account: Account, active: bool, kind: AuditKind, actor: str, reason: str) -> None:
    account.is_active = active
    account.session_epoch += 1
    account.save(update_fields=["is_active", "session_epoch"])
    record(kind, account, actor, before=not active, after=active, reason=reason)


def _free_claims_and_void_votes(account: Account, actor: str, *skipping: type[Exception]) -> None:
    votes = Vote.objects.filter(Q(voter=account) | Q(stands_for=account), void=False)
    held = Approval.objects.filter(
        Q(claimed_by=account) | Q(pk__in=votes.values("approval_id")),
        status=Approval.Status.PENDING,
    )
    for run_pk in sorted(set(held.values_list("run_id", flat=True))):
        with suppress(*skipping), locked(run_pk) as change:
            for approval in held.filter(run_id=run_pk):
                own = list(votes.filter(approval=approval))
                void_votes(change, approval, own, "deactivated", actor)
                if approval.claimed_by_id == account.pk:
                    free_claim(change, approval, actor, "deactivated")
