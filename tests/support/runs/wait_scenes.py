"""Runs with questions, callbacks, children, patches and uploads, for the pages to draw."""

import base64
from datetime import timedelta
from functools import partial

from approvals import questions
from approvals.gates.decisions import request_changes
from workflows import callbacks
from workflows.models import Run
from workflows.runtime.executor import execute
from workflows.sdk import (
    ChangesRequested,
    File,
    ask,
    child_run,
    parallel,
    patched,
    sleep,
    suspend_for,
    wait_for_callback,
)

RECEIPT = {
    "type": "object",
    "properties": {"reference": {"type": "string"}},
    "required": ["reference"],
}
SCAN = b"item,amount\nchairs,120\n"


def invoice(number: int):
    suspend_for({"number": number}, title=f"Pay invoice {number}")
    return f"paid {number}"


def payable(scan: File):
    patched("check-the-total")
    while True:
        try:
            suspend_for({}, title="Pay the bill", revisable=True)
            break
        except ChangesRequested as asked:
            ask({"why": asked.comment}, {"type": "string"}, title="Correct the bill")
    return wait_for_callback("bank", RECEIPT, timeout=timedelta(days=3))["reference"]


def everything():
    parallel(
        gate=lambda: suspend_for({}, title="Sign"),
        question=lambda: ask({}, {"type": "string"}, title="Which account?"),
        callback=lambda: wait_for_callback("bank", RECEIPT, timeout=timedelta(days=3)),
        child=lambda: child_run(invoice, {"number": 1}),
        timer=lambda: sleep(timedelta(hours=2)),
    )


def work(run):
    """Be the workers until none has anything to do. Returns the run, read afresh."""
    while pending := list(Run.objects.filter(status="pending").values_list("pk", flat=True)):
        for pk in pending:
            execute(pk)
    run.refresh_from_db()
    return run


def send(run, data, name="bank", **options):
    callbacks.send(run.pk, name, data, actor="bot", **options)
    return work(run)


def of_every_kind(world, **options):
    world.define(invoice)
    return work(world.start(everything, **options))


def batch_of(world, count, **options):
    def batch():
        calls = {f"n{n}": partial(child_run, invoice, {"number": n}) for n in range(count)}
        return len(parallel(calls, return_exceptions=True))

    world.define(invoice)
    run = work(world.start(batch, **options))
    return run, list(run.children.order_by("pk"))


def uploaded(world, name="bill.csv", **options):
    scan = {"name": name, "base64": base64.b64encode(SCAN).decode()}
    return world.start(payable, scan=scan, **options)


def sent_back(world, **options):
    run = uploaded(world, **options)
    request_changes(world.gate(run), actor=world.reviewer, comment="The total is wrong.")
    return work(run)


def corrected(world, run=None):
    run = run or sent_back(world)
    questions.answer(run.questions.get(), actor=world.requester, answer="120")
    return work(run)


def with_untaken_callbacks(world):
    """It waits for the bank. One early callback did not fit, and another has a different name."""
    run = corrected(world)
    send(run, {"reference": 17}), send(run, {}, "courier")
    return world.approve(run)
