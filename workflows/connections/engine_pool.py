"""The few connections that all of a process's executors share for the engine's own work."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.utils import load_backend

# SQLite has one writer, and threads that wait here take turns more fairly than at its lock.
_SIZE = 1 if connections[DEFAULT_DB_ALIAS].vendor == "sqlite" else 2
# A connection that was idle for longer is tested before use, since the server may have restarted.
_TRUSTED_SECONDS = 1


class Pool:
    """First come, first served. It keeps connections open only after `open`, or while `kept`."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self.is_open = False
        self._keepers = 0
        self._lock = threading.Lock()
        self._members: list[Any] = []
        self._idle: list[Any] = []
        self._waiting: deque[SimpleQueue[Any]] = deque()

    def open(self) -> None:
        """From now on, every executor uses the pool."""
        self.is_open = True

    @contextmanager
    def kept(self) -> Iterator[None]:
        """For threads that will borrow often, outside a worker too."""
        with self._lock:
            self._keepers += 1
        try:
            yield
        finally:
            with self._lock:
                self._keepers -= 1
                for database in () if self.is_open or self._keepers else self._idle:
                    _close(database)

    def __contains__(self, database: object) -> bool:
        return database in self._members

    def has_connection(self) -> bool:
        return any(database.connection for database in self._members)

    def take(self) -> Any:
        with self._lock:
            if self._idle:
                database = self._idle.pop()
                if time.monotonic() - database.idle_since > _TRUSTED_SECONDS:
                    database.health_check_done = False
                return database
            if len(self._members) < _SIZE:
                self._members.append(_new())
                return self._members[-1]
            turn: SimpleQueue[Any] = SimpleQueue()
            self._waiting.append(turn)
        return turn.get()

    def give_back(self, database: Any) -> None:
        if database.errors_occurred:
            database.errors_occurred = False
            if database.connection and not database.is_usable():
                _close(database)
        with self._lock:
            if not (self.is_open or self._keepers):
                _close(database)
            if self._waiting:
                self._waiting.popleft().put(database)
            else:
                database.idle_since = time.monotonic()
                self._idle.insert(len(self._idle) if database.connection else 0, database)


def _new() -> Any:
    options = connections.settings[DEFAULT_DB_ALIAS]
    database = load_backend(options["ENGINE"]).DatabaseWrapper(options, DEFAULT_DB_ALIAS)
    database.inc_thread_sharing()
    return database


def _close(database: Any) -> None:
    with suppress(Error):
        database.close()


pool = Pool()
