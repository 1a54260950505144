"""Auditing django-allauth's own two-factor changes, and guarding the first encryption."""

from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.apps import AppConfig
from django.core.management import CommandError
from django.db.migrations import Migration
from django.db.models.signals import pre_migrate
from django.dispatch import Signal, receiver

from approvals.audit import trail
from approvals.audit.chains import has_latest_key
from approvals.audit.kinds import AuditKind
from approvals.models import Account
from portal.models import Destination
from workflows.models import Run

_ENCRYPTS, _SEALS = "0005_protect_sign_in_secrets", "0013_seals"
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
def require_known_key(sender: AppConfig, plan: list[tuple[Migration, bool]], **_: object) -> None:
    """What was encrypted or sealed with a key given by mistake would be lost with that key."""
    due = {migration.name for migration, _ in plan if migration.app_label == sender.label}
    if "0001_initial" in due or not due & {_ENCRYPTS, _SEALS} or has_latest_key():
        return
    if _SEALS in due:
        does = "seals runs' journals" if Run.objects.filter(~Run.outside()).exists() else ""
    else:
        has_urls = Destination.objects.exclude(kind="mail").exists()
        does = "encrypts stored secrets" if has_urls or Authenticator.objects.exists() else ""
    if does:
        raise CommandError(
            f"This upgrade {does} with SECRET_KEY, which is not the key that "
            "signed the latest audit entry. Nothing was changed. Set the installation's key. If "
            "you have changed it, add the earlier one to COUNTERSIGN_RETIRED_KEYS. If that is "
            "lost for good, run `migrate --new-key`."
        )
