"""The main process's handle on its supervisor."""

import logging
import os
import threading
from collections.abc import Callable

from django.db import connection

from portal.ops.startup import warm_up
from workflows.connections.steps import limit_connections
from workflows.runtime import shutdown
from workflows.runtime.bodies import borrowers

from .backlog import Pending
from .forking import Pipe, fork
from .supervisor import Supervisor

logger = logging.getLogger(__name__)

_hints: Pipe | None = None
_ended = threading.Event()


def start(slots: int, close_inherited: Callable[[], object] = tuple) -> None:
    """Call it on the main thread, before any other thread has work."""
    global _hints
    hints = _hints = Pipe("qq?h", drops_when_full=True)
    warm_up()
    connection.close()

    def main() -> None:
        close_inherited()
        supervisor = Supervisor(slots, hints)  # Its own connection is not one of the steps'.
        limit_connections(borrowers.current)
        supervisor.run()

    pid = fork(main)
    os.close(hints.reader)
    threading.Thread(target=_exit_if_it_dies, args=[pid], name="supervision", daemon=True).start()


def is_started() -> bool:
    return _hints is not None


def hint(run: Pending) -> None:
    """Never waits. The supervisor finds by itself a run whose hint is dropped."""
    if _hints:
        _hints.send(*run)


def stop() -> None:
    """Returns once the steps under way have finished."""
    shutdown.request()
    _ended.wait()


def _exit_if_it_dies(pid: int) -> None:
    os.waitpid(pid, 0)
    if not shutdown.requested():
        logger.error("The supervisor died, so this worker can execute no runs. Start it again.")
        os._exit(1)
    _ended.set()
