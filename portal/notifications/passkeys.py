"""Telling a person of each change to their passkeys, in case it was not they who made it."""

from django.conf import settings
from django.dispatch import receiver

from approvals.audit.kinds import AuditKind
from approvals.models import Account, Notice
from approvals.passkeys.enrolment import passkey_changed


@receiver(passkey_changed)
def tell_owner(account: Account, kind: AuditKind, name: str, actor: str, **_: object) -> None:
    if settings.COUNTERSIGN_SENDS_MAIL and account.email and account.is_active:
        # Only now, since most commands have no need of the API's serializers, which this imports.
        from .fanout import gathered, mail_server

        event, payload = Notice.Kind(kind.value), name or f"By {actor}"
        gathered(mail_server(), recipient=account, event=event, payload=payload).save()
