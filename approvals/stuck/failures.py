"""Failures and denials. Their cause is past, so they stay listed until someone acts on them."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.audit.kinds import AuditKind
from approvals.models import AuditEntry
from workflows.models import Event, Run
from workflows.store.transitions import open_calls

# A run that failed for a denial is over, so it is listed only while it is news.
DENIAL_SHOWN_FOR = timedelta(days=7)
# Audit entries that may follow a denial without the run having got past it.
_NO_PROGRESS = (
    *(AuditKind.COMMENTED, AuditKind.CLAIMED, AuditKind.RELEASED, AuditKind.DELEGATED),
    *(AuditKind.ESCALATED, AuditKind.DELIVERY_RESENT, AuditKind.RUN_RECONCILED),
    *(AuditKind.RUN_RESUMED, AuditKind.RUN_RELEASED, AuditKind.RUN_FAILED),
    *(AuditKind.CALL_ENDED_LATE, AuditKind.CALL_CONTRADICTED, AuditKind.CALL_ACKNOWLEDGED),
    AuditKind.CALLBACK_RECEIVED,
)


def ended_for(cause: Run.Cause) -> QuerySet[Run]:
    # Only stalled and ended runs have a cause. Put this way, it reads the index of causes alone.
    runs = Run.objects.exclude(cause="").filter(cause=cause, purged_at=None)
    runs = runs.exclude(status=Run.Status.STALLED)
    if cause == Run.Cause.GRANT_DENIED:
        return runs.filter(updated_at__gt=timezone.now() - DENIAL_SHOWN_FOR)
    if cause == Run.Cause.RETRYABLE:
        return runs.filter(parent=None)  # A child's failure is its parent's to handle, or to share.
    return runs


def latest_denials() -> QuerySet[AuditEntry]:
    """The audit, since an outside run has no journal. A step that finishes is progress too."""
    later = AuditEntry.objects.filter(run=OuterRef("run"), seq__gt=OuterRef("seq"))
    progress = later.exclude(kind__in=_NO_PROGRESS)
    steps = Event.objects.filter(
        run=OuterRef("run"), type=Event.Type.STEP_COMPLETED, at__gte=OuterRef("at")
    )
    news = timezone.now() - DENIAL_SHOWN_FOR
    failed = Q(Run.outside("run__"), run__status=Run.Status.FAILED, run__updated_at__gt=news)
    denials = AuditEntry.objects.filter(kind=AuditKind.GRANT_DENIED, run__purged_at=None)
    return denials.filter(~Q(run__status__in=Run.FINAL) | failed, ~Exists(progress), ~Exists(steps))


def is_dismissible(run: Run) -> bool:
    if run.is_final and run.cause:
        return ended_for(Run.Cause(run.cause)).filter(pk=run.pk).exists() and not open_calls(run)
    return latest_denials().filter(run=run).exists()
