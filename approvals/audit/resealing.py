"""Taking the runs and policies as they now are, after a lost key or a finding that is explained."""

from approvals.accounts.changes import locked_accounts
from approvals.models import AccountsChain
from workflows.actions import validate_evidence

from . import trail
from .kinds import AuditKind


def reseal(*, actor: str, reason: str) -> None:
    """No chain is signed again, so whatever `verify_audit` finds in one, it still finds."""
    reason = validate_evidence(reason, "why the records are to be sealed again")
    with locked_accounts():
        trail.seal_afresh(AccountsChain.objects.get(pk=1))
        trail.record_account_change(
            AuditKind.RECORDS_RESEALED, actor=actor, subject="", reason=reason
        )
