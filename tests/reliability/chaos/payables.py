"""The chaos run's workflows with uploads, typed values, sending back, callbacks and children."""

from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import partial

from pydantic import BaseModel

from workflows.sdk import (
    ChangesRequested,
    ChildFailed,
    Expired,
    File,
    StepFailed,
    ask,
    child_run,
    current_run,
    parallel,
    step,
    suspend_for,
    wait_for_callback,
    workflow,
    workspace,
)

from .flows import noted, pay_exactly


class Bill(BaseModel):
    """Its scan holds its amount."""

    amount: Decimal
    due: date
    scan: File


class Receipt(BaseModel):
    number: int
    paid_on: date


@step(retries=2)
def read_amount(run: str, scan: File) -> Decimal:
    with noted("read-amount", run):
        return Decimal(workspace.read(scan).decode())


def _check(run, bill):
    """A run that fails is a violation."""
    assert read_amount(run, bill.scan).as_tuple() == bill.amount.as_tuple()
    assert isinstance(bill.due, date)


def _receipt(timeout):
    try:
        return wait_for_callback("bank", Receipt, timeout=timeout)
    except Expired:
        return wait_for_callback("bank", Receipt)


@workflow("payable")
def payable(bill: Bill, fate: str, timeout: float | None = None, run: str = "") -> Bill:
    """Its timeouts race the people and the bank. As a child, it is not given its `run`."""
    run, revisable = current_run().id, True
    while True:
        _check(run, bill)
        call = pay_exactly.call(run, bill.amount, fate)
        try:
            suspend_for(bill, connectors=[call], files=[bill.scan.path], revisable=revisable)
            pay_exactly(run, bill.amount, fate)
            break
        except ChangesRequested as asked:
            revisable = False
            with suppress(Expired):
                people = ["requester", "clerk"]
                bill = ask(asked.comment, Bill, to=people, initial=bill, timeout=timeout)
        except StepFailed:
            revisable = False
    first, second = _receipt(timeout), _receipt(None)
    assert (first.number, second.number) == (1, 2)
    return bill


@workflow("batch")
def batch(run: str, bills: list[Bill], fates: list[str], all_or_none: bool):
    """With `all_or_none`, a child that is rejected or cancelled takes the others with it."""

    def one(part):
        _check(run, child_run(payable, {"bill": bills[part], "fate": fates[part]}))

    with suppress(ChildFailed):
        branches = {str(part): partial(one, part) for part in range(len(bills))}
        for error in parallel(branches, not all_or_none, concurrency=len(bills)).values():
            assert error is None or isinstance(error, ChildFailed), error
    suspend_for({"run": run})
