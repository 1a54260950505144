"""Steps and connectors that note each time their body runs."""

import pytest

from approvals.sdk import connector
from workflows.sdk import idempotency_key, step

log = []


class WorkerDied(BaseException):
    """Stands for a kill: nothing catches it, and nothing more is written."""


@step
def note(what):
    log.append(what)
    return what


@connector("pay")
def pay(amount, currency="EUR"):
    log.append(("paid", amount, currency))
    return amount


def failing(*errors, idempotent=False):
    """A connector that raises each of `errors` in turn, and then succeeds. It logs its keys."""
    left = list(errors)

    @connector("send", idempotent=idempotent)
    def send(what="it"):
        log.append(idempotency_key())
        if left:
            raise left.pop(0)
        return "sent"

    return send


def dies(call, *args, **kwargs):
    with pytest.raises(WorkerDied):
        call(*args, **kwargs)
