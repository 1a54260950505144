"""The outbox's Celery tasks. None of them waits on the network."""

import atexit

from portal.celery import app
from portal.worker import dispatch

from . import alerts, fanout, maintenance
from .delivery import senders

_GRACE_SECONDS = 3


@app.task(name="countersign.outbox.deliver")
def deliver() -> None:
    try:
        if fanout.fan_out():
            dispatch.send("countersign.outbox.deliver")
    finally:
        senders.start()


@app.task(name="countersign.outbox.alert")
def alert() -> None:
    if alerts.alert_on_stuck_runs():
        dispatch.send("countersign.outbox.alert")


@app.task(name="countersign.outbox.prune")
def prune() -> None:
    if maintenance.prune():
        dispatch.send("countersign.outbox.prune")


@atexit.register
def finish_current_sends() -> None:
    """A send that is cut off goes again, so a prompt one is worth waiting for."""
    senders.wait(_GRACE_SECONDS)
