"""Running our own SQL on Django's connection, in Django's transactions, with Django's errors.

On PostgreSQL, the writes inside `transaction()` wait in a queue, and travel with the next read,
ORM query or the commit. So a write's error may be raised by one of those.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.transaction import atomic

from .pipeline import Pipeline, Statement

_LONGEST_QUEUE = 500


class _Session(threading.local):
    # Both are set only inside `transaction()`, on PostgreSQL.
    database: Any = None
    queue: list[Statement] | None = None


_session = _Session()


@cache
def is_postgresql() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


@contextmanager
def transaction() -> Iterator[None]:
    """`atomic()`, in fewer round trips."""
    if not is_postgresql():
        with atomic():
            yield
        return
    database = connections[DEFAULT_DB_ALIAS]
    commits = not database.in_atomic_block
    with atomic(), database.execute_wrapper(_flush_first):
        outer = _session.database, _session.queue
        queue = _session.queue = []
        _session.database = database
        try:
            yield
            if commits and not database.needs_rollback:
                queue.append(("COMMIT", ()))
            flush()
        finally:
            _session.database, _session.queue = outer


def query(statement: str, values: Sequence[object]) -> list[Any]:
    if not is_postgresql():
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(statement, values)  # type: ignore[arg-type]
            return cursor.fetchall()
    return _send([*_dequeue(), (statement, values)])


def execute(statement: str, values: Sequence[object]) -> None:
    queue = _session.queue
    if queue is None or len(queue) >= _LONGEST_QUEUE:
        query(statement, values)
    else:
        queue.append((statement, values))


def flush() -> None:
    if _session.queue:
        _send(_dequeue())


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


def _send(statements: list[Statement]) -> list[Any]:
    database = _session.database
    if database is None:
        database = connections[DEFAULT_DB_ALIAS]
        database.close_if_health_check_failed()
        database.ensure_connection()
    database.validate_no_broken_transaction()
    with database.wrap_database_errors:
        return Pipeline.of(database.connection).run(statements)
