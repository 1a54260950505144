"""A worker and beat on threads, for `serve`."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from celery.beat import EmbeddedService
from celery.worker import state

from portal.celery import app
from workflows.runtime import shutdown

from . import dispatch, supervision


@contextmanager
def background_work(slots: int, close_server: Callable[[], object]) -> Iterator[None]:
    """Leaving lets the steps under way finish. Each forked process calls `close_server`."""
    supervision.start(slots, close_server)
    dispatch.publisher.enabled = True
    worker = app.WorkController(
        without_heartbeat=True,
        without_gossip=True,
        without_mingle=True,
    )
    working = threading.Thread(target=worker.start, name="worker", daemon=True)
    working.start()
    # Left to itself, an embedded beat ignores the setting and writes a file in the working folder.
    beat: Any = EmbeddedService(
        app, thread=True, max_interval=1, scheduler_cls=app.conf.beat_scheduler
    )
    beat.start()
    dispatch.send("countersign.reconcile")
    try:
        yield
    finally:
        shutdown.request()
        beat.service.stop(wait=False)  # It may be retrying a broker that is down.
        # As Celery's own signal handler does: the worker stops taking tasks, then waits for its
        # pool. It looks at this flag after each message, so it is sent one.
        state.should_stop = os.EX_OK  # type: ignore[assignment]
        dispatch.send("countersign.reconcile")
        supervision.stop()
        working.join()
