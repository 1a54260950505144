"""Web, worker and beat in one process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import waitress
from celery.beat import EmbeddedService
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.server import BaseWSGIServer

from workflows import shutdown

from . import hints
from .celery import app

WEB_THREADS = 16
WORKER_THREADS = 8


def listen(port: int, host: str = "127.0.0.1") -> BaseWSGIServer:
    """Bind the port. Requests are answered once `run` is called."""
    server = waitress.create_server(
        get_wsgi_application(),
        host=host,
        port=port,
        threads=WEB_THREADS,
        ident="Countersign",
        # COUNTERSIGN_PROXY_COUNT says how much of X-Forwarded-For to believe.
        clear_untrusted_proxy_headers=False,
    )
    assert isinstance(server, BaseWSGIServer)
    return server


@contextmanager
def background_work() -> Iterator[None]:
    """Run a worker and beat on threads. Leaving lets the steps under way finish."""
    hints.publisher.enabled = True
    worker = app.WorkController(
        pool="threads",
        concurrency=WORKER_THREADS,
        # The in-process broker looks at a full prefetch window again only after a long poll.
        prefetch_multiplier=0 if settings.COUNTERSIGN_EMBEDDED else 4,
        without_heartbeat=True,
        without_gossip=True,
        without_mingle=True,
    )
    threading.Thread(target=worker.start, name="worker", daemon=True).start()
    beat = EmbeddedService(app, thread=True, max_interval=1)
    beat.start()
    hints.send("countersign.reconcile")
    try:
        yield
    finally:
        shutdown.request()
        beat.stop()
        worker.pool.stop()


def run(server: BaseWSGIServer) -> None:
    """Serve until Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with background_work():
        server.run()
