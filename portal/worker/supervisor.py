"""The process that gives runs to the runners, renews their leases and replaces them.

It runs no workflow code, so no step can keep it waiting. It has one thread, so it can fork at any
time, and one lasting connection, so a database that refuses new ones does not stop it.
"""

import logging
import os
import select
import time
from collections import Counter
from itertools import chain

from django.conf import settings
from django.db import connection

from workflows import limits
from workflows.runtime import leases, shutdown

from .backlog import Backlog, Pending, pending_runs
from .forking import Pipe
from .heartbeat import Heartbeat
from .runner import tick_seconds
from .runners import RunnerProcess

logger = logging.getLogger(__name__)

RUNNERS = 2
MOST_RETIRING = 2


class Supervisor:
    def __init__(self, slots: int, hints: Pipe) -> None:
        self._slots, self._hints, self._parent = slots, hints, os.getppid()
        self._runners: list[RunnerProcess] = []
        self._orphaned: list[leases.Lease] = []
        self._backlog = Backlog()
        self._heartbeat = Heartbeat(slots)
        self._is_sqlite = connection.vendor == "sqlite"
        self._is_cut_off = False
        if self._is_sqlite:  # It must get its turn to end a frozen runner that has the write lock.
            options = connection.settings_dict["OPTIONS"] | {"timeout": 2}
            connection.settings_dict = connection.settings_dict | {"OPTIONS": options}

    def run(self) -> None:
        """Until the worker is told to stop, and the steps under way have finished."""
        next_tick = 0.0
        while os.getppid() == self._parent and (self._runners or not shutdown.requested()):
            if time.monotonic() >= next_tick:
                self._tick()
                next_tick = time.monotonic() + tick_seconds()
            if shutdown.requested():
                self._drop_finished(self._runners)
            else:
                self._fill_slots()
            self._read(min(max(next_tick - time.monotonic(), 0), 0.2))
        self._heartbeat.leave()

    def _read(self, seconds: float) -> None:
        pipes = {runner.reports.reader: runner for runner in self._runners if not runner.has_ended}
        poll = select.poll()
        poll.register(self._hints.reader, select.POLLIN)
        if not self._backlog:  # No run waits for a slot, so reports are not worth waking for.
            poll.poll(1000 * seconds)
            seconds = 0
        for reader in pipes:
            poll.register(reader, select.POLLIN)
        for reader, _ in poll.poll(1000 * seconds):
            if reader in pipes:
                pipes[reader].read_reports()
            else:
                for hint in self._hints.receive(1_000):
                    self._backlog.add(Pending(*hint))

    def _in_slots(self) -> list[int]:
        """The workflow of each slot that is taken. A frozen runner's runs go to others."""
        awake = (runner.in_slots.values() for runner in self._runners if not runner.frozen_since)
        return [given.workflow_pk for given in chain.from_iterable(awake)]

    def _fill_slots(self) -> None:
        if not (self._backlog and (ready := [r for r in self._runners if r.takes_runs])):
            return
        held = Counter(self._in_slots())
        while run := self._backlog.take(held, self._slots - held.total()):
            if runner := self._runner_for(run, ready):
                runner.give(run.run_pk, run.workflow_pk)
                held[run.workflow_pk] += 1

    def _runner_for(self, run: Pending, ready: list[RunnerProcess]) -> RunnerProcess | None:
        """A run's last chance is in a process of its own, so that only its own crash stalls it."""
        if run.crashes >= limits.CRASHES - 1:
            retiring = [runner.started for runner in self._runners if runner.is_retiring]
            if len(retiring) < MOST_RETIRING:
                if alone := self._start():
                    alone.is_retiring = True
                return alone
            if time.monotonic() - max(retiring) < settings.COUNTERSIGN_LEASE_SECONDS:
                return None  # One of those may soon end, and the next tick finds this run again.
        return min(ready, key=lambda runner: len(runner.in_slots))

    def _tick(self) -> None:
        for runner in self._runners:
            runner.look()
        retiring = [runner for runner in self._runners if runner.is_retiring]
        due = [r for r in self._runners if r.needs_replacing and not r.is_retiring]
        self._drop_finished(retiring, needs_room=bool(due) and len(retiring) >= MOST_RETIRING)
        self._replace_runners()
        try:
            self._use_database()
        except Exception as error:
            if not self._is_cut_off:
                logger.warning("The worker cannot use the database, and keeps trying: %s", error)
            self._is_cut_off = True
            if self._is_sqlite:
                self._end_frozen_runners()
            elif connection.connection and not connection.is_usable():
                connection.close()
        else:
            self._is_cut_off = False

    def _use_database(self) -> None:
        leases.renew([lease for r in self._runners if not r.frozen_since for lease in r.leases])
        responding = [runner for runner in self._runners if runner.responds]
        taken = {given.lease.run_pk for r in responding for given in r.in_slots.values()}
        self._backlog.replace([run for run in pending_runs() if run.run_pk not in taken])
        if not shutdown.requested():
            self._fill_slots()
        self._heartbeat.report(self._runners, len(self._in_slots()), len(self._backlog))
        leases.give_up(self._orphaned)  # Only now that the report no longer lists their runner.
        self._orphaned = []

    def _replace_runners(self) -> None:
        for runner in [runner for runner in self._runners if runner.has_ended]:
            message = "Runner %s died with status %s. Its runs will be recovered."
            logger.error(message, runner.pid, runner.exit_code)
            self._drop(runner)
        if shutdown.requested():
            return
        for runner in self._runners:
            has_room = sum(other.is_retiring for other in self._runners) < MOST_RETIRING
            if runner.needs_replacing and has_room and not runner.is_retiring:
                logger.warning("Runner %s has code that it cannot stop, and retires.", runner.pid)
                runner.retire()
        for _ in range(RUNNERS - sum(not runner.is_retiring for runner in self._runners)):
            self._start()

    def _start(self) -> RunnerProcess | None:
        """If the system has no room for one, the next tick tries again."""

        def close_inherited() -> None:
            for other in self._runners:
                other.close_pipes()

        try:
            self._runners.append(RunnerProcess(close_inherited))
        except OSError as error:
            logger.error("A runner could not be started: %s", error)
            return None
        return self._runners[-1]

    def _drop_finished(self, runners: list[RunnerProcess], needs_room: bool = False) -> None:
        for runner in runners.copy():
            if not runner.has_work_worth_finishing(needs_room=needs_room):
                self._drop(runner)

    def _drop(self, runner: RunnerProcess) -> None:
        runner.kill()
        runner.close_pipes()
        self._runners.remove(runner)
        self._orphaned += runner.leases

    def _end_frozen_runners(self) -> None:
        """Nothing else takes SQLite's write lock from a process."""
        long_ago = time.monotonic() - settings.COUNTERSIGN_LEASE_SECONDS / 2
        for runner in self._runners:
            if runner.frozen_since and runner.frozen_since < long_ago:
                runner.kill()
