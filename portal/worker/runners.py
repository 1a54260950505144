"""What the supervisor knows of one runner: its runs, its bodies, and whether it responds."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from workflows.runtime import leases, presence
from workflows.runtime.bodies import under_way
from workflows.runtime.leases import Lease

from . import runner
from .forking import Pipe, fork

# A runner that is silent for this many ticks gets no runs, and then is replaced.
_BLOCKED_TICKS, _REPLACED_TICKS = 2, 10
# With this many abandoned bodies a runner is replaced. If none can be started, it goes on, and
# with the larger number it gets no runs.
_MANY_ABANDONED, _MOST_ABANDONED = 32, 1_000


@dataclass(slots=True)
class Given:
    lease: Lease
    workflow_pk: int


class RunnerProcess:
    def __init__(self, close_inherited: Callable[[], None]) -> None:
        self.key, self.started = presence.new_key(), time.monotonic()
        self.is_retiring = self.has_ended = self._is_cut_off = False
        self.exit_code = 0
        self.frozen_since: float | None = None
        self.silent_ticks = self._abandoned = 0
        self.bodies: list[under_way.Entry] = []
        # By token: every run that it has not finished with, and those of them that hold a slot.
        self.given: dict[str, Given] = {}
        self.in_slots: dict[str, Given] = {}
        self._board = under_way.Board()

        def main() -> None:
            close_inherited()
            self.close_pipes()
            presence.adopt(self.key)
            under_way.board = self._board
            runner.Runner(self._orders, self.reports).run()

        with ExitStack() as if_it_fails:
            self._orders = Pipe(runner.ORDER, drops_when_full=True)
            if_it_fails.callback(self._orders.close)
            self.reports = Pipe(runner.REPORT, drops_when_full=False)
            if_it_fails.callback(self.reports.close)
            self.pid = fork(main)
            if_it_fails.pop_all()
        os.close(self._orders.reader)
        os.close(self.reports.writer)

    @property
    def leases(self) -> list[Lease]:
        return [given.lease for given in self.given.values()]

    @property
    def responds(self) -> bool:
        return self.silent_ticks <= _BLOCKED_TICKS and not (self.frozen_since or self.has_ended)

    @property
    def takes_runs(self) -> bool:
        is_fit = self.responds and self._abandoned < _MOST_ABANDONED
        return is_fit and not (self.is_retiring or self._is_cut_off)

    @property
    def state(self) -> str:
        if not self.responds:
            return "frozen" if self.frozen_since else "blocked"
        return "retiring" if self.is_retiring else "working"

    @property
    def needs_replacing(self) -> bool:
        return (
            self.silent_ticks >= _REPLACED_TICKS
            or self._abandoned >= _MANY_ABANDONED
            or any(body.is_overdue for body in self.bodies)
        )

    def has_work_worth_finishing(self, *, needs_room: bool = False) -> bool:
        bodies = self._board.entries()
        hopeless = [body for body in bodies if body.is_hopeless(needs_room)]
        held_up = {body.run_pk for body in hopeless}
        if self.responds:  # Else it cannot say that such a run has given up its slot.
            held_up -= {given.lease.run_pk for given in self.in_slots.values()}
        return len(hopeless) < len(bodies) or any(
            lease.run_pk not in held_up for lease in self.leases
        )

    def give(self, run_pk: int, workflow_pk: int) -> None:
        token = leases.new_token()
        if self._orders.send(runner.EXECUTE, run_pk, token.encode()):
            self.given[token] = self.in_slots[token] = Given(Lease(run_pk, token), workflow_pk)

    def retire(self) -> None:
        """It gets no more runs, and hands each of its own back before the next step."""
        self.is_retiring = True
        self._orders.send(runner.RETIRE, 0, b"")

    def read_reports(self) -> None:
        reports = self.reports.receive(1_000)
        if not reports:
            self.kill()
        for kind, token in reports:
            if kind in (runner.ALIVE, runner.CUT_OFF):
                self.silent_ticks, self._is_cut_off = 0, kind == runner.CUT_OFF
            else:
                self.in_slots.pop(token.decode(), None)
                if kind == runner.DONE:
                    self.given.pop(token.decode(), None)

    def look(self) -> None:
        """Once a tick. Silence is counted in ticks, since the supervisor may freeze with it."""
        self.silent_ticks += 1
        self.bodies = self._board.entries()
        self._abandoned = sum(body.abandoned for body in self.bodies)
        if self.has_ended:
            return
        pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if pid:
            self.frozen_since = time.monotonic() if os.WIFSTOPPED(status) else None
            if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                self._ended(status)

    def kill(self) -> None:
        if not self.has_ended:
            os.kill(self.pid, signal.SIGKILL)
            self._ended(os.waitpid(self.pid, 0)[1])

    def _ended(self, status: int) -> None:
        self.has_ended, self.exit_code = True, os.waitstatus_to_exitcode(status)

    def close_pipes(self) -> None:
        """The supervisor's ends."""
        os.close(self._orders.writer)
        os.close(self.reports.reader)
