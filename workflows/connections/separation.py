"""Keeps workflow code off the engine's database connections.

The engine borrows one from the pool for each piece of its work. Outside a worker, it uses the
connection of the thread that called it. While workflow code runs, Django's default connection is
another, opened on first use and closed afterwards. So no transaction, setting or hook of that code
can reach the engine's writes, or the next step.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.backends.signals import connection_created

from workflows.store import postgresql

from .engine_pool import pool


class Connections:
    """For one executor. Any thread that works for it may call these."""

    def __init__(self) -> None:
        self._thread, self._storage = threading.get_ident(), _storage()
        self._callers: Any = None if pool.is_open else connections[DEFAULT_DB_ALIAS]
        # A caller that executes a run inside its own transaction, as a test does, has rows that
        # no other connection can see. Workflow code and every thread then share that transaction.
        self._callers_depth = len(self._callers.atomic_blocks) if self._callers else 0
        self._shared = threading.RLock()

    def for_engine(self) -> AbstractContextManager[None]:
        """Do not wait for anything but the database inside this."""
        if self._callers_depth:
            return self._sharing(self._shared)
        storage = self._here()
        current = getattr(storage, DEFAULT_DB_ALIAS, None)
        if self._callers and self._thread == threading.get_ident():
            if current is self._callers:
                return nullcontext()
            _reset_if_changed(self._callers)
            return _Using(storage, self._callers)
        return nullcontext() if current in pool else _Borrowing(storage)

    def for_fresh_start(self) -> AbstractContextManager[None]:
        """`for_engine`, but one through a pooler is checked as a new one is, for a restore."""
        return self.for_engine() if self._callers else _Borrowing(self._here(), is_fresh=True)

    def for_workflow_code(self) -> AbstractContextManager[None]:
        return self._sharing(nullcontext()) if self._callers_depth else _Using(self._here(), None)

    def in_transaction(self) -> bool:
        """Whether workflow code has a transaction open on this thread, however it began it."""
        if self._callers_depth:
            with self._shared:
                return len(self._callers.atomic_blocks) > self._callers_depth
        if self._thread == threading.get_ident() and _in_transaction(self._callers):
            return True
        return _in_transaction(getattr(self._here(), DEFAULT_DB_ALIAS, None))

    def _here(self) -> Any:
        """Looking the storage up for each swap would add a tenth to what a run costs."""
        return self._storage if self._thread == threading.get_ident() else _storage()

    @contextmanager
    def _sharing(self, lock: AbstractContextManager[Any]) -> Iterator[None]:
        self._callers.inc_thread_sharing()
        try:
            with lock, _Using(self._here(), self._callers):
                yield
        finally:
            self._callers.dec_thread_sharing()


def discard_own() -> bool:
    """Close this thread's default connection. True if that rolled a transaction back."""
    database = _swap(_storage(), None)
    was_in_transaction = _in_transaction(database)
    _discard(database)
    return was_in_transaction


@dataclass(slots=True)
class _Using:
    """With no `database`, Django makes a connection if one is asked for."""

    storage: Any
    database: Any
    before: Any = None

    def __enter__(self) -> None:
        self.before = _swap(self.storage, self.database)

    def __exit__(self, *_: object) -> None:
        used = _swap(self.storage, self.before)
        if not self.database:
            _discard(used)


@dataclass(slots=True)
class _Borrowing:
    storage: Any
    is_fresh: bool = False
    database: Any = None
    before: Any = None

    def __enter__(self) -> None:
        while True:
            self.database = pool.take()
            self.before = _swap(self.storage, self.database)
            try:
                if not (self.database.connection and self.database.health_check_done):
                    self.database.close_if_health_check_failed()
                    self.database.ensure_connection()
                if self.is_fresh and self.database.close_at is not None:
                    connection_created.send(type(self.database), connection=self.database)
                return
            except BaseException as error:
                self.__exit__()
                # A server that refuses new connections still serves those that it has.
                if not (isinstance(error, Error) and pool.has_connection()):
                    raise
            time.sleep(0.05)

    def __exit__(self, *_: object) -> None:
        _swap(self.storage, self.before)
        pool.give_back(self.database)


def _storage() -> Any:
    """Where `connections` keeps this thread's."""
    return connections._connections._get_storage()  # type: ignore[attr-defined]


def _swap(storage: Any, database: Any) -> Any:
    before = getattr(storage, DEFAULT_DB_ALIAS, None)
    if database:
        setattr(storage, DEFAULT_DB_ALIAS, database)
    elif before:
        delattr(storage, DEFAULT_DB_ALIAS)
    return before


def _reset_if_changed(callers: Any) -> None:
    """A module that kept `connections["default"]` at import may have kept the caller's."""
    if not callers.autocommit or _in_transaction(callers):
        _discard(callers)


def _in_transaction(database: Any) -> bool:
    if not database or not database.connection:
        return False
    if database.in_atomic_block:
        return True
    if database.vendor == "postgresql":
        return postgresql.in_transaction(database)
    try:
        return bool(database.connection.in_transaction)
    except sqlite3.ProgrammingError:  # It was closed.
        return False


def _discard(database: Any) -> None:
    if database and database.connection:
        # Closing alone leaves SQLite locked for as long as one of its cursors lives.
        with suppress(Error), database.wrap_database_errors:
            database.connection.rollback()
        database.close()
