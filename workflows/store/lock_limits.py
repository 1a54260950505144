"""How long a lock may be waited for, and how long a frozen process may keep one."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, OperationalError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from workflows.db.transactions import IS_POSTGRESQL, query

logger = logging.getLogger(__name__)

# PostgreSQL may wait this long twice: for its turn among those who wait, and for the holder.
REQUEST_WAIT_SECONDS = 2.5
EXECUTOR_WAIT_SECONDS = 1.0
_LEAST_SILENCE_SECONDS = 2

_longest_wait = ContextVar("longest_wait", default=0.0)  # 0 is no limit.

# A shared lock excludes nobody. It shows in pg_locks which transactions are this installation's
# short ones, whichever session a pooler gave them.
_MARK = 0x636F756E
_TABLE = "'workflows_run'::regclass::oid"
_END_FROZEN = f"""
SELECT pg_terminate_backend(a.pid) FROM pg_stat_activity a
 WHERE datname = current_database() AND usename = current_user AND xact_start IS NOT NULL
   AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => %s)
   AND a.pid IN (SELECT pid FROM pg_locks
                  WHERE locktype = 'advisory' AND classid = {_MARK} AND objid = {_TABLE})
"""


class Busy(OperationalError):
    """Another transaction has the lock, and the caller would not wait any longer."""


def is_busy(error: BaseException | None) -> bool:
    """Whether a wait for a lock ran out. The connection is then as good as before."""
    cause = error and error.__cause__
    return (
        isinstance(error, Busy)
        or getattr(cause, "sqlstate", None) == "55P03"
        or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
    )


class raising_busy:
    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OperationalError) and is_busy(error) and not isinstance(error, Busy):
            raise Busy("Another process is holding the run's lock.") from error


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """Limit this thread's waits for a run's lock or in a `short_transaction`; on SQLite, all."""
    database, before = connections[DEFAULT_DB_ALIAS], _longest_wait.set(seconds)
    try:
        limit_sqlite_waits(database)
        yield
    finally:
        _longest_wait.reset(before)
        limit_sqlite_waits(database)


def limit_sqlite_waits(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor == "sqlite" and connection.connection:
        # Twice, like PostgreSQL: writers poll for the one lock, and may miss several turns.
        seconds = 2 * _longest_wait.get() or connection.settings_dict["OPTIONS"].get("timeout", 5)
        connection.connection.execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")


def _longest_silence() -> float:
    """Renewals pass over a locked run, so its lock must go well before its lease would."""
    return float(max(settings.COUNTERSIGN_LEASE_SECONDS / 2, _LEAST_SILENCE_SECONDS))


def wait_limit(seconds: float | None = None) -> str:
    """An SQL expression that limits the transaction's later waits, by default to the thread's."""
    milliseconds = int(1000 * (_longest_wait.get() if seconds is None else seconds))
    return f"set_config('lock_timeout', '{milliseconds}', true)"


def limits(wait_seconds: float | None = None) -> str:
    """`wait_limit`, which also has the transaction ended if its process freezes."""
    silence = int(1000 * _longest_silence())
    return (
        f"{wait_limit(wait_seconds)} "
        f"|| set_config('idle_in_transaction_session_timeout', '{silence}', true) "
        f"|| pg_advisory_xact_lock_shared({_MARK}, {_TABLE}::int)::text"
    )


@contextmanager
def short_transaction() -> Iterator[None]:
    """`atomic()` under the same limits as a run's lock, for other rows that many processes need.

    Inside another transaction, the limits are that one's.
    """
    is_outermost = not connections[DEFAULT_DB_ALIAS].in_atomic_block
    with transaction.atomic():
        if IS_POSTGRESQL and is_outermost:
            query(f"SELECT {limits()}", ())
        yield


def end_frozen_transactions() -> None:
    """Disconnect those under `limits` whose process has stopped sending or reading.

    PostgreSQL's own timeout runs only between statements: not midway through a pipeline, nor while
    a result is being sent.
    """
    if IS_POSTGRESQL and (ended := query(_END_FROZEN, [_longest_silence()])):
        logger.warning("Ended %s transaction(s) of a process that seems frozen.", len(ended))
