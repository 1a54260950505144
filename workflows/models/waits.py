"""Where runs wait, and the callbacks that are sent to them."""

from collections.abc import Mapping
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from workflows import limits, seals
from workflows.fields import JSONText

from .runs import EMPTY_WORKSPACE, Run


class Suspension(models.Model):
    """One place where a run waits, native or reported."""

    class Kind(models.TextChoices):
        GATE = "gate"
        TIMER = "timer"
        QUESTION = "question"
        CALLBACK = "callback"
        CHILD = "child"

    class State(models.TextChoices):
        OPEN = "open"
        ANSWERED = "answered"
        REJECTED = "rejected"
        SENT_BACK = "sent_back"
        FAILED = "failed"
        FIRED = "fired"
        EXPIRED = "expired"
        WITHDRAWN = "withdrawn"

    # The kinds that no person answers. A summary lists them as `suspensionTimers`.
    UNATTENDED = frozenset({"timer", "callback", "child"})
    LARGE_FIELDS = ("request", "response_schema", "connectors", "review", "terms")

    id = models.CharField(primary_key=True, max_length=64)
    run = models.ForeignKey(Run, models.PROTECT, related_name="suspensions")
    position = models.TextField(default="", help_text="Empty for a reported wait.")
    step_path = JSONText()
    step_key = models.TextField()
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.GATE)
    state = models.CharField(max_length=16, choices=State, default=State.OPEN)
    suspended_at = models.BigIntegerField(null=True, help_text="Epoch milliseconds.")
    resume_count = models.IntegerField(default=0)
    # For a child: when it ended, after which its parent is due to be told.
    due_at = models.DateTimeField(null=True, help_text="When a timer fires or a gate times out.")
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    title = models.TextField(default="")  # Or a callback's name, or a child's workflow.
    request = JSONText(default=None)
    response_schema = JSONText(default=dict)
    connectors = JSONText(default=list)
    review = JSONText(default=dict)
    # Those that apply: a gate's `revisable`, `files` and `stillBarred`, a question's `to` and
    # `initial`, and the `model` class that the schema came from.
    terms = JSONText(default=dict)
    refusal = models.TextField(default="", help_text="Why reported content could not be kept.")
    workspace_root = models.CharField(max_length=64, default=EMPTY_WORKSPACE)
    workspace_version = models.IntegerField(default=0)
    # False where the first release opened it, and showed the latest file of any branch.
    branch_files_only = models.BooleanField(default=False)

    requested_by = models.TextField(default="")
    requested_by_kind = models.CharField(max_length=32, default="human")
    advanced_by = JSONText(default=list, help_text="Everyone who advanced the run to this wait.")
    # The run has moved past this one to a later gate, so what it granted can no longer be spent.
    superseded = models.BooleanField(default=False)
    # On the latest reported suspension of each step: what the next report is compared with.
    reported = JSONText(default=None)
    seal = models.CharField(max_length=seals.LENGTH, default="", editable=False)

    class Meta:
        indexes = [
            models.Index(
                fields=["due_at"],
                condition=Q(state="open", due_at__isnull=False),
                name="suspension_due",
            ),
        ]

    def __str__(self) -> str:
        return self.step_key

    @property
    def is_outside(self) -> bool:
        """Its run's `is_outside`, without loading the run."""
        return not self.position

    @property
    def why_refused(self) -> str:
        """Why a reported gate is blocked: its content was not kept, or middleware refused it."""
        return self.refusal or (self.reported or {}).get("middleware", "")

    @staticmethod
    def kind_of(published: Mapping[str, Any]) -> str:
        """From the data of a `suspension_request`, where gates and timers have no `kind`."""
        return str(published.get("kind") or ("timer" if published["timer"] else "gate"))


class Callback(models.Model):
    """Data that another system sent to a run. Change it only while its run is locked."""

    class State(models.TextChoices):
        EARLY = "early"
        TAKEN = "taken"
        SET_ASIDE = "set_aside"

    LARGE_FIELDS = ("data",)

    run = models.ForeignKey(Run, models.PROTECT, related_name="callbacks", db_index=False)
    name = models.CharField(max_length=limits.NAME_CHARACTERS)
    key = models.CharField(max_length=limits.NAME_CHARACTERS, default="")
    data = JSONText(default=None)
    sent_by = models.TextField()
    received_at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=16, choices=State, default=State.EARLY)
    # The wait that took it, or that set it aside.
    suspension = models.ForeignKey(
        Suspension, models.PROTECT, null=True, related_name="callbacks", db_index=False
    )
    problem = models.TextField(default="", help_text="Why it was set aside.")
    # Only while it is early, since no other is read again.
    seal = models.CharField(max_length=seals.LENGTH, default="", editable=False)

    class Meta:
        constraints = [
            # A repeat is dropped. One that was set aside can be corrected under the same key.
            models.UniqueConstraint(
                fields=["run", "name", "key"],
                condition=~Q(key="") & ~Q(state="set_aside"),
                name="callback_once_a_key",
            ),
        ]
        indexes = [models.Index(fields=["run", "state", "id"], name="callback_in_order")]

    def __str__(self) -> str:
        return self.name
