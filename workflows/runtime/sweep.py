"""Finding, from rows alone, what the clock has made due. These queries read no parked run."""

import logging
from collections.abc import Callable, Iterable

from django.db import InterfaceError, OperationalError, connection
from django.db.models import Q
from django.utils import timezone

from workflows.errors import Tampered
from workflows.keys import known_keys
from workflows.models import Event, Run, Suspension
from workflows.store import children
from workflows.store.locking import Busy, RunChange, locked
from workflows.store.transitions import end_if_due, stall_if_parked

from .leases import recover_if_expired

logger = logging.getLogger(__name__)


def for_each_run(run_pks: Iterable[int], action: Callable[[RunChange], object]) -> None:
    """Apply `action` to each run in its own transaction. One bad run does not stop the rest."""
    for pk in dict.fromkeys(run_pks):
        try:
            _apply(pk, action)
        except Busy:
            continue  # It is still due at the next sweep.
        except Exception as error:
            if isinstance(error, OperationalError | InterfaceError) and not connection.is_usable():
                raise
            logger.exception("The sweep skipped run %s.", pk)


def _apply(run_pk: int, action: Callable[[RunChange], object]) -> None:
    try:
        with locked(run_pk, wait=False) as change:
            action(change)
    except Tampered as found:
        with locked(run_pk, wait=False) as change:
            if change.run.cause not in Run.IN_DOUBT:
                logger.error("Run %s failed a check. %s", run_pk, found)
            stall_if_parked(change, found)


def resume_those_with_keys(*others: str) -> None:
    """A run that stalled for want of a key goes on once this process has that key.

    `others` are further keys that it has, as such a run's error names them.
    """
    lacking = Run.objects.filter(cause=Run.Cause.KEY_MISSING).exclude(cause="")  # For the index.
    named = Q(*(("error__contains", name) for name in (*known_keys(), *others)), _connector=Q.OR)

    def resume(change: RunChange) -> None:
        if change.run.cause == Run.Cause.KEY_MISSING:
            change.set_status(Run.Status.PENDING)
            change.announce(Event.Type.RUN_RESUMED, reason="The missing key was supplied.")

    for_each_run(lacking.filter(named).values_list("pk", flat=True), resume)


def recover_expired_leases() -> None:
    runs = Run.objects.filter(due_at__lte=timezone.now()).exclude(status=Run.Status.PENDING)
    for_each_run(runs.values_list("pk", flat=True), recover_if_expired)


def end_due_suspensions() -> None:
    due = Suspension.objects.filter(state=Suspension.State.OPEN, due_at__lte=timezone.now())
    due = due.defer(*Suspension.LARGE_FIELDS)

    def end(change: RunChange) -> None:
        for suspension in due.filter(run=change.run).order_by("due_at"):
            children.collect_if_ended(change, suspension)
            end_if_due(change, suspension)

    for_each_run(due.order_by("due_at").values_list("run_id", flat=True), end)
