"""Running the branches of one `parallel` until each has ended or waits.

With a concurrency above 1, helper threads take the branches in order. Only the thread that has the
pass's turn runs workflow or engine code, and it gives the turn up only to wait for a body.
"""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from django.db import InterfaceError, OperationalError

from workflows import limits
from workflows.connections.engine_pool import pool
from workflows.replay.chain import StoredEvent
from workflows.runtime.branch import Branch
from workflows.runtime.context import RunContext
from workflows.runtime.interrupts import Aborted, Interrupt
from workflows.store import checkpoints, journals

_LOOK_EVERY_SECONDS = 0.4
_spare_threads = threading.Semaphore(limits.BRANCH_THREADS)


class Branches:
    def __init__(
        self, context: RunContext, fork: str, names: Iterable[str], run: Callable[[str], Branch]
    ) -> None:
        self.context, self.fork, self._run = context, fork, run
        self._ready = deque(names)
        # How far the journal had been read when each branch that waits began.
        self._waiting: dict[str, int] = {}
        self._taken: set[str] = set(self._ready)
        self._running = 0
        # Workflow code did not run as replay will run it: in order, and each branch once.
        self.out_of_order = False

    def run_in_turn(self) -> None:
        while self._ready:
            self._run_next()

    def run_overlapping(self, concurrency: int, *, only_replays: bool) -> None:
        """The calling thread starts helpers, and watches for waits that end meanwhile."""
        context, run, variables = self.context, self._run, contextvars.copy_context()
        self._run = lambda name: variables.copy().run(run, name)
        if only_replays:
            return self.run_in_turn()
        if not context.turn:
            context.turn = threading.Lock()
            context.turn.acquire()
        self._changed = threading.Condition(context.turn)
        self._helpers, self._starting = 0, False
        with context.abort_on_error(uses_database=False), pool.kept():
            try:
                with context.abort_on_error(uses_database=False):
                    self._direct(concurrency)
            finally:
                self._changed.wait_for(lambda: not self._helpers)
        if context.interrupted_by:
            raise context.interrupted_by

    def _run_next(self) -> None:
        name, context = self._ready.popleft(), self.context
        self.out_of_order |= self._running > 0
        self._running += 1
        while True:
            read_to = context.journal.read_to
            branch = self._run(name)
            if not branch.stale:
                break
            context.flush()
            with context.abort_on_error():
                self._catch_up(self._news())
            self.out_of_order = context.ran_a_branch_twice = True
        self._running -= 1
        if branch.suspended:
            self._waiting[name] = read_to

    def _direct(self, concurrency: int) -> None:
        context, look_at = self.context, time.monotonic() + _LOOK_EVERY_SECONDS
        while self._helpers or (self._ready and not context.interrupted_by):
            has_room = self._helpers < concurrency and not context.interrupted_by
            if self._ready and has_room and not self._starting:
                if not self._start_helper():
                    with context.connections.for_workflow_code():
                        self._run_next()
            elif has_room and time.monotonic() >= look_at:
                self._wake()
                look_at = time.monotonic() + _LOOK_EVERY_SECONDS
            elif context.interrupted_by:
                return
            else:
                self._changed.wait(_LOOK_EVERY_SECONDS / 2)

    def _wake(self) -> None:
        """Queue the branches in which a wait has ended while their siblings' bodies ran."""
        context = self.context
        context.flush()
        if not (self._waiting or self.fork in context.journal.forks):
            return
        try:
            with context.connections.for_engine():
                news = self._news()
        except (OperationalError, InterfaceError):
            return  # The bodies under way may well outlast the outage.
        with context.abort_on_error():
            self._catch_up(news)
        for name, seq in context.journal.woken.get(self.fork, {}).items():
            if name not in self._taken or seq > self._waiting.get(name, seq):
                self._taken.add(name)
                self._waiting.pop(name, None)
                self._ready.append(name)
                self.out_of_order = context.ran_a_branch_twice = True

    def _news(self) -> list[StoredEvent]:
        return journals.after(self.context.run.pk, self.context.journal.read_to)

    def _catch_up(self, news: list[StoredEvent]) -> None:
        """A branch that runs again must find all that it has written."""
        checkpoints.catch_up(self.context.run, self.context.journal, news)
        vars(self.context).pop("admitted", None)

    def _start_helper(self) -> bool:
        if not _spare_threads.acquire(blocking=False):
            return False
        try:
            threading.Thread(target=self._help, name="branches", daemon=True).start()
        except RuntimeError:  # The system has none to spare.
            _spare_threads.release()
            return False
        self._helpers += 1
        self._starting = True
        return True

    def _help(self) -> None:
        context = self.context
        with self._changed:
            # The caller hears this when a body begins, so replay alone starts no second helper.
            self._starting = False
            self._changed.notify()
            with suppress(Interrupt), context.abort_on_error(uses_database=False):
                while self._ready and not context.interrupted_by:
                    with context.connections.for_workflow_code():
                        self._run_next()
            if self._running and self._waiting and not isinstance(context.interrupted_by, Aborted):
                with suppress(Interrupt):
                    context.flush()  # A gate does not wait for a sibling's body.
            self._helpers -= 1
            self._changed.notify()
        _spare_threads.release()
