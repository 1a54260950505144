"""A workflow that can be sent back and corrected, and short ways to do both."""

import base64
from decimal import Decimal

from pydantic import BaseModel, Field

from approvals import questions
from approvals.gates.decisions import request_changes
from approvals.sdk import connector
from workflows.sdk import ChangesRequested, File, ask, suspend_for

CSV = b"item,amount\npaper,12000.00\nink,500.00\n"


class Bill(BaseModel):
    number: str
    amount: Decimal = Field(gt=0)
    scan: File | None = None


@connector("settle")
def settle(number: str, amount: Decimal) -> str:
    return f"{number} {amount}"


def billing(bill: Bill, to: list[str] = ()):
    while True:
        try:
            calls = [settle.call(bill.number, bill.amount)]
            suspend_for(bill, title=f"Pay {bill.number}", connectors=calls, revisable=True)
            return settle(bill.number, bill.amount)
        except ChangesRequested as asked:
            why = {"why": "See your mail." if to else asked.comment}
            bill = ask(why, Bill, title=f"Correct {bill.number}", to=to, initial=bill, timeout=900)


def upload(name, content):
    return {"name": name, "base64": base64.b64encode(content).decode()}


def filed(world, scan=None, *, number="A-1", **options):
    """A run at its first gate."""
    bill = {"number": number, "amount": "12500.00", "scan": scan}
    return world.start(billing, bill=bill, **options)


def sent_back(world, run, comment="The total is wrong.", by=None):
    """The question that follows."""
    request_changes(world.gate(run), actor=by or world.reviewer, comment=comment)
    return world.advance(run).questions.get(status="pending")


def corrected(world, question, by=None, **changes):
    """The revision."""
    questions.answer(question, actor=by or world.requester, answer=question.initial | changes)
    return world.gate(world.advance(question.run))
