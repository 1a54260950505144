"""Where the engine's announcements enter this app."""

from django.dispatch import receiver

from workflows import signals
from workflows.changes import Change
from workflows.values import Json

from . import audit
from .models import Notice
from .reconciliation import reconcile

_NOTICES = {"run_stalled": Notice.Kind.STALLED, "grant_denied": Notice.Kind.GRANT_DENIED}


@receiver(signals.waits_changed)
def file_gates(change: Change, **_: object) -> None:
    reconcile(change)


@receiver(signals.run_changed)
def audit_run(change: Change, kind: str, actor: str, detail: dict[str, Json], **_: object) -> None:
    audit.record(change, kind, actor=actor, **detail)
    if kind in _NOTICES:
        audit.notify(change, _NOTICES[kind])
