"""The example's mock bank, run by the demo's own beat so that it needs no second command."""

from contextlib import suppress
from importlib import import_module

from approvals.access import get_account
from approvals.runs import send_callback
from portal.celery import app
from workflows.errors import AlreadyFinal
from workflows.models import Run

from .samples import BANK, INVOICE

_TASK = "countersign.demo.confirm_transfers"
_EVERY_SECONDS = 5  # Long enough to see the run wait for the bank.


def schedule() -> None:
    app.conf.beat_schedule[_TASK] = {"task": _TASK, "schedule": _EVERY_SECONDS}


@app.task(name=_TASK)
def confirm_transfers() -> None:
    import_module("portal.demo.bank").confirm_transfers(_send)


def _send(run_id: str, data: dict[str, str], key: str) -> None:
    with suppress(AlreadyFinal, Run.DoesNotExist):
        run = Run.objects.get(workflow__name=INVOICE, run_id=run_id)
        send_callback(run, "bank", data, actor=get_account(BANK), key=key)
