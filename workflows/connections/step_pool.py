"""Lends PostgreSQL connections to workflow code, within one limit for all of a worker's runners."""

import logging
import os
import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from django.db.backends.postgresql.base import DatabaseWrapper

from workflows.store import postgresql

from .places import Places

logger = logging.getLogger(__name__)

# How long a connection stays open with no use, or with a step that nothing waits for.
MOMENT_SECONDS = 1.0
_POLL_SECONDS = 0.02
_WORRYING_SECONDS = 30
_RESERVED_TURN_SECONDS = 0.25


class Borrower(Protocol):
    """The step, call or workflow function that a thread works for."""

    def is_call(self) -> bool: ...

    def is_stopped(self) -> bool: ...

    def has_ended(self) -> bool: ...

    def may_wait_for(self, other: Self) -> bool: ...


@dataclass(eq=False)
class Seat:
    """A place, and the connection that is open in it."""

    place: int
    connection: Any = None
    # Another handle on its socket, which any thread may use whatever the driver is doing.
    line: socket.socket | None = None
    taken_at: float = field(default_factory=time.monotonic)
    idle_since: float = 0

    def fill(self, connection: Any) -> None:
        self.connection = connection
        self.line = socket.socket(fileno=os.dup(connection.fileno()))

    def is_alive(self) -> bool:
        """The server writes to an idle connection only to end it."""
        assert self.line
        poll = select.poll()
        poll.register(self.line, select.POLLIN)
        return not poll.poll(0)


@dataclass(eq=False)
class Loan:
    database: DatabaseWrapper
    borrower: Borrower
    thread: threading.Thread = field(default_factory=threading.current_thread)
    granted: threading.Event = field(default_factory=threading.Event)
    seat: Seat = field(init=False)
    since: float = 0
    used_at: float = 0
    is_kept: bool = False  # It may have session state, so nobody else will get it.
    is_revoked: bool = False
    may_reconnect: bool = False  # Once it is revoked. If not, its thread has to hear of the loss.


class StepPool:
    """First come, first served.

    The last place is only for a thread whose own step holds a connection. Otherwise steps that each
    hold one and wait for a thread that needs another would wait for ever. The one before it is
    only for connectors, so that steps which hang cannot keep an approved call waiting.
    """

    def __init__(self, size: int) -> None:
        self._places = Places()
        self._ordinary, self._for_calls = range(size - 2), range(size - 2, size - 1)
        self._reserved = range(size - 1, size)
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._idle: list[Seat] = []
        self._waiting: list[Loan] = []
        self._lent: list[Loan] = []
        self._is_tended = False
        self._next_reserved_turn = 0.0

    def borrow(self, loan: Loan) -> None:
        """Wait until the loan has a seat, which may have no connection yet."""
        with self._lock:
            if not self._is_tended:
                threading.Thread(target=self._tend, name="step connections", daemon=True).start()
                self._is_tended = True
            self._waiting.append(loan)
            self._grant()
        if not loan.granted.wait(_WORRYING_SECONDS):
            logger.warning("A step is waiting for one of COUNTERSIGN_STEP_CONNECTIONS.")
            loan.granted.wait()

    def give_back(self, loan: Loan, *, reusable: bool) -> None:
        with self._lock:
            if loan not in self._lent:  # It was revoked, or belongs to the process that forked.
                return
            self._lent.remove(loan)
            seat, now = loan.seat, time.monotonic()
            if seat.place in self._reserved and now - seat.taken_at > _RESERVED_TURN_SECONDS:
                # Another process may be polling for it.
                reusable, self._next_reserved_turn = False, now + 3 * _POLL_SECONDS
            if reusable and not self._places.should_give_one_up():
                seat.idle_since = now
                self._idle.append(seat)
            else:
                self._close(seat)
            self._grant()

    def note_use(self, loan: Loan) -> None:
        with self._lock:
            loan.used_at = time.monotonic()

    def _grant(self) -> None:
        while self._waiting and (seat := self._find(self._ordinary)):
            self._lend(self._waiting[0], seat)
        call = next((loan for loan in self._waiting if loan.borrower.is_call()), None)
        if call and (seat := self._find(self._for_calls)):
            self._lend(call, seat)
        is_lent = any(loan.seat.place in self._reserved for loan in self._lent)
        if is_lent or time.monotonic() < self._next_reserved_turn:
            return
        for loan in self._waiting:
            if any(other.borrower.may_wait_for(loan.borrower) for other in self._lent):
                if seat := self._find(self._reserved):
                    self._lend(loan, seat)
                return

    def _find(self, places: range) -> Seat | None:
        for seat in [seat for seat in reversed(self._idle) if seat.place in places]:
            self._idle.remove(seat)
            if seat.is_alive():
                return seat
            self._close(seat)
        if places is self._ordinary and self._places.another_needs_more():
            return None
        place = self._places.take(places)
        return None if place is None else Seat(place)

    def _lend(self, loan: Loan, seat: Seat) -> None:
        self._waiting.remove(loan)
        self._lent.append(loan)
        loan.seat, loan.since = seat, time.monotonic()
        loan.used_at = loan.since
        loan.granted.set()

    def _close(self, seat: Seat) -> None:
        if seat.line:
            seat.connection.close()
            seat.line.close()
        self._places.free(seat.place)

    def _tend(self) -> None:
        """Runs while there is any loan or connection. No other process can wake a waiter."""
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                long_ago = time.monotonic() - MOMENT_SECONDS
                for seat in self._idle.copy():
                    if seat.idle_since < long_ago or self._places.should_give_one_up():
                        self._idle.remove(seat)
                        self._close(seat)
                for loan in [loan for loan in self._lent if _is_left_over(loan, long_ago)]:
                    self._lent.remove(loan)
                    loan.is_revoked = True
                    is_idle = postgresql.is_idle(loan.seat.connection)
                    loan.may_reconnect = is_idle and not loan.borrower.is_stopped()
                    threading.Thread(target=self._revoke, args=[loan.seat], daemon=True).start()
                self._grant()
                if self._waiting:
                    self._places.ask_for_more()
                elif not (self._idle or self._lent):
                    self._is_tended = False
                    return

    def _revoke(self, seat: Seat) -> None:
        """Its thread may still be inside the driver, so only the socket is closed."""
        assert seat.line
        postgresql.cancel_statement(seat.connection)
        with suppress(OSError), seat.line:
            seat.line.shutdown(socket.SHUT_RDWR)
        with self._lock:
            self._places.free(seat.place)


def _is_left_over(loan: Loan, long_ago: float) -> bool:
    if not loan.seat.line:
        return False  # It is still connecting.
    if not loan.thread.is_alive():
        return True
    if loan.borrower.is_stopped():
        return loan.since < long_ago
    # A thread that outlives its step may finish what it is doing.
    at_work = loan.database.in_atomic_block or postgresql.is_running(loan.seat.connection)
    if at_work:
        loan.used_at = time.monotonic()
    return loan.borrower.has_ended() and loan.used_at < long_ago
