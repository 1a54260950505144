"""Auditing django-allauth's own two-factor changes, and guarding an upgrade's key."""

from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.core.management import CommandError
from django.db.migrations import Migration
from django.db.models.signals import pre_migrate
from django.dispatch import Signal, receiver

from approvals.audit import trail
from approvals.audit.chains import has_latest_key
from approvals.audit.kinds import AuditKind
from approvals.models import Account

_USE_THE_KEY = {
    "portal.0005_protect_sign_in_secrets",
    "workflows.0013_seals",
    "approvals.0016_tally_and_policy_seal",
}
_KINDS = {
    signals.authenticator_added: AuditKind.TWO_FACTOR_ADDED,
    signals.authenticator_removed: AuditKind.TWO_FACTOR_REMOVED,
    signals.authenticator_reset: AuditKind.TWO_FACTOR_RENEWED,
}


@receiver(list(_KINDS))
def _record(signal: Signal, user: Account, authenticator: Authenticator, **_: object) -> None:
    trail.record_account_change(
        _KINDS[signal], actor=user.username, subject=user.username, type=str(authenticator.type)
    )


@receiver(pre_migrate)
def require_known_key(plan: list[tuple[Migration, bool]], **_: object) -> None:
    """What was encrypted or sealed with a key given by mistake would be lost with that key."""
    due = {str(migration) for migration, _ in plan}
    if due & _USE_THE_KEY and "approvals.0001_initial" not in due and not has_latest_key():
        raise CommandError(
            "This upgrade encrypts secrets and seals records with SECRET_KEY, which is not the key "
            "that signed the latest audit entry. Nothing was changed. Set the installation's key. "
            "If you have changed it, add the earlier one to COUNTERSIGN_RETIRED_KEYS. If that is "
            "lost for good, run `migrate --new-key`."
        )
