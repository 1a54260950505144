"""What a native run has done, which replay reads."""

from typing import Any

from django.db import models
from django.utils import timezone

from workflows import seals
from workflows.fields import JSONText

from .runs import Run


class Event(models.Model):
    """One entry of a native run's journal. docs/architecture.md lists what each type holds."""

    class Type(models.TextChoices):
        RUN_STARTED = "run_started"
        STEP_COMPLETED = "step_completed"
        STEP_FAILED = "step_failed"
        CLOCK_READ = "clock_read"
        PATCH_APPLIED = "patch_applied"
        SUSPENSION_REQUEST = "suspension_request"
        SUSPENSION_REFUSED = "suspension_refused"
        SUSPENSION_ENDED = "suspension_ended"
        PARALLEL_STARTED = "parallel_started"
        BRANCH_ENDED = "branch_ended"
        PARALLEL_JOINED = "parallel_joined"
        CALL_HELD = "call_held"
        CALL_RELEASED = "call_released"
        CALL_STARTED = "call_started"
        CALL_REPEATED = "call_repeated"
        CALL_UNKNOWN = "call_unknown"
        CALL_ENDED_LATE = "call_ended_late"
        CALL_CONTRADICTED = "call_contradicted"
        CALL_COMPLETED = "call_completed"
        CALL_FAILED = "call_failed"
        GRANT_DENIED = "grant_denied"
        LEASE_RECOVERED = "lease_recovered"
        RUN_STALLED = "run_stalled"
        RUN_RESUMED = "run_resumed"
        RUN_RETRIED = "run_retried"
        RUN_ENDED = "run_ended"

    run = models.ForeignKey(Run, models.PROTECT, related_name="events", db_index=False)
    seq = models.IntegerField()
    type = models.CharField(max_length=24, choices=Type)
    position = models.TextField(default="", help_text="Empty where replay does not read it.")
    step_path = JSONText(default=list)
    data = JSONText(default=dict)
    workspace_root = models.CharField(max_length=64)
    at = models.DateTimeField(default=timezone.now)
    seal = models.CharField(max_length=seals.LENGTH, default="", editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "seq"], name="event_seq_once_a_run")]

    def __str__(self) -> str:
        return f"{self.seq} {self.type}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("The journal is append-only. Use RunChange.record.")
