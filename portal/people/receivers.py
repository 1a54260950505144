"""Auditing the two-factor changes that django-allauth's own pages make."""

from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.dispatch import Signal, receiver

from approvals import audit
from approvals.models import Account

_KINDS = {
    signals.authenticator_added: "two_factor_added",
    signals.authenticator_removed: "two_factor_removed",
    signals.authenticator_reset: "two_factor_renewed",
}


@receiver(list(_KINDS))
def _record(signal: Signal, user: Account, authenticator: Authenticator, **_: object) -> None:
    audit.record_account_change(
        _KINDS[signal], actor=user.username, subject=user.username, type=str(authenticator.type)
    )
