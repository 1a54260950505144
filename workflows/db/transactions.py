"""Running our own SQL on Django's connection, in Django's transactions, with Django's errors.

On PostgreSQL, the writes inside `transaction()` wait in a queue, and travel with the next read,
ORM query or the commit. So a write's error may be raised by one of those.

While Django logs queries or an `execute_wrapper` is installed, statements are sent one by one
through Django's cursor, as they always are on SQLite.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, Error, OperationalError, connections
from django.db.transaction import atomic
from psycopg.pq import TransactionStatus

from .outermost import Outermost
from .pipeline import Pipeline, Statement

T = TypeVar("T")
U = TypeVar("U")

IS_POSTGRESQL = connections[DEFAULT_DB_ALIAS].vendor == "postgresql"

_LONGEST_QUEUE = 500
_BEGIN: Statement = ("BEGIN", ())
_COMMIT: Statement = ("COMMIT", ())
_SAVEPOINT: Statement = ("SAVEPOINT countersign", ())
_OPEN = (TransactionStatus.INTRANS, TransactionStatus.INERROR)


class _Session(threading.local):
    # Both are set only inside `transaction()`, on PostgreSQL.
    database: Any = None
    queue: list[Statement] | None = None


_session = _Session()


@contextmanager
def transaction() -> Iterator[bool]:
    """`atomic()`, in fewer round trips. Yields whether it is the outermost, which commits."""
    database = connections[DEFAULT_DB_ALIAS]
    commits = not database.in_atomic_block
    if not IS_POSTGRESQL:
        with atomic():
            yield commits
            database.validate_no_broken_transaction()  # Django would roll back without a word.
        return
    begins = _can_begin(database)
    with Outermost(database) if begins else atomic():
        outer = _session.database, _session.queue
        _session.queue = [_BEGIN] if begins else []
        _session.database = database
        # Outermost, so that other wrappers see statements in the order that they are sent.
        database.execute_wrappers.insert(0, _flush_first)
        try:
            yield commits
            database.validate_no_broken_transaction()
            if not commits:
                flush()
            elif _session.queue or _status() != TransactionStatus.IDLE:  # See `savepoint`.
                _commit()
        except Error as error:
            # The ORM has other names for some disconnections, and for what follows a caught one.
            if database.connection.closed and not isinstance(error, OperationalError):
                raise OperationalError("The database connection was lost.") from error
            raise
        finally:
            database.execute_wrappers.remove(_flush_first)
            _session.database, _session.queue = outer


def is_pipelined() -> bool:
    """Whether a `transaction()` begun here would be the outermost, and send its own BEGIN."""
    return IS_POSTGRESQL and _can_begin(connections[DEFAULT_DB_ALIAS])


def _can_begin(database: Any) -> bool:
    return database.autocommit and not (database.in_atomic_block or _is_observed(database))


def _commit() -> None:
    if _is_observed(_session.database):
        flush()
    _send([*_dequeue(), _COMMIT], 0)


def has_ended() -> bool:
    """Whether nothing of this `transaction()` is open on the server, or waiting to be sent."""
    return _session.queue == [] and _status() not in _OPEN


def _status() -> int:
    return int(_session.database.connection.pgconn.transaction_status)


@contextmanager
def savepoint(*, is_last: bool = False) -> Iterator[None]:
    """A nested `atomic()` inside `transaction()`, which costs no round trips of its own.

    If it `is_last` in the outermost transaction, the commit travels with its writes.
    """
    if _session.queue is None:
        with atomic():
            yield
        return
    execute(*_SAVEPOINT)
    try:
        yield
        if is_last:
            _commit()
        else:
            execute("RELEASE countersign", ())
            flush()
    except Exception:
        queue = _session.queue
        if _SAVEPOINT in queue:  # Nothing since it has been sent.
            del queue[queue.index(_SAVEPOINT) :]
        elif not has_ended():
            # By itself, since a failed transaction would refuse to prepare anything else.
            queue[:] = [("ROLLBACK TO countersign", ())]
            _session.database.needs_rollback = False
            flush()
            execute("RELEASE countersign", ())
        raise


class Read(Generic[T]):
    """A query that runs when its result is first wanted, or earlier with others in `load`."""

    def __init__(
        self, statement: str, values: Sequence[object], shape: Callable[[list[Any]], T]
    ) -> None:
        self.statement = statement, values
        self.shape = shape
        self.rows: list[Any] | None = None

    def get(self) -> T:
        if self.rows is None:
            load(self)
        return self.shape(self.rows or [])

    def then(self, reshape: Callable[[T], U]) -> "Read[U]":
        return Read(*self.statement, lambda rows: reshape(self.shape(rows)))


def load(*reads: Read[Any]) -> None:
    """Run the reads in order, in one round trip. Each sees what was committed before it began."""
    found = _send([*_dequeue(), *(read.statement for read in reads)], len(reads))
    for read, rows in zip(reads, found, strict=True):
        read.rows = rows


def commit_then_load(write: Read[Any], read: Read[Any]) -> None:
    """`load`, but the write's locks are gone before the read's many rows are sent."""
    database = connections[DEFAULT_DB_ALIAS]
    if not IS_POSTGRESQL or database.in_atomic_block or _is_observed(database):
        load(write, read)
        return
    try:
        write.rows, _, read.rows = _send([_BEGIN, write.statement, _COMMIT, read.statement], 3)
    except Error:
        with suppress(Error):
            database.rollback()
        raise


def query(statement: str, values: Sequence[object]) -> list[Any]:
    return Read(statement, values, list).get()


def execute(statement: str, values: Sequence[object]) -> None:
    queue = _session.queue
    if queue is None or len(queue) >= _LONGEST_QUEUE:
        query(statement, values)
    else:
        queue.append((statement, values))


def flush() -> None:
    if _session.queue:
        _send(_dequeue(), 0)


def _flush_first(execute: Callable[..., Any], statement: object, *arguments: Any) -> Any:
    if str(statement).startswith("ROLLBACK TO"):
        _dequeue()  # The savepoint flushed what came before it, so all that waits is being undone.
    flush()
    return execute(statement, *arguments)


def _dequeue() -> list[Statement]:
    queue = _session.queue or []
    taken = queue.copy()
    queue.clear()
    return taken


def _is_observed(database: Any) -> bool:
    wrappers = database.execute_wrappers
    return database.queries_logged or len(wrappers) > wrappers.count(_flush_first)


def _through_cursor(database: Any, statement: str, values: Sequence[object]) -> list[Any]:
    with database.cursor() as cursor:
        cursor.execute(statement, [_adapted(database, value) for value in values])
        return [] if cursor.description is None else cursor.fetchall()


def _adapted(database: Any, value: object) -> object:
    """SQLite has no type for these, so they go in the form that the ORM stores."""
    if isinstance(value, datetime):
        return database.ops.adapt_datetimefield_value(value)
    return value.hex if isinstance(value, UUID) else value


def _send(statements: list[Statement], wanted: int) -> list[list[Any]]:
    """Run the statements in order, and return the rows of the last `wanted`."""
    database = _session.database or connections[DEFAULT_DB_ALIAS]
    if _session.queue is None:
        database.close_if_health_check_failed()
        database.ensure_connection()
    database.validate_no_broken_transaction()
    try:
        with database.wrap_database_errors:
            # Django logs a commit by itself, and only the pipeline notices one that rolls back.
            if not IS_POSTGRESQL or (statements[-1] is not _COMMIT and _is_observed(database)):
                found = [_through_cursor(database, *statement) for statement in statements]
                return found[len(found) - wanted :]
            return Pipeline.of(database.connection).run(statements, wanted)
    except Exception:
        # If the server has not failed the transaction, the writes that went with this are lost
        # without its knowing, so the rest must not commit.
        if _session.queue is not None:
            database.needs_rollback = _status() != TransactionStatus.INERROR
        raise
