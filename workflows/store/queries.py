"""The statements that every run goes through.

Building a query through the ORM costs several times what running it does, so these are written
once, for both databases. Everything else uses the ORM.
"""

from datetime import datetime
from operator import itemgetter
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

from workflows.db.mapping import all_but, first, reader_for, reading
from workflows.db.presumptions import presume
from workflows.db.transactions import (
    IS_POSTGRESQL,
    Read,
    commit_then_load,
    execute,
    load,
    query,
    transaction,
)
from workflows.models import Run, Suspension, Workflow
from workflows.replay.chain import Chain, StoredEvent

from .lease_fence import FENCED, Fence, where_run
from .lock_limits import EXECUTOR_WAIT_SECONDS, Busy, limits, raising_busy, wait_limit
from .postgresql import NOT_REPLACED
from .rows import copy, values_of

_WORKFLOW_NAME = "(SELECT name FROM workflows_workflow WHERE id = workflow_id)"
_LARGE = (*Run.LARGE_FIELDS, "starters")  # Loaded only if they are read.
_TO_END = all_but(Suspension, "kind", "state", "due_at", "position", "step_path", "terms", "seal")


def _run_columns() -> str:
    return f"{reader_for(Run, _LARGE).columns}, {_WORKFLOW_NAME}"


def _unlocked_run(which: int | Fence) -> Read[Run | None]:
    where, keys = where_run(which)
    return Read(f"SELECT {_run_columns()} FROM workflows_run WHERE {where}", keys, _run)


def lock_run(which: int | Fence, *, wait: bool, limited: bool) -> Read[Run | None]:
    """The run, locked until the transaction ends. Without `wait`, None if another has it.

    With `limited`, the transaction comes under `lock_limits`.
    """
    if not IS_POSTGRESQL:
        return _unlocked_run(which)  # SQLite has one writer anyway.
    before = after = "NULL"  # What is selected is evaluated before the row is locked.
    if limited and isinstance(which, Fence):
        # An executor can try again only if it gave up before it began to write.
        before, after = limits(EXECUTOR_WAIT_SECONDS), wait_limit()
    elif limited:
        before = limits()
    where, keys = where_run(which)
    return Read(
        f"SELECT *, {after}, {_WORKFLOW_NAME} FROM (SELECT {reader_for(Run, _LARGE).columns}, "
        f"{before} FROM workflows_run WHERE {where} "
        f"FOR NO KEY UPDATE{'' if wait else ' SKIP LOCKED'}) run",
        keys,
        _run,
    )


_CONSTANT = ("workflow_id", "run_id", "key", "created_at", "journal_format", "parent_id", "root_id")
_NOT_PRESUMED = (*_CONSTANT, "id", "lease_token", "status", "due_at")  # Renewals move the last.
_PRESUMED = tuple(name for name in reader_for(Run, _LARGE).names if name not in _NOT_PRESUMED)
_AS_PRESUMED = " AND ".join(f'"{name}" IS NOT DISTINCT FROM %s' for name in _PRESUMED)


def lock_presumed_run(run: Run, fence: Fence) -> Run:
    """`lock_run`, presuming that the row is as `run` and that nobody has its lock. It is a copy."""
    presume(
        f"(SELECT {limits()} FROM workflows_run WHERE {FENCED} AND {_AS_PRESUMED} "
        "FOR NO KEY UPDATE SKIP LOCKED) IS NOT NULL",
        [*fence, *values_of(run, _PRESUMED)],
    )
    return copy(run, without=_LARGE)


def _executor_limits() -> str:
    """A further condition, for a statement that locks a run and is a transaction by itself."""
    if not IS_POSTGRESQL or connections[DEFAULT_DB_ALIAS].in_atomic_block:
        return ""
    return f"AND {limits(EXECUTOR_WAIT_SECONDS)} IS NOT NULL"


def _run(rows: list[Any]) -> Run | None:
    if not rows:
        return None
    found: Run = reader_for(Run, _LARGE).build(rows[0])
    workflow = (found.workflow_id, rows[0][-1], found.is_outside)
    found._state.fields_cache["workflow"] = reader_for(Workflow, ()).build(workflow)
    return found


