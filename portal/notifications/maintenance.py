"""What operators, metrics and retention need of the outbox."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Min
from django.utils import timezone

from approvals.access import access_of
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.models import Account, Notice
from portal.models import Delivery, Destination, StuckAlert
from workflows import limits
from workflows.errors import InvalidInput
from workflows.models import Run
from workflows.store.locking import locked
from workflows.validation.values import validate_text

Status = Delivery.Status

_KEPT_FOR = {
    Status.SENT: timedelta(days=7),
    Status.SKIPPED: timedelta(days=7),
    Status.FAILED: timedelta(days=30),
}
_PRUNED_AT_ONCE = 5_000


@dataclass(frozen=True)
class Backlog:
    notices: int  # Not yet turned into deliveries.
    pending: int
    failed: int  # Given up on, and not resent.
    oldest: datetime | None  # Since when the oldest notice or pending delivery has waited.


def backlog() -> Backlog:
    notices = Notice.objects.aggregate(count=Count("pk"), since=Min("at"))
    pending = Delivery.objects.filter(status=Status.PENDING).aggregate(
        count=Count("pk"), since=Min("queued_at")
    )
    return Backlog(
        notices=notices["count"],
        pending=pending["count"],
        failed=Delivery.objects.filter(status=Status.FAILED).count(),
        oldest=min(filter(None, [notices["since"], pending["since"]]), default=None),
    )


def resend(delivery: Delivery, *, actor: Account, reason: str = "") -> None:
    """Queue it afresh, whatever became of it, and end its destination's pause. Needs `manage`.

    A webhook keeps its ID and body.
    """
    reason = validate_text(reason, "The reason", limits.COMMENT_CHARACTERS)
    if delivery.run_id is None:
        raise InvalidInput("Only news of a run can be sent again.")
    with locked(delivery.run_id) as change:
        access_of(actor).require("manage", change.run.workflow)
        if not Delivery.objects.filter(pk=delivery.pk).update(
            status=Status.PENDING,
            attempts=0,
            queued_at=change.now,
            due_at=change.now,
            finished_at=None,
        ):
            raise InvalidInput("That delivery is no longer kept.")
        trail.record(
            change,
            AuditKind.DELIVERY_RESENT,
            actor=actor.username,
            event=delivery.event,
            to=str(delivery.recipient or delivery.destination),
            reason=reason,
        )
    # After the commit, since a sender locks the destination before its deliveries.
    Destination.objects.filter(pk=delivery.destination_id).update(paused_until=None)


def forget_run(run: Run) -> None:
    """Delete all that the outbox holds of a run, sent or not, in the caller's transaction."""
    # Notices first: this waits for a fan-out that holds them, whose deliveries then go too.
    Notice.objects.filter(run=run).delete()
    Delivery.objects.filter(run=run).delete()
    StuckAlert.objects.filter(run=run).delete()


def prune() -> bool:
    """Delete some old history. True if there may be more."""
    more = False
    for status, kept_for in _KEPT_FOR.items():
        old = Delivery.objects.filter(status=status, finished_at__lte=timezone.now() - kept_for)
        if pks := list(old.values_list("pk", flat=True)[:_PRUNED_AT_ONCE]):
            old.filter(pk__in=pks).delete()
            more = more or len(pks) == _PRUNED_AT_ONCE
    return more
