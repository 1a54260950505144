"""Run these with `pytest`, wherever Countersign is installed. They need nothing else."""

import json
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from payables import book, invoice_batch, pay, supplier_invoice

from approvals.errors import SelfDecision

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def transfers(countersign):
    return countersign.stub(pay).calls


@pytest.fixture
def ledger(countersign):
    return countersign.stub(book).calls


@pytest.fixture
def submit(countersign, transfers, ledger):
    def submit(amount, account="SAMPLE-ACCOUNT-001"):
        invoice = {
            "supplier": "Sample Paper Ltd",
            "number": "INV-1042",
            "amount": amount,
            "account": account,
            "document": countersign.upload(SAMPLES / "invoice.pdf"),
        }
        return countersign.start(supplier_invoice, invoice=invoice, by="clerk")

    return submit


@pytest.fixture
def policy(countersign):
    rules = json.loads(Path(__file__).with_name("policy.json").read_text())
    countersign.policy(supplier_invoice, rules)


def test_a_corrected_invoice_is_paid_once_and_booked(submit, transfers, ledger):
    run = submit("1420.50")
    run.gate().request_changes("The invoice says 1,240.50.", by="reviewer")

    question = run.question()
    assert question.request["comment"] == "The invoice says 1,240.50."
    question.answer(question.initial | {"amount": "1240.50"}, by="clerk")
    with pytest.raises(SelfDecision):
        run.gate().approve(by="clerk")
    assert transfers == []

    run.gate().approve(by="reviewer")
    assert [transfer["amount"] for transfer in transfers] == [Decimal("1240.50")]
    assert ledger == []

    run.callback("bank", {"reference": "B-1", "amount": "1240.50"})
    assert run.status == "completed"
    assert (run.result.approvers, run.result.bank_reference) == (["reviewer"], "B-1")
    assert ledger == [{"entry": run.result}] and len(transfers) == 1


def test_a_rejected_invoice_is_not_paid(submit, transfers):
    run = submit("80")
    run.gate().reject("We did not order this.")
    assert (run.status, transfers) == ("rejected", [])


def test_a_large_invoice_needs_two_approvers(submit, transfers):
    run = submit("10000")
    run.gate().approve(by="first")
    assert transfers == []
    run.gate().approve(by="second")
    run.callback("bank", {"reference": "B-1", "amount": "10000.00"})
    assert run.result.approvers == ["first", "second"]


def test_the_highest_tier_needs_two_from_finance_and_the_cfo(
    countersign, policy, submit, transfers
):
    run = submit("10000.01")
    finance = [countersign.person(name, groups=["finance"]) for name in ("first", "second")]
    run.gate().approve(by=finance)
    assert transfers == []
    run.gate().approve(by=countersign.person("chief", groups=["cfo"]))
    assert len(transfers) == 1


def test_a_closed_account_is_never_paid(policy, submit, transfers):
    run = submit("80", account="SAMPLE-ACCOUNT-999")
    assert (run.status, transfers) == ("rejected", [])
    assert "That bank account is closed." in run.error


def test_small_invoices_need_nobody_while_the_budget_lasts(countersign, policy, submit, transfers):
    first, *_, over = (submit(amount) for amount in ("100", "90", "60", "0.01"))
    assert len(transfers) == 3 and over.gate()
    first.callback("bank", {"reference": "B-1", "amount": "100"})
    assert (first.result.approvers, first.result.rule) == ([], "Small invoices")

    countersign.advance(timedelta(hours=25))
    submit("80")
    assert len(transfers) == 4


def test_the_clerk_is_asked_when_the_bank_is_silent(countersign, submit):
    run = submit("80")
    run.gate().approve()
    countersign.advance(timedelta(days=3))
    run.question().answer({"reference": "From the statement", "amount": "80"})
    assert run.result.bank_reference == "From the statement"


def test_another_amount_from_the_bank_is_not_booked(submit, ledger):
    run = submit("80")
    run.gate().approve()
    run.callback("bank", {"reference": "B-1", "amount": "8.00"})
    assert (run.status, ledger) == ("failed", [])
    assert "The bank paid 8.00, and 80.00 was approved." in run.error


def test_one_rejection_does_not_stop_a_batch(countersign, transfers, ledger):
    batch = countersign.start(invoice_batch, sheet=countersign.upload(SAMPLES / "batch.csv"))
    assert len(batch.children) == 50

    batch.gate("INV-2007").reject("We did not order this.", by="reviewer")
    for child in batch.children:
        if child.status != "rejected":
            child.gate().approve(by="reviewer")
            child.callback("bank", {"reference": "B-1", "amount": transfers[-1]["amount"]})

    assert batch.status == "completed" and len(transfers) == len(ledger) == 49
    assert batch.result["1. INV-2001"] == "Paid 117.35 EUR."
    assert batch.result["7. INV-2007"] == (
        "Ended as rejected. Rejected by reviewer: We did not order this."
    )


def test_a_sheet_with_decimal_commas_and_bad_rows(countersign, transfers):
    rows = "Supplier;Number;Amount;Account\nSample Café;A/1;12,5;X\nS;A/2;1.240;X\nS;;5;X\n"
    sheet = countersign.upload("batch.csv", rows.encode("cp1252"))
    batch = countersign.start(invoice_batch, sheet=sheet)
    assert batch.gate().title == "Pay 12.50 EUR for invoice A/1 from Sample Café"
    batch.gate().reject()
    assert [*batch.result.values()][1:] == [
        "Not paid. Write its amount as 1240.50 or 1240,50.",
        "Not paid. number: String should have at least 1 character.",
    ]
