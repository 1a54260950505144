"""Telling both people when a stand-in is named or ended, but not the one who did it.

A person is always told that one was named for them, in case their session was stolen.
"""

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
        is_warned = kind == AuditKind.STAND_IN_NAMED and account == row.person and account.email
        if account.is_active and (is_warned or (account.username != actor and takes_mail(account))):
            gathered(mail_server(), recipient=account, **about).save()
