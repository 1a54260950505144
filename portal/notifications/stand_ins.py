"""Telling both people when a stand-in is named or ended, but not the one who did it."""

from django.conf import settings
from django.dispatch import receiver

from approvals.accounts.stand_ins import stand_in_changed
from approvals.audit.kinds import AuditKind
from approvals.models import Notice, StandIn


@receiver(stand_in_changed)
def tell_both(row: StandIn, kind: AuditKind, actor: str, **_: object) -> None:
    if not settings.COUNTERSIGN_SENDS_MAIL:
        return
    # Only now, since most commands have no need of the API's serializers, which these import.
    from .fanout import gathered, mail_server
    from .transports.mail import takes_mail

    about = {"event": Notice.Kind(kind.value), "stand_in": row, "payload": actor}
    for account in (row.person, row.stand_in):
        if account.username != actor and account.is_active and takes_mail(account):
            gathered(mail_server(), recipient=account, **about).save()
