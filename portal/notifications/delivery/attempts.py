"""Sending one batch to a destination: claim it, send what is due, and schedule any retries.

Nothing is marked sent before it is. If the process dies midway, the claim expires and the batch's
messages go again, so each arrives at least once.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.encryption import CannotDecrypt
from portal.models import Delivery, Destination
from portal.notifications.digests import one_line
from portal.notifications.errors import NotSent, Refused, TryLater, Unreachable, describe
from workflows.runtime import shutdown
from workflows.store.lock_limits import short_transaction

from .messages import Message, due_messages

logger = logging.getLogger(__name__)

Status = Delivery.Status
Outcome = tuple[Message, NotSent | None]

GIVE_UP_AFTER = timedelta(days=3)
_FIRST_RETRY = timedelta(seconds=5)
_LONGEST_RETRY = timedelta(hours=1)
# For a destination that does not say how long. A message's own retries still grow to an hour.
_LONGEST_PAUSE = timedelta(minutes=1)
# No send starts after this, which keeps short both the claim and what a crash repeats.
_BATCH_SECONDS = 1
_CLAIM_MARGIN_SECONDS = 60

_connection = threading.Lock()


def ready_destinations() -> QuerySet[Destination]:
    """Those that have a delivery due, that are not paused, and that nobody is sending to."""
    now = timezone.now()
    due = Delivery.objects.filter(
        destination=OuterRef("pk"), status=Status.PENDING, due_at__lte=now
    )
    unclaimed = Q(claim_token="") | Q(claimed_until__lte=now)
    return Destination.objects.filter(unclaimed, Exists(due)).exclude(paused_until__gt=now)


def send_batch(destination_pk: int) -> bool:
    """True if another batch should follow at once. Call it on a thread of its own."""
    token = secrets.token_hex(16)
    length = timedelta(seconds=settings.COUNTERSIGN_SEND_SECONDS + _CLAIM_MARGIN_SECONDS)
    with _database():
        ready = ready_destinations().filter(pk=destination_pk)
        if not ready.update(claim_token=token, claimed_until=timezone.now() + length):
            return False
        destination = Destination.objects.filter(pk=destination_pk).first()
        messages = due_messages(destination) if destination else []
    outcomes = _send(messages)
    for message, failure in outcomes:
        if destination and isinstance(failure, TryLater):
            wait = failure.wait or min(_backoff(message), _LONGEST_PAUSE)
            with _database():  # Not in the transaction below, where two senders could deadlock.
                _pause(destination, timezone.now() + wait)
    with _database(), short_transaction():
        held = Destination.objects.filter(pk=destination_pk, claim_token=token)
        if not held.update(claim_token="", claimed_until=timezone.now()):
            return False
        for message, failure in outcomes:
            _record(message, failure)
            if failure:
                logger.warning("Sending to %s failed (%s).", destination, type(failure).__name__)
        if any(isinstance(failure, Unreachable) for _, failure in outcomes):
            _give_up_on_untried(destination_pk)
            return False
    return not shutdown.requested()


@contextmanager
def _database() -> Iterator[None]:
    """However many senders wait on the network, they hold one connection between them."""
    with _connection:
        try:
            yield
        finally:
            connection.close()


def _send(messages: list[Message]) -> list[Outcome]:
    ends = time.monotonic() + _BATCH_SECONDS
    outcomes: list[Outcome] = []
    for message in messages:
        failure = None
        try:
            message.send()
        except NotSent as error:
            failure = error
        except Exception as error:  # One message that cannot be sent must not hold up the rest.
            failure = NotSent(describe(error))
        outcomes.append((message, failure))
        if isinstance(failure, Unreachable) or time.monotonic() > ends or shutdown.requested():
            break
    return outcomes


def _record(message: Message, failure: NotSent | None) -> None:
    now = timezone.now()
    rows = Delivery.objects.filter(pk__in=[delivery.pk for delivery in message.deliveries])
    attempts = F("attempts") + 1
    if failure is None:
        rows.update(status=Status.SENT, attempts=attempts, error="", finished_at=now)
        return
    wait = _backoff(message)
    if isinstance(failure, TryLater) and failure.wait:
        wait = max(wait, failure.wait)
    rows.update(attempts=attempts, error=one_line(str(failure), 300), due_at=now + wait)
    hopeless = Q() if isinstance(failure, Refused) else Q(queued_at__lte=now - GIVE_UP_AFTER)
    if given_up := rows.filter(hopeless).update(status=Status.FAILED, finished_at=now):
        logger.error("Gave up on %s deliveries. The admin console lists them.", given_up)


def _backoff(message: Message) -> timedelta:
    earlier_attempts = min(delivery.attempts for delivery in message.deliveries)
    return min(_FIRST_RETRY * 2 ** min(earlier_attempts, 20), _LONGEST_RETRY)


def _pause(destination: Destination, until: datetime) -> None:
    """Other workflows that send to the same URL wait too, since the receiver counts them as one."""
    url = destination.url
    for other in Destination.objects.filter(kind=destination.kind).exclude(paused_until__gt=until):
        with suppress(CannotDecrypt):
            if other.url == url:
                Destination.objects.filter(pk=other.pk).update(paused_until=until)


def _give_up_on_untried(destination_pk: int) -> None:
    """A destination that hangs is tried too slowly to reach the end of a long queue."""
    now = timezone.now()
    Delivery.objects.filter(
        destination=destination_pk, status=Status.PENDING, due_at__lte=now - GIVE_UP_AFTER
    ).update(status=Status.FAILED, error="The destination stayed unreachable.", finished_at=now)
