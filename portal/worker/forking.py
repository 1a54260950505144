"""Starting a worker's processes, and the pipes between them."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from struct import Struct
from typing import Any

from celery.platforms import set_pdeathsig  # type: ignore[attr-defined]
from django.db import DEFAULT_DB_ALIAS, connections

logger = logging.getLogger(__name__)

_inherited: list[object] = []


def fork(main: Callable[[], object]) -> int:
    """Run `main` in a child, which does not outlive the calling thread. Returns its ID."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "sqlite":
        database.close()  # A child would take SQLite's record of our file locks for its own.
    flush_output()
    if pid := os.fork():
        return pid
    status = 1
    try:
        set_pdeathsig("SIGKILL")
        # A signal to the whole group is for the main process, which lets the steps finish. Unlike
        # SIG_IGN, a handler is not inherited by a program that a step starts.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)
        if database.connection:  # Closing it properly would end the parent's session.
            _inherited.append(database)
            os.close(database.connection.fileno())
        del connections[DEFAULT_DB_ALIAS]
        main()
        status = 0
    except BaseException:
        logger.exception("A process of the worker failed.")
    finally:
        flush_output()
        os._exit(status)


def let_forks_be_terminated() -> None:
    """`multiprocessing` ends its processes with SIGTERM, which is held until each can take it."""
    hold = partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM])
    release = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))
    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # Its reader may have gone, or a step may have replaced it.
            stream.flush()


class Pipe:
    """Records of one size, each written whole, so that many threads can write and read them."""

    def __init__(self, record: str, *, drops_when_full: bool) -> None:
        self._record = Struct(record)
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.writer, not drops_when_full)

    def send(self, *fields: object) -> bool:
        try:
            os.write(self.writer, self._record.pack(*fields))
        except (BlockingIOError, BrokenPipeError):
            return False
        return True

    def receive(self, most: int) -> list[Any]:
        """Waits for at least one. Empty once every writer has gone."""
        return list(self._record.iter_unpack(os.read(self.reader, most * self._record.size)))

    def close(self) -> None:
        os.close(self.reader)
        os.close(self.writer)
