"""Workflows and their runs."""

import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from django.db import models
from django.db.models import Q
from django.utils import timezone

from workflows import limits, seals
from workflows.fields import JSONText
from workflows.validation.names import in_path

EMPTY_WORKSPACE = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"


def new_key() -> str:
    return secrets.token_hex(32)


def _family_link(to: str, related_name: str) -> "models.ForeignKey[Any, Any]":
    """Most runs have none, and would each pay for a constraint and a whole index."""
    return models.ForeignKey(
        to,
        models.PROTECT,
        null=True,
        related_name=related_name,
        db_index=False,
        db_constraint=False,
    )


class Workflow(models.Model):
    """A name that runs and permissions attach to."""

    name = models.CharField(max_length=limits.NAME_CHARACTERS, unique=True)
    outside = models.BooleanField(default=False, help_text="Another engine runs it and reports.")

    class Meta:
        ordering = ["name"]
        permissions = [
            ("start_workflow", "Can start runs"),
            ("review_workflow", "Can decide gates"),
            ("manage_workflow", "Can cancel, resume and settle runs"),
            ("report_workflow", "Can report summaries and redeem grants"),
            ("callback_workflow", "Can send callbacks to runs"),
            ("govern_workflow", "Can propose and decide changes of policy"),
        ]

    def __str__(self) -> str:
        return self.name


