"""What is particular to a PostgreSQL connection: its settings, poolers, and restores beneath it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.pq import TransactionStatus

from workflows.db.pipeline import Pipeline
from workflows.db.transactions import IS_POSTGRESQL, execute

# A condition that fails once `pg_restore --clean` has replaced the tables under a connection.
# What it guards waits until that restore has been noticed, at no cost in round trips.
_REPLACED = "SELECT FROM workflows_installation WHERE split_part(stamp, ' ', 1) <> tableoid::text"
NOT_REPLACED = f"NOT EXISTS ({_REPLACED})" if IS_POSTGRESQL else "TRUE"


def set_up_session(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Tune a new connection, unless a pooler would hand its settings to others.

    Compiling the inbox's queries takes longer than running them. So does planning the prepared
    statements, which PostgreSQL would do afresh the first five times on each connection.
    """
    if connection.vendor != "postgresql":
        return
    session = connection.connection
    tuned = session.execute(
        "SELECT set_config('jit', 'off', false), "
        "set_config('plan_cache_mode', 'force_generic_plan', false) WHERE pg_backend_pid() = %s",
        [session.info.backend_pid],  # A pooler announces a number of its own making.
    )
    Pipeline.of(session).owns_session = bool(tuned.rowcount)


def owns_session() -> bool:
    """Whether what is set on this connection stays ours after the transaction."""
    connection.ensure_connection()
    return Pipeline.of(connection.connection).owns_session


def in_transaction(database: BaseDatabaseWrapper) -> bool:
    status = database.connection.pgconn.transaction_status
    return status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)


def is_idle(session: psycopg.Connection[Any]) -> bool:
    """Open, and outside any statement or transaction."""
    return session.pgconn.transaction_status == TransactionStatus.IDLE


def is_running(session: psycopg.Connection[Any]) -> bool:
    return session.pgconn.transaction_status == TransactionStatus.ACTIVE


def cancel_statement(session: psycopg.Connection[Any]) -> None:
    """From any thread. The server would not notice a closed socket before the statement ended."""
    if is_running(session):
        with suppress(psycopg.Error):
            session.cancel_safe(timeout=2)


@contextmanager
def plain_index_scans() -> Iterator[None]:
    """For reading indexes that rows only pass through.

    A plain scan marks the entries of old row versions as dead, and later scans skip them. A bitmap
    scan visits every one of them each time, until the table is vacuumed. Without statistics, the
    planner might even read the whole table.
    """
    if not (IS_POSTGRESQL and owns_session()):
        yield
        return
    choose = (
        "SELECT set_config('enable_bitmapscan', %s, false), set_config('enable_seqscan', %s, false)"
    )
    execute(choose, ("off", "off"))
    try:
        yield
    finally:
        execute(choose, (None, None))  # Back to the defaults.
