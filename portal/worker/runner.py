"""A process that executes runs, each on a thread. All workflow code of a worker runs in these."""

import contextvars
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.conf import settings
from django.db import Error, InterfaceError, OperationalError

from workflows.connections.engine_pool import pool
from workflows.connections.separation import Connections
from workflows.runtime import shutdown
from workflows.runtime.bodies import event_loop
from workflows.runtime.executor import execute
from workflows.runtime.watchdog import Watchdog

from .forking import Pipe, flush_output, let_forks_be_terminated

logger = logging.getLogger(__name__)

# Orders are (kind, run, token), and reports (kind, token).
ORDER, REPORT = "cq32s", "c32s"
EXECUTE, RETIRE = b"x", b"r"
DONE, SLOT_FREED, ALIVE, CUT_OFF = b"d", b"f", b"a", b"c"

_MOST_IDLE_THREADS = 8


def tick_seconds() -> float:
    """How often a worker looks at its runs, its processes and the database."""
    return float(min(1, settings.COUNTERSIGN_LEASE_SECONDS / 4))


class Runner:
    def __init__(self, orders: Pipe, reports: Pipe) -> None:
        self._orders, self._reports = orders, reports
        self._lock = threading.Lock()
        self._idle = 1

    def run(self) -> None:
        let_forks_be_terminated()
        pool.open()
        _start(self._serve)
        _start(self._watch)
        while True:
            time.sleep(tick_seconds() / 2)
            state = ALIVE if pool.has_connection() else CUT_OFF
            event_loop.call_unless_blocked(partial(self._reports.send, state, b""))
            flush_output()  # What steps have printed. This process ends by being killed.

    def _serve(self) -> None:
        """Idle threads all wait on the pipe. The last one to take an order starts another."""
        while orders := self._orders.receive(1):
            kind, run_pk, token = orders[0]
            if kind == RETIRE:
                shutdown.request_of_this_process()
                continue
            try:
                with self._lock:
                    self._idle -= 1
                    if not self._idle:
                        _start(self._serve)
                        self._idle = 1
                contextvars.Context().run(execute, run_pk, token.decode())
            except (OperationalError, InterfaceError) as error:
                logger.warning("Run %s must wait for the database: %s", run_pk, error)
            except BaseException:
                logger.exception("Run %s was left for the sweep to recover.", run_pk)
            self._reports.send(DONE, token)
            with self._lock:
                if self._idle >= _MOST_IDLE_THREADS:
                    return
                self._idle += 1
        os._exit(1)  # The supervisor has gone, so nothing renews the leases.

    def _watch(self) -> None:
        watchdog = Watchdog(lambda lease: self._reports.send(SLOT_FREED, lease.token.encode()))
        while True:
            if not pool.has_connection():  # It gets no runs until it has.
                with suppress(Error), Connections().for_engine():
                    pass
            time.sleep(tick_seconds())
            try:
                watchdog.look(tick_seconds())
            except Exception as error:
                logger.warning("The runs under way were not checked: %s", error)


def _start(target: Callable[[], None]) -> None:
    threading.Thread(target=target, name="runner", daemon=True).start()
