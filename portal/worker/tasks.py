"""Celery tasks and the worker's life cycle. Each task is a few lines around one plain function."""

import logging
import sys
import time
from collections.abc import Callable
from typing import Any

from celery import bootsteps, signals
from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from approvals.sweep import sweep
from portal.celery import app
from portal.submissions import store
from workflows.runtime import shutdown

from . import housekeeping, supervision
from .backlog import Pending
from .runner import tick_seconds

_outage_at = time.monotonic()  # This process may have started as an outage ended.


def _on_arrival(task: Any, *_: object, **__: object) -> Callable[..., None]:
    """Celery's own handling of a message would cost several times what this task does."""

    def handle(message: Any, *_: object) -> None:
        message.ack()
        task.run(*message.decode()[0])

    return handle


@app.task(name="countersign.execute", Strategy=staticmethod(_on_arrival))
def execute_run(*run: Any) -> None:
    supervision.hint(Pending(*run))


@app.task(name="countersign.reconcile")
def reconcile() -> None:
    """After the database has failed or hung, live workers get the time to renew their leases."""
    global _outage_at
    began = time.monotonic()
    try:
        sweep(recovers_leases=began - _outage_at > 10 * tick_seconds())
    except (OperationalError, InterfaceError):
        _outage_at = time.monotonic()
        raise
    if time.monotonic() - began > settings.COUNTERSIGN_LEASE_SECONDS / 2:
        _outage_at = time.monotonic()


@app.task(name="countersign.submissions.prune")
def prune_submissions() -> None:
    store.prune()


class _Supervision(bootsteps.StartStopStep):
    """A worker executes runs if it listens on their queue. Its concurrency is their number."""

    def include_if(self, worker: Any) -> bool:
        listens = app.conf.task_default_queue in app.amqp.queues.consume_from
        return listens and not supervision.is_started()

    def start(self, worker: Any) -> None:
        supervision.start(worker.concurrency)

    def stop(self, worker: Any) -> None:
        supervision.stop()

    def terminate(self, worker: Any) -> None:
        """The supervisor and its runners end with this process."""


app.steps["worker"].add(_Supervision)


@signals.worker_init.connect
def keep_our_pool(sender: Any, **_: object) -> None:
    """Another would have a thread or process, and so a connection, for every slot."""
    if sender.options.get("autoscale"):
        sys.exit("Countersign cannot start: Remove --autoscale. An idle slot costs nothing.")
    sender.pool_cls = housekeeping.Pool


@signals.worker_shutting_down.connect
def finish_current_steps(**_: object) -> None:
    shutdown.request()
    logging.getLogger(__name__).info("Stopping once the steps under way have finished.")


@signals.task_failure.connect
def drop_connection(**_: object) -> None:
    """Connections outlive tasks, so one that may be broken is not kept for the next."""
    connection.close()


@signals.task_postrun.connect
def drop_expired_connection(**_: object) -> None:
    """Only one through a pooler expires. Django's own check would cost the others a round trip."""
    if connection.close_at is not None:
        connection.close()
