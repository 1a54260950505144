"""Small workflows with each kind of wait, for the tests of the API, the client and notices."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel

from approvals.accounts.permissions import permit
from approvals.accounts.profile import create_account
from approvals.sdk import connector
from workflows.sdk import (
    ChangesRequested,
    ChildFailed,
    File,
    ask,
    child_run,
    parallel,
    suspend_for,
    wait_for_callback,
)

BILL = {"number": "INV-1", "amount": "12345678901234567.80", "due": "2027-01-31", "scan": None}


class Bill(BaseModel):
    number: str
    amount: Decimal
    due: date
    scan: File | None = None


class Confirmation(BaseModel):
    reference: str
    amount: Decimal


@connector("pay-bill")
def pay(number: str, amount: Decimal) -> str:
    return "paid"


def invoice(bill: Bill) -> Decimal:
    while True:
        try:
            calls = [pay.call(bill.number, bill.amount)]
            suspend_for(bill, title="Pay the bill", connectors=calls, revisable=True)
            break
        except ChangesRequested as asked:
            bill = ask({"why": asked.comment}, Bill, title="Correct the bill", initial=bill)
    pay(bill.number, bill.amount)
    return bill.amount


def enquiry(to: tuple[str, ...] = (), timeout: int | None = None) -> Bill:
    return ask({"why": "private-request"}, Bill, title="Enter the bill", to=to, timeout=timeout)


def confirmed(gate_first: bool = False, timeout: int | None = None) -> Confirmation:
    if gate_first:
        suspend_for({})
    return wait_for_callback("bank", Confirmation, timeout=timeout)


def item():
    suspend_for({})


def batch(size: int = 2):
    def one():
        try:
            child_run("item")
        except ChildFailed:
            return "not paid"
        return "paid"

    return parallel({f"item {number}": one for number in range(size)})


def start_batch(world, **options):
    """A batch whose children each wait at their gate."""
    world.define(item)
    run = world.start(batch, **options)
    world.sweep()
    return world.advance(run)


def bank_for(workflow):
    """An automation that may send callbacks, and do nothing else."""
    bank = create_account("bank", actor="test", service=True)
    permit(bank, ["callback"], [workflow], actor="test")
    return bank
