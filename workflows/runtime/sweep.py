"""Finding, from rows alone, what the clock has made due. These queries read no parked run."""

import logging
from collections.abc import Callable, Iterable

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from workflows.models import Run, Suspension
from workflows.store import children
from workflows.store.locking import Busy, RunChange, locked
from workflows.store.transitions import end_if_due

from .leases import recover_if_expired

logger = logging.getLogger(__name__)


def for_each_run(run_pks: Iterable[int], action: Callable[[RunChange], object]) -> None:
    """Apply `action` to each run in its own transaction. One bad run does not stop the rest."""
    for pk in dict.fromkeys(run_pks):
        try:
            with locked(pk, wait=False) as change:
                action(change)
        except Busy:
            continue  # It is still due at the next sweep.
        except Exception as error:
            if isinstance(error, OperationalError | InterfaceError) and not connection.is_usable():
                raise
            logger.exception("The sweep skipped run %s.", pk)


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