def claim(
    pk: int, token: str, now: datetime, until: datetime, versions: list[str]
) -> tuple[Run | None, list[StoredEvent]]:
    """Lease a pending run if it is on one of `versions`, each written as "name/version".

    Returns the run as it then is, and its journal, which is empty unless the lease was won. If
    the run stays locked, there is neither.
    """
    # The lock waits for a transaction that now holds the run, and reads what that one commits.
    # SQLite's UPDATE waits by itself, and its RETURNING would lose the columns' types.
    lock = f"{_executor_limits()} FOR NO KEY UPDATE" if IS_POSTGRESQL else ""
    returning = f"RETURNING {_run_columns()}" if IS_POSTGRESQL else ""
    leased = Read(
        "UPDATE workflows_run SET status = 'running', lease_token = %s, updated_at = %s, "
        "due_at = %s, needs_replay = FALSE WHERE id = %s "
        f"AND (SELECT status FROM workflows_run WHERE id = %s {lock}) = 'pending' "
        f"AND {_WORKFLOW_NAME} || '/' || version IN ({', '.join(['%s'] * len(versions))}) "
        f"AND {NOT_REPLACED} {returning}",
        [token, now, until, pk, pk, *versions],
        _run,
    )
    events = journal(Fence(pk, token, even_if_cancelled=True))
    run = _unlocked_run(pk)
    try:
        with raising_busy():
            if IS_POSTGRESQL:
                commit_then_load(leased, events)
            else:
                load(leased, run, events)  # A journal may be ahead of its run's row, never behind.
    except Busy:
        return None, []
    return leased.get() or run.get(), events.get()


_EVENT = "seq, type, position, step_path, data, workspace_root, at, seal"
_APPEND = f"INSERT INTO workflows_event (run_id, {_EVENT}) SELECT {{}}{', %s' * 8}"
_APPEND_TO_LOCKED = _APPEND.format("%s")
_MOVE_HEAD = (
    "UPDATE workflows_run SET event_count = %s, journal_head = %s, crashes = 0 "
    f"WHERE {FENCED} AND event_count = %s AND journal_head = %s AND workspace_root = %s "
    "{} RETURNING id"
)
_APPEND_FENCED = f"WITH run AS ({_MOVE_HEAD}) {_APPEND.format('id')} FROM run RETURNING seq"


def append(run_pk: int, event: StoredEvent) -> None:
    execute(_APPEND_TO_LOCKED, [run_pk, *event])


def append_fenced(fence: Fence, event: StoredEvent, before: Chain, head: str) -> bool:
    """Append one event as a lease's holder, which is progress. False if it is fenced off, or the
    journal no longer ends at `before`.

    This is most of what a long run writes. On PostgreSQL it is a single statement.
    """
    moving = [event[0], head, *fence, before.length, before.head, before.root]
    with raising_busy():
        if IS_POSTGRESQL:
            return bool(query(_APPEND_FENCED.format(_executor_limits()), [*moving, *event]))
        with transaction():
            if moved := bool(query(_MOVE_HEAD.format(""), moving)):
                append(fence.run_pk, event)
        return moved


def journal(which: int | Fence) -> Read[list[StoredEvent]]:
    """From the run's checkpoint on. Without one, that is all of it."""
    where, keys = where_run(which)
    return Read(
        f"SELECT {_EVENT} FROM workflows_event "
        f"WHERE run_id = (SELECT id FROM workflows_run WHERE {where}) "
        "AND seq >= (SELECT checkpoint_seq FROM workflows_run WHERE id = %s) ORDER BY seq",
        [*keys, keys[0]],
        list,
    )


def spare_run_pk(workflow_pk: int, run_id: str) -> Read[int | None]:
    """A primary key for a new run. None if the run ID is taken, or no key can be had in advance."""
    sequence = "'workflows_run_id_seq'::regclass"
    statement = (
        f"SELECT nextval({sequence}) WHERE has_sequence_privilege({sequence}, 'USAGE') "
        "AND NOT EXISTS (SELECT FROM workflows_run WHERE workflow_id = %s AND run_id = %s)"
    )
    read = Read(statement, [workflow_pk, run_id], lambda found: found[0][0] if found else None)
    if not IS_POSTGRESQL:
        read.rows = []
    return read


def workflow_named(name: str) -> Workflow | None:
    return first(reading(Workflow, "name = %s", [name]).get())


def suspension(suspension_id: str) -> Read[Suspension]:
    """With what it takes to check an answer to it, and to end it."""
    return reading(Suspension, "id = %s", [suspension_id], without=_TO_END).then(itemgetter(0))


def supersede(suspension_id: str) -> None:
    execute("UPDATE workflows_suspension SET superseded = TRUE WHERE id = %s", [suspension_id])
