"""Recording how a step or call ended. The work is done by then, so no outage is too long."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from django import db

from workflows.models import Event, Run
from workflows.replay.chain import Chain
from workflows.runtime.branch import Branch
from workflows.runtime.context import RunContext
from workflows.runtime.current import StepContext
from workflows.store import files
from workflows.store.locking import Busy, RunChange
from workflows.validation.values import Json, encode

logger = logging.getLogger(__name__)

T = TypeVar("T")
Type = Event.Type

# The database has read these and refused them. A dead socket may give any other error.
_REFUSALS = (db.IntegrityError, db.DataError, db.ProgrammingError, db.NotSupportedError)
_OUTCOMES = (Type.STEP_COMPLETED, Type.STEP_FAILED, Type.CALL_COMPLETED, Type.CALL_FAILED)
_PAUSE_SECONDS = 0.25
_TRIES_A_WARNING = 120


def outcome_at(run: Run, position: str) -> Event | None:
    return run.events.filter(position=position, type__in=_OUTCOMES).first()


def outwait_outage(context: RunContext, write: Callable[[bool], T]) -> T:
    """Call `write` until the database takes it. It is told if an earlier try may have committed."""
    tries = 0
    while True:
        try:
            with context.connections.for_engine():
                try:
                    return write(tries > 0)
                except db.Error as error:
                    # A server that refuses new connections may still serve this one.
                    if not isinstance(error, (Busy, *_REFUSALS)):
                        with suppress(db.Error):
                            db.connection.close()
                    raise
        except _REFUSALS:
            raise
        except db.Error as error:
            if tries % _TRIES_A_WARNING == 0:
                kind = type(error).__name__
                logger.warning("Run %s is waiting for the database: %s.", context.run.pk, kind)
        tries += 1
        time.sleep(_PAUSE_SECONDS)


def record_outcome(
    step_context: StepContext,
    position: str,
    type: Event.Type,
    data: dict[str, Json],
    also: Callable[[RunChange], None] | None = None,
    *,
    has_rival: bool = False,
) -> bool:
    """Commit the outcome as the lease's holder. False if a rival body's was recorded first."""
    branch, context = step_context.branch, step_context.branch.context
    is_plain = not (step_context.written or step_context.denied or also or has_rival)
    is_call = step_context.is_call

    def write(may_be_committed: bool) -> bool:
        assert context.lease
        if is_plain and not may_be_committed:
            run, content = context.last_seen, (encode(branch.step_path), encode(data))
            before = Chain.of(run)
            if context.lease.append(run, type.value, position, *content, is_call=is_call):
                context.note_written(before, run)
                return True
        with context.lease.fenced(even_if_cancelled=is_call) as change:
            before = Chain.of(change.run)
            first = outcome_at(change.run, position) if may_be_committed or has_rival else None
            if not first:
                write_outcome(change, step_context, position, type, data)
                if also:
                    also(change)
        context.note_written(before, change.run)
        context.run.workspace_version = change.run.workspace_version
        context.run.workspace_root = change.run.workspace_root
        return not first or first.data.get("body") == data.get("body")

    with context.abort_on_error(uses_database=False):
        context.journal.count(position, branch.step_path, data)
        return outwait_outage(context, write)


def write_outcome(
    change: RunChange,
    step_context: StepContext,
    position: str,
    type: Event.Type,
    data: dict[str, Json],
) -> None:
    """With the calls that the body was denied and, if it succeeded, the files that it wrote."""
    branch = step_context.branch
    for name, reason in step_context.denied:
        record_denial(change, branch, {"name": name, "reason": reason})
    if step_context.written and type in (Type.STEP_COMPLETED, Type.CALL_COMPLETED):
        files.commit(change.run, step_context.written.copy(), branch.prefix)
    change.record(type, data, position, branch.step_path)
    change.run.crashes = 0


def record_denial(
    change: RunChange, branch: Branch, data: dict[str, Json], position: str = ""
) -> None:
    change.record(Type.GRANT_DENIED, data, position, branch.step_path)
    change.announce(Type.GRANT_DENIED, connector=data["name"])
