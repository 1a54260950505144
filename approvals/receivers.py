"""Where the engine's announcements enter this app."""

from django.dispatch import receiver

from approvals.audit.kinds import AuditKind
from approvals.gates.reconciliation import reading_account_id, reconcile
from approvals.policy import in_force
from workflows import signals
from workflows.models import Event
from workflows.signals import WaitEvent
from workflows.store.locking import Prefetch, RunChange
from workflows.validation.values import Json

from .audit import trail
from .models import Notice
from .notices import notify

_NOTICES: dict[str, Notice.Kind] = {
    WaitEvent.CALLBACK_AWAITED: Notice.Kind.WAITING,
    WaitEvent.CALLBACK_TAKEN: Notice.Kind.WAIT_ENDED,
    WaitEvent.CALLBACK_EXPIRED: Notice.Kind.WAIT_ENDED,
    WaitEvent.CALLBACK_WITHDRAWN: Notice.Kind.WAIT_ENDED,
    WaitEvent.CALLBACK_SET_ASIDE: Notice.Kind.SET_ASIDE,
    WaitEvent.CHILD_STARTED: Notice.Kind.WAITING,
    WaitEvent.CHILD_ENDED: Notice.Kind.WAIT_ENDED,
    Event.Type.RUN_STALLED: Notice.Kind.STALLED,
}


@receiver(signals.gate_opening)
def read_ahead(requested_by: str, workflow_id: int, **_: object) -> tuple[Prefetch, ...]:
    return reading_account_id(requested_by), *in_force.reading(workflow_id)


@receiver(signals.gates_changed)
def file_gates(change: RunChange, **_: object) -> None:
    reconcile(change, only=change.only_opened)


@receiver(signals.run_changed)
def audit_run(
    change: RunChange,
    event: Event.Type | WaitEvent,
    actor: str,
    detail: dict[str, Json],
    **_: object,
) -> None:
    kind = f"run_{change.run.status}" if event == Event.Type.RUN_ENDED else event
    uploads = trail.uploads(change.run, 0) if event == Event.Type.RUN_STARTED else {}
    trail.record(change, AuditKind(kind), actor=actor, **detail, **uploads)
    if notice := _NOTICES.get(event):
        wait, callback = detail.get("suspensionId"), detail.get("callback")
        notify(change, notice, suspension_id=wait, callback_id=callback)
