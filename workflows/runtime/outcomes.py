"""Recording how a step or call ended."""

import logging
import time
from collections.abc import Callable
from itertools import count

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from workflows.models import Event
from workflows.store import files, rows
from workflows.store.locking import RunChange
from workflows.validation.values import Json

from .context import Branch, StepContext

logger = logging.getLogger(__name__)


def record_outcome(
    step_context: StepContext,
    position: str,
    type: Event.Type,
    data: dict[str, Json],
    also: Callable[[RunChange], None] | None = None,
) -> None:
    """Commit the outcome together with the files that a successful body wrote."""
    branch, context = step_context.branch, step_context.branch.context
    is_call = type in (Event.Type.CALL_COMPLETED, Event.Type.CALL_FAILED)
    succeeded = type in (Event.Type.STEP_COMPLETED, Event.Type.CALL_COMPLETED)
    written = step_context.written.copy() if succeeded else {}

    def write(may_be_committed: bool) -> None:
        assert context.lease
        if not (written or step_context.denied or also or may_be_committed):
            event = rows.new(
                Event, type=type.value, position=position, step_path=branch.step_path, data=data
            )
            context.journal.length = context.lease.append(event, even_if_cancelled=is_call)
            return
        with context.lease.fenced(even_if_cancelled=is_call) as change:
            run = change.run
            if not (may_be_committed and run.events.filter(position=position, type=type).exists()):
                for name, reason in step_context.denied:
                    record_denial(change, branch, {"name": name, "reason": reason})
                if written:
                    files.commit(run, written, branch.prefix)
                change.record(type, data, position, branch.step_path)
                run.crashes = 0
                if also:
                    also(change)
        context.run, context.journal.length = run, run.event_count

    # The work is done by now, so a database that went away meanwhile is worth waiting for.
    deadline = time.monotonic() + settings.COUNTERSIGN_LEASE_SECONDS
    with context.abort_on_error(uses_database=False):
        for earlier_tries in count():
            try:
                with context.connections.for_engine():
                    try:
                        # An earlier try may have committed before its connection broke.
                        return write(may_be_committed=earlier_tries > 0)
                    except (OperationalError, InterfaceError):
                        connection.close()
                        raise
            except (OperationalError, InterfaceError):
                if time.monotonic() > deadline:
                    raise
                logger.warning("Run %s is waiting for the database.", context.run.pk)
                time.sleep(0.25)


def record_denial(
    change: RunChange, branch: Branch, data: dict[str, Json], position: str = ""
) -> None:
    change.record(Event.Type.GRANT_DENIED, data, position, branch.step_path)
    change.announce(Event.Type.GRANT_DENIED, connector=data["name"])
