"""Where the engine's announcements enter this app."""

from django.dispatch import receiver

from approvals.audit.kinds import AuditKind
from approvals.gates.reconciliation import reading_account_id, reconcile
from workflows import signals
from workflows.models import Event
from workflows.store.locking import Prefetch, RunChange
from workflows.validation.values import Json

from .audit import trail
from .models import Notice
from .notices import notify


@receiver(signals.gate_opening)
def read_requester(requested_by: str, **_: object) -> Prefetch:
    return reading_account_id(requested_by)


@receiver(signals.gates_changed)
def file_gates(change: RunChange, **_: object) -> None:
    reconcile(change, only=change.only_opened)


@receiver(signals.run_changed)
def audit_run(
    change: RunChange, event: Event.Type, actor: str, detail: dict[str, Json], **_: object
) -> None:
    kind = f"run_{change.run.status}" if event == Event.Type.RUN_ENDED else event
    trail.record(change, AuditKind(kind), actor=actor, **detail)
    if event == Event.Type.RUN_STALLED:
        notify(change, Notice.Kind.STALLED)
