"""Starting a worker's processes, and the pipes between them."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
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
    _flush_output()
    if pid := os.fork():
        return pid
    status = 1
    try:
        set_pdeathsig("SIGKILL")
        # A signal to the whole group is for the main process, which lets the steps finish. Unlike
        # SIG_IGN, a handler is not inherited by a program that a step starts.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        for number in (signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        if database.connection:  # Closing it properly would end the parent's session.
            _inherited.append(database)
            os.close(database.connection.fileno())
        del connections[DEFAULT_DB_ALIAS]
        main()
        status = 0
    except BaseException:
        logger.exception("A process of the worker failed.")
    finally:
        _flush_output()
        os._exit(status)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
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
