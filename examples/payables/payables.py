"""Accounts payable: an invoice is reviewed, paid once, confirmed by the bank and booked."""

import os
import re
from datetime import timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from approvals.sdk import Review, connector
from workflows.sdk import (
    ChangesRequested,
    ChildFailed,
    Expired,
    File,
    ask,
    child_run,
    current_run,
    idempotency_key,
    last_decision,
    parallel,
    step,
    suspend_for,
    wait_for_callback,
    workflow,
    workspace,
)

TWO_APPROVERS_FROM = 10_000  # With or without policy.json, which asks for more.
TO_CENTS = AfterValidator(lambda amount: round(amount, 2))  # 80 reads as 80.00.
Money = Annotated[Decimal, Field(gt=0, max_digits=12, decimal_places=2), TO_CENTS]


class Invoice(BaseModel):
    supplier: str = Field(min_length=1, max_length=80)
    number: str = Field(min_length=1, max_length=40, title="Invoice number")
    amount: Money
    currency: Literal["EUR", "GBP", "USD"] = "EUR"
    account: str = Field(min_length=1, max_length=40, title="Supplier's bank account")
    document: File


class Transfer(BaseModel):
    payee: str
    account: str
    amount: Decimal
    currency: str
    reference: str
    run_id: str  # Where the bank sends its confirmation.


class Confirmation(BaseModel):
    reference: str = Field(min_length=1, title="Bank's reference")
    amount: Money


class LedgerEntry(BaseModel):
    invoice: Invoice
    bank_reference: str
    approvers: list[str]
    rule: str | None  # The policy's rule that approved it, if no person did.
    run: str


def keep(folder: str, record: BaseModel) -> None:
    """Stands in for another system. It honours the idempotency key, so a repeat adds nothing."""
    path = Path(os.environ.get("PAYABLES_DIR", "books"), folder, f"{idempotency_key()}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".part").write_text(record.model_dump_json(indent=2), encoding="utf-8")
    path.with_suffix(".part").replace(path)


@connector("bank-transfer", idempotent=True, retries=3)
def pay(payee: str, account: str, amount: Decimal, currency: str, reference: str) -> None:
    keep("transfers", Transfer(**locals(), run_id=current_run().id))


@step(retries=3)
def book(entry: LedgerEntry) -> None:
    keep("ledger", entry)


@workflow("supplier-invoice")
def supplier_invoice(invoice: Invoice) -> LedgerEntry:
    """Pay one invoice. A reviewer approves it, rejects it, or sends it back to you."""
    while True:
        payment = invoice.supplier, invoice.account, invoice.amount, invoice.currency
        name = f"invoice {invoice.number} from {invoice.supplier}"
        try:
            suspend_for(
                invoice,
                title=f"Pay {invoice.amount:,} {invoice.currency} for {name}",
                connectors=[pay.call(*payment, invoice.number)],
                review=Review(quorum=2 if invoice.amount >= TWO_APPROVERS_FROM else 1),
                files=[invoice.document],
                revisable=True,
            )
            break
        except ChangesRequested as asked:
            why = {"sent_back_by": asked.decided_by, "comment": asked.comment}
            invoice = ask(why, Invoice, title=f"Correct {name}", initial=invoice)
    decision = last_decision()
    pay(*payment, invoice.number)

    try:
        paid = wait_for_callback("bank", Confirmation, timeout=timedelta(days=3))
    except Expired:
        why = {"why": "The bank has not confirmed this in three days. Copy it from the statement."}
        paid = ask(why, Confirmation, title=f"Confirm the payment of {name}")
    if paid.amount != invoice.amount:
        raise ValueError(f"The bank paid {paid.amount}, and {invoice.amount} was approved.")
    entry = LedgerEntry(
        invoice=invoice,
        bank_reference=paid.reference,
        approvers=decision.deciders,
        rule=decision.rule or None,
        run=current_run().url,
    )
    book(entry)
    return entry


@step
def read_rows(sheet: File) -> dict[str, dict[str, str]]:
    headings, *rows = workspace.read_csv(sheet) or [[]]
    names = [heading.strip().lower() for heading in headings]
    if missing := {"supplier", "number", "amount", "account"} - set(names):
        raise ValueError(f"{sheet.name} has no column for: {', '.join(sorted(missing))}.")
    cells = [dict(zip(names, map(str.strip, row), strict=False)) for row in rows]
    return {f"{n}. {row.get('number', '')[:40]}": row for n, row in enumerate(cells, 1)}


def pay_row(row: dict[str, str], sheet: File) -> str:
    amount = row.get("amount", "").replace(",", ".")  # Many locales save a decimal comma.
    if not re.fullmatch(r"\d+(\.\d\d?)?", amount):  # 1.240 could be a thousand, or one.
        return "Not paid. Write its amount as 1240.50 or 1240,50."
    try:
        invoice = Invoice.model_validate(row | {"amount": amount, "document": sheet})
        entry = child_run(supplier_invoice, {"invoice": invoice})
    except ValidationError as error:
        return "Not paid. " + " ".join(f"{e['loc'][0]}: {e['msg']}." for e in error.errors())
    except ChildFailed as error:
        return f"Ended as {error.status}. {error.message}"
    return f"Paid {entry.invoice.amount:,} {entry.invoice.currency}."


@workflow("invoice-batch")
def invoice_batch(sheet: File) -> dict[str, str]:
    """Pay each row of a CSV file with the columns supplier, number, amount, currency, account."""
    return parallel({name: partial(pay_row, row, sheet) for name, row in read_rows(sheet).items()})
