"""The engine's rows. Principals are plain names here; `approvals` knows who they are."""

import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from django.db import models
from django.db.models import Q
from django.utils import timezone

from . import limits
from .fields import JSONText
from .validation.names import in_path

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


class Installation(models.Model):
    """One row, by which a restored copy is told from the original. See `approvals.restores`."""

    stamp = models.TextField(help_text="What identifies the storage that this row was written to.")
    restored_at = models.DateTimeField(null=True, help_text="When a restore was last noticed.")
    restored_to = models.DateTimeField(null=True, help_text="The last audited moment it kept.")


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

    class Barred(models.TextChoices):
        """Why a name is in `barred`."""

        ANSWERER = "answerer"
        SENDER = "sender"
        INHERITED = "inherited"

    FINAL = frozenset({"completed", "failed", "rejected", "expired", "cancelled"})
    LARGE_FIELDS = ("input", "result")  # Up to a megabyte each, so lists defer them.

    workflow = models.ForeignKey(Workflow, models.PROTECT, related_name="runs", db_index=False)
    run_id = models.CharField("run ID", max_length=limits.NAME_CHARACTERS)
    version = models.IntegerField(null=True, help_text="Empty for an outside run.")
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    input = JSONText(default=dict)
    result = JSONText(default=None)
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
    # Older runs have format 1 or 2: see docs/architecture.md.
    journal_format = models.SmallIntegerField(default=3)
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


class Worker(models.Model):
    """A worker that executes runs, as it last reported. One that stops cleanly deletes its row.

    Each of `processes` has a `key` (see `runtime.presence`), a `pid`, and a `state`: `working`,
    `retiring`, `blocked` (a body holds its GIL or its event loop) or `frozen` (by a signal).

    Each of `work` is a body under way. It has a `run` (its primary key), a `kind` (`step`, `call`
    or `workflow`), a `name`, `since` (epoch seconds) and a `pid`. It is `abandoned` if it goes on
    after its timeout, a cancel or a stall, and then it holds no slot.
    """

    name = models.TextField(help_text="Its host and the ID of its main process.")
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)
    slots = models.IntegerField(help_text="How many runs it can execute at once.")
    busy = models.IntegerField(default=0, help_text="How many it is executing.")
    waiting = models.IntegerField(default=0, help_text="How many it knows of and has no slot for.")
    processes = JSONText(default=list)
    work = JSONText(default=list)

    def __str__(self) -> str:
        return self.name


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

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "seq"], name="event_seq_once_a_run")]

    def __str__(self) -> str:
        return f"{self.seq} {self.type}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("The journal is append-only. Use RunChange.record.")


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


class Blob(models.Model):
    """The bytes of a workspace file, kept once a run."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="blobs", db_index=False)
    digest = models.CharField(max_length=64)
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "digest"], name="blob_once_a_run")]


class WorkspaceFile(models.Model):
    """What a path held from one version of the workspace on, or a file attached to one gate."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="files", db_index=False)
    attached_to = models.ForeignKey(
        Suspension, models.PROTECT, null=True, related_name="attachments"
    )
    path = models.CharField(max_length=limits.PATH_CHARACTERS)
    version = models.IntegerField()
    branch = models.TextField(default="", help_text="How its writer's position begins.")
    digest = models.CharField(max_length=64)
    size = models.IntegerField()
    is_text = models.BooleanField(default=False, help_text="It was written, and is read, as str.")

    class Meta:
        indexes = [models.Index(fields=["run", "path", "-version"], name="file_as_of")]

    def __str__(self) -> str:
        return self.path
