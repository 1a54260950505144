"""Django's default connection for workflow code in a worker, on PostgreSQL.

The ORM leaves no state on a session, so it holds a pooled connection only while a cursor or a
transaction is open. Code that could leave some keeps the connection, which is then closed.
"""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakSet

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.postgresql.base import DatabaseWrapper

from workflows.store import postgresql

from .step_pool import Borrower, Loan, StepPool

_GO_BETWEENS = ("django.utils.connection", "django.utils.asyncio", __name__)
_LEAVE_NO_STATE = ("django.db.", "workflows.connections.", "workflows.store.postgresql")
# What an ORM expression or an `execute_wrapper` can do to a session all the same.
_CHANGES_SESSION = re.compile(r"^\s*SET\b|set_config|advisory_lock", re.IGNORECASE)


def limit_connections(current_borrower: Callable[[], Borrower]) -> None:
    """Pool the default connections that Django makes from now on, here and in forked processes."""
    if connections.settings[DEFAULT_DB_ALIAS]["ENGINE"] != "django.db.backends.postgresql":
        return
    pool, create = StepPool(settings.COUNTERSIGN_STEP_CONNECTIONS), connections.create_connection

    def create_connection(alias: str) -> Any:
        return _Pooled(pool, current_borrower) if alias == DEFAULT_DB_ALIAS else create(alias)

    connections.create_connection = create_connection  # type: ignore[method-assign]


def _caller_is_outsider() -> bool:
    frame: Any = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    return not frame.f_globals.get("__name__", "").startswith(_LEAVE_NO_STATE)


class _Pooled(DatabaseWrapper):
    def __init__(self, pool: StepPool, current_borrower: Callable[[], Borrower]) -> None:
        self._step_pool, self._current_borrower = pool, current_borrower
        self._loan: Loan | None = None
        self._cursors: WeakSet[Any] = WeakSet()
        self._holds = 0
        self._is_connecting = False
        self._seems_connected = False  # As an ordinary one would be by now.
        super().__init__(connections.settings[DEFAULT_DB_ALIAS], DEFAULT_DB_ALIAS)
        self.execute_wrappers.append(self._watch)

    @property
    def connection(self) -> Any:
        if (
            self._seems_connected
            and not (self._holds or self._is_connecting)
            and _caller_is_outsider()
        ):
            self.ensure_connection()
        return self._connection

    @connection.setter
    def connection(self, connection: Any) -> None:
        self._connection = connection

    def cursor(self) -> Any:
        if _caller_is_outsider():
            self.ensure_connection()
        return super().cursor()

    def chunked_cursor(self) -> Any:
        if _caller_is_outsider():
            self.ensure_connection()
        return super().chunked_cursor()

    def ensure_connection(self) -> None:
        if self._is_connecting and self._connection:
            return  # What `connection_created` receivers do, every connection has.
        if (loan := self._loan) and not self.in_atomic_block:
            self._step_pool.note_use(loan)
            is_over = loan.is_revoked or loan.borrower.has_ended()
            # A thread of a lasting pool goes on to work for other steps.
            has_moved_on = is_over and loan.borrower != self._current_borrower()
            if has_moved_on or (loan.may_reconnect and self.autocommit):
                self.close()
        with self._holding():
            super().ensure_connection()
        if self._loan and _caller_is_outsider():
            self._loan.is_kept = True

    def connect(self) -> None:
        self._end_loan(reusable=False)
        loan = self._loan = Loan(self, self._current_borrower())
        self._step_pool.borrow(loan)
        if loan.seat.connection:
            self._connection, self.autocommit = loan.seat.connection, True
            self.closed_in_transaction = self.needs_rollback = self.errors_occurred = False
        else:
            self._open()
        self._seems_connected, loan.is_kept = True, _caller_is_outsider()

    def _open(self) -> None:
        self._is_connecting = True
        try:
            super().connect()
        except BaseException:
            self._end_loan(reusable=False)
            self._connection = None
            raise
        finally:
            self._is_connecting = False

    def get_new_connection(self, conn_params: Any) -> Any:
        assert self._loan
        self._loan.seat.fill(super().get_new_connection(conn_params))
        return self._loan.seat.connection

    def get_autocommit(self) -> bool:
        return self._connection is None or self.autocommit

    def set_autocommit(self, *arguments: Any, **options: Any) -> None:
        with self._holding():
            super().set_autocommit(*arguments, **options)
        self._release_if_free()

    def run_and_clear_commit_hooks(self) -> None:
        self._holds -= 1  # A hook may wait for long, and needs no connection for that.
        try:
            self._release_if_free()
            super().run_and_clear_commit_hooks()
        finally:
            self._holds += 1

    def _cursor(self, name: str | None = None) -> Any:
        with self._holding():
            cursor = super()._cursor(name)  # type: ignore[misc]
            self._cursors.add(cursor.cursor)
        cursor.close = partial(self._close_cursor, cursor.cursor)
        return cursor

    def _close_cursor(self, cursor: Any) -> None:
        try:
            cursor.close()
        finally:
            self._cursors.discard(cursor)
            self._release_if_free()

    def _watch(self, execute: Callable[..., Any], sql: Any, *arguments: Any) -> Any:
        if self._loan and not self._is_connecting:
            self._step_pool.note_use(self._loan)
            self._loan.is_kept |= bool(_CHANGES_SESSION.search(str(sql)))
        return execute(sql, *arguments)

    @contextmanager
    def _holding(self) -> Iterator[None]:
        """Around Django's own work, during which an abandoned iterator may close its cursor."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    def _is_free(self) -> bool:
        loan = self._loan
        if not loan or loan.is_kept or loan.thread is not threading.current_thread():
            return False
        in_use = self._holds or self._is_connecting or self._cursors or self.in_atomic_block
        return self.autocommit and not in_use

    def _release_if_free(self) -> None:
        if self._is_free():
            self._end_loan(reusable=postgresql.is_idle(self._connection))
            self._connection = None

    def _close(self) -> None:
        self._connection.close()
        self._end_loan(reusable=False)

    def close(self) -> None:
        super().close()
        self._seems_connected = False

    def _end_loan(self, *, reusable: bool) -> None:
        loan, self._loan = self._loan, None
        if loan:
            self._cursors.clear()
            self._step_pool.give_back(loan, reusable=reusable)
