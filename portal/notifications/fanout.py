"""Turning notices into deliveries. A notice goes in the transaction that writes its deliveries."""

import time
import uuid
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Exists
from django.utils import timezone

from approvals.models import Notice
from portal.models import Delivery, Destination
from workflows.store.lock_limits import short_transaction

from . import events, recipients

Kind = Destination.Kind

_NOTICES_AT_ONCE = 500
# A body may take megabytes, so few are in memory together.
_BODIES_AT_ONCE = 25
_LONGEST_PASS_SECONDS = 1
_FOR_CHANNELS = (
    *(Notice.Kind.FILED, Notice.Kind.ESCALATED, Notice.Kind.DECIDED),
    *(Notice.Kind.ASKED, Notice.Kind.ANSWERED, Notice.Kind.EXPIRED, Notice.Kind.WITHDRAWN),
)


def fan_out() -> bool:
    """Safe to run from several processes at once. True if it ran out of time before notices."""
    if not Notice.objects.exists():  # An idle pass takes no write lock.
        return False
    others = Destination.objects.exclude(kind=Kind.MAIL)
    if not settings.COUNTERSIGN_SENDS_MAIL and not others.exists():
        Notice.objects.filter(~Exists(others)).delete()
        return False
    ends = time.monotonic() + _LONGEST_PASS_SECONDS
    while _fan_out_batch() == _NOTICES_AT_ONCE:
        if time.monotonic() > ends:
            return True
    return False


def mail_server() -> Destination:
    return Destination.objects.get_or_create(kind=Kind.MAIL)[0]


def gathered(destination: Destination, **fields: Any) -> Delivery:
    """A mail or chat delivery, which waits a little for others to share its message."""
    now = timezone.now()
    due_at = now + timedelta(seconds=settings.COUNTERSIGN_GATHER_SECONDS)
    return Delivery(destination=destination, queued_at=now, due_at=due_at, **fields)


@short_transaction()
def _fan_out_batch() -> int:
    unclaimed = Notice.objects.select_for_update(skip_locked=True, of=["self"]).order_by("id")
    notices: list[events.Described] = list(events.described(unclaimed)[:_NOTICES_AT_ONCE])
    destinations = list(Destination.objects.filter(workflow__in={n.workflow_id for n in notices}))
    for workflow_id in {destination.workflow_id for destination in destinations}:
        own = [notice for notice in notices if notice.workflow_id == workflow_id]
        targets = [one for one in destinations if one.workflow_id == workflow_id]
        if receivers := [one for one in targets if one.kind == Kind.WEBHOOK]:
            _queue_webhooks(receivers, [n for n in own if events.type_of(n)])
        Delivery.objects.bulk_create(
            gathered(channel, payload=notice.name, **_about(notice))
            for channel in targets
            for notice in own
            if channel.kind == Kind.CHAT
            and (notice.kind in _FOR_CHANNELS or events.is_callback_trouble(notice))
            and not events.is_routine(notice)
        )
    if settings.COUNTERSIGN_SENDS_MAIL:
        server = mail_server()
        mails = [
            gathered(server, recipient=person, payload=notice.name, **_about(notice))
            for notice, person in recipients.of_notices(notices)
        ]
        Delivery.objects.bulk_create(mails, batch_size=1_000)
    Notice.objects.filter(pk__in=[notice.pk for notice in notices]).delete()
    return len(notices)


def _queue_webhooks(receivers: list[Destination], notices: list[events.Described]) -> None:
    for start in range(0, len(notices), _BODIES_AT_ONCE):
        some = notices[start : start + _BODIES_AT_ONCE]
        Delivery.objects.bulk_create(
            Delivery(
                destination=receiver,
                payload=body,
                message_id=_id(notice, receiver),
                **_about(notice),
            )
            for notice, body in zip(some, events.bodies(some), strict=True)
            for receiver in receivers
        )


def _id(notice: Notice, receiver: Destination) -> uuid.UUID:
    """The same again if a restore brings the notice back, so that the receiver can drop it."""
    event = f"{receiver.pk} {notice.pk} {notice.run_id} {notice.kind} {notice.at.isoformat()}"
    return uuid.uuid5(uuid.NAMESPACE_OID, event)


def _about(notice: Notice) -> dict[str, object]:
    subjects = {name: getattr(notice, name) for name in ("run_id", "approval_id", "question_id")}
    return {"event": notice.kind, **subjects}