class Run(models.Model):
    """One execution of a workflow. Change it only inside `store.locking.locked`."""

    class Status(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        SUSPENDED = "suspended"
        STALLED = "stalled"
        COMPLETED = "completed"
        FAILED = "failed"
        REJECTED = "rejected"
        EXPIRED = "expired"
        CANCELLED = "cancelled"

    class Cause(models.TextChoices):
        """Why a run that has stalled or ended needs a person."""

        DIVERGED = "diverged"
        OUTCOME_UNKNOWN = "outcome_unknown"
        CRASHING = "crashing"
        LOOPING = "looping"
        REFUSED = "refused"
        GRANT_DENIED = "grant_denied"
        CALL_HELD = "call_held"
        REPEAT_HELD = "repeat_held"
        RETRYABLE = "retryable"
        POLICY = "policy"
        # These two are the `code` of the error that stopped it.
        TAMPERED = "tampered"
        KEY_MISSING = "key_missing"

    class Barred(models.TextChoices):
        """Why a name is in `barred`."""

        ANSWERER = "answerer"
        SENDER = "sender"
        INHERITED = "inherited"

    FINAL = frozenset({"completed", "failed", "rejected", "expired", "cancelled"})
    # The journal is then evidence, so neither the stall nor its end is written to it.
    IN_DOUBT = frozenset({"tampered", "key_missing"})
    LARGE_FIELDS = ("input", "result")  # Up to a megabyte each, so lists defer them.

    workflow = models.ForeignKey(Workflow, models.PROTECT, related_name="runs", db_index=False)
    run_id = models.CharField("run ID", max_length=limits.NAME_CHARACTERS)
    version = models.IntegerField(null=True, help_text="Empty for an outside run.")
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    input = JSONText(default=dict)
    result = JSONText(default=None)
    result_seal = models.CharField(max_length=seals.LENGTH, default="", editable=False)
    error = models.TextField(default="")
    cause = models.CharField(max_length=24, choices=Cause, default="")
    started_by = models.TextField(default="")
    on_behalf_of = models.TextField(default="")
    starters = JSONText(
        default=list, help_text="Everyone an outside run was ever reported as started by or for."
    )
    barred = JSONText(
        default=dict, help_text="Who cannot decide any gate that opens from now on, and why."
    )
    # These three are set for a child run. `root` is the ancestor that has no parent.
    parent = _family_link("self", "children")
    root = _family_link("self", "descendants")
    parent_wait = _family_link("Suspension", "child_runs")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, help_text="When its status changed.")
    reported_at = models.DateTimeField(null=True, help_text="An outside run's own `updatedAt`.")
    purged_at = models.DateTimeField(null=True, help_text="When retention removed its content.")
    held_since = models.DateTimeField(
        null=True, help_text="When a restore was noticed, after which it might repeat a call."
    )

    # Suspension IDs and idempotency keys derive from this. It is never shown.
    key = models.CharField(max_length=64, default=new_key, editable=False)
    event_count = models.IntegerField(default=0)
    journal_head = models.CharField(max_length=seals.LENGTH, default="", editable=False)
    # Older runs have formats 1 to 3: see docs/architecture.md.
    journal_format = models.SmallIntegerField(default=4)
    workspace_root = models.CharField(max_length=64, default=EMPTY_WORKSPACE)
    workspace_version = models.IntegerField(default=0)

    lease_token = models.CharField(max_length=32, default="", editable=False)
    due_at = models.DateTimeField(null=True)  # While a worker has it, the lease's end.
    # While it is pending: a person has just acted on it, so it goes before other runs.
    is_urgent = models.BooleanField(default=False)
    crashes = models.SmallIntegerField(default=0)
    # A suspension ended after the executor read the journal, so it has to read again.
    needs_replay = models.BooleanField(default=False)
    # The event from which a partial pass can go on, or 0. See `store.checkpoints`.
    checkpoint_seq = models.IntegerField(default=0, editable=False)
    checkpoint = JSONText(default=None, editable=False)
    # Its gates changed, and no receiver of `gates_changed` has caught up with them yet.
    unreconciled = models.BooleanField(default=False)

    # The end of the run's audit chain. `approvals` keeps it here, under the same row lock.
    audit_length = models.IntegerField(default=0)
    audit_head = models.CharField(max_length=64, default="")

    class Meta:
        constraints = [
            # Makes starting with a caller's own ID safe to repeat.
            models.UniqueConstraint(fields=["workflow", "run_id"], name="run_id_once_a_workflow"),
            # A wait cannot start two children.
            models.UniqueConstraint(
                fields=["parent_wait"],
                condition=Q(parent_wait__isnull=False),
                name="one_child_a_wait",
            ),
        ]
        indexes = [
            # Partial, so that parked runs add nothing to an idle sweep.
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(
                fields=["workflow", "-is_urgent", "updated_at"],
                condition=Q(status="pending"),
                name="run_pending",
            ),
            models.Index(fields=["id"], condition=Q(unreconciled=True), name="run_unreconciled"),
            models.Index(fields=["status", "-id"], name="run_by_status"),
            models.Index(fields=["cause"], condition=~Q(cause=""), name="run_by_cause"),
            models.Index(fields=["status"], condition=Q(held_since__isnull=False), name="run_held"),
            models.Index(fields=["parent"], condition=Q(parent__isnull=False), name="run_children"),
            models.Index(fields=["root"], condition=Q(root__isnull=False), name="run_descendants"),
        ]

    def __str__(self) -> str:
        return self.run_id

    @property
    def path(self) -> str:
        """Of its page."""
        workflow = quote(self.workflow.name, safe="")
        return f"/workflows/{workflow}/runs/{quote(in_path(self.run_id))}"

    @property
    def is_final(self) -> bool:
        return self.status in self.FINAL

    @property
    def is_outside(self) -> bool:
        """Another engine runs it and reports it. Otherwise it is native."""
        return self.version is None

    @property
    def is_sealed_from_start(self) -> bool:
        """Otherwise an upgrade sealed what it had by then."""
        return self.journal_format >= 4

    @staticmethod
    def outside(via: str = "") -> Q:
        """`is_outside` as a filter. From another model, `via` is a path such as "run__"."""
        return Q(**{f"{via}version": None})

    def bar(self, names: Mapping[str, str]) -> None:
        """A name that is barred already keeps its reason."""
        self.barred = {name: str(reason) for name, reason in names.items()} | self.barred

    @property
    def has_worker(self) -> bool:
        """Its lease has not expired. A cancelled run keeps one while a call is under way."""
        if self.status == self.Status.PENDING or self.due_at is None:
            return False
        return self.due_at > timezone.now()
