"""The rows of background work: sending notices, and the sweep."""

from django.db import models
from django.utils import timezone

from workflows.models import Callback, Run, Suspension

from .gates import Approval
from .questions import Question


class Notice(models.Model):
    """The outbox: something to tell people and webhooks, written with the change that caused it."""

    class Kind(models.TextChoices):
        FILED = "filed"
        BLOCKED = "blocked"
        DECIDED = "decided"
        EXPIRED = "expired"
        WITHDRAWN = "withdrawn"
        WANTED = "wanted"  # An open gate now wants people who may not have been asked.
        DELEGATED = "delegated"
        COMMENTED = "commented"
        ESCALATED = "escalated"
        STALLED = "stalled"
        # These two have a `question`, as EXPIRED and WITHDRAWN may in place of an `approval`.
        ASKED = "asked"
        ANSWERED = "answered"
        # These two have the `suspension` of a wait for a callback or a child run.
        WAITING = "waiting"
        WAIT_ENDED = "wait_ended"
        SET_ASIDE = "set_aside"  # It has a `callback`.
        # These are written straight as deliveries.
        STUCK = "stuck"
        REVISED = "revised"
        STAND_IN_NAMED = "stand_in_named"
        STAND_IN_ENDED = "stand_in_ended"
        PASSKEY_ADDED = "passkey_added"
        PASSKEY_REMOVED = "passkey_removed"
        PASSKEYS_RESET = "passkeys_reset"

    kind = models.CharField(max_length=16, choices=Kind)
    run = models.ForeignKey(Run, models.PROTECT, related_name="+", db_index=False)
    approval = models.ForeignKey(
        Approval, models.PROTECT, null=True, related_name="+", db_index=False
    )
    question = models.ForeignKey(
        Question, models.PROTECT, null=True, related_name="+", db_index=False
    )
    suspension = models.ForeignKey(
        Suspension, models.PROTECT, null=True, related_name="+", db_index=False
    )
    callback = models.ForeignKey(
        Callback, models.PROTECT, null=True, related_name="+", db_index=False
    )
    author = models.TextField(default="", help_text="Who commented.")
    at = models.DateTimeField(default=timezone.now)


class Sweep(models.Model):
    """One row, which says when the reconcile task last finished."""

    finished_at = models.DateTimeField()
