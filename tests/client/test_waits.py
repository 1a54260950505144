"""Typed values, uploads, sending back, questions, callbacks and child runs."""

import dataclasses
import json
from contextlib import ExitStack
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pydantic
import pytest
from countersign_client import Client, InvalidInput, Unreachable, Upload, transport, values

from approvals.accounts.tokens import issue_token
from tests.support.installation.jobs import Relay
from tests.support.runs.invoices import (
    BILL,
    Confirmation,
    bank_for,
    confirmed,
    enquiry,
    invoice,
    start_batch,
)
from workflows import limits
from workflows.models import Run


@pytest.fixture
def relay(live_server):
    with Relay(live_server.url) as relay:
        yield relay


@pytest.fixture
def client_of(relay):
    with ExitStack() as stack:
        yield lambda who: stack.enter_context(Client(relay.url, issue_token(who, actor="test")))


def test_a_bill_is_uploaded_sent_back_corrected_and_paid_exactly(world, client_of, tmp_path):
    world.define(invoice)
    clerk, reviewer = client_of(world.requester), client_of(world.reviewer)
    (tmp_path / "scan.bin").write_bytes(content := b"\xff\x00" * (limits.FILE_BYTES // 2))
    scan = Upload.from_path(tmp_path / "scan.bin")
    bill = {"number": "INV-1", "amount": Decimal("1.10"), "due": date(2027, 1, 31), "scan": scan}
    clerk.start("invoice", {"bill": bill}, run_id="june/1")
    run = world.advance(Run.objects.get())
    assert bytes(run.blobs.get().content) == content

    (gate,) = reviewer.approvals(status="pending")
    assert gate.revisable
    reviewer.decide(gate, "request_changes", comment="Too little.")
    assert clerk.wait(gate).outcome == "Changes were requested by reviewer: Too little."

    world.advance(run)
    (question,) = clerk.questions(run_id="june/1", status="pending")
    assert (question.initial["amount"], question.initial["due"]) == ("1.10", "2027-01-31")
    answered = clerk.answer(question, question.initial | {"amount": Decimal(BILL["amount"])})
    assert answered == clerk.question(question.id)
    assert answered.answered_by == clerk.me()["username"] == "requester"

    world.advance(run)
    (revision,) = reviewer.approvals(status="pending")
    assert revision.revises == gate.id
    assert reviewer.repeats(revision) == []
    reviewer.decide(revision, "approve")
    assert world.advance(run).result == BILL["amount"]


def test_a_callback_whose_reply_is_lost_arrives_once(world, client_of, relay):
    run = world.start(confirmed, run_id="june/1", gate_first=True)
    bank, viewer = client_of(bank_for(run.workflow)), client_of(world.viewer)
    paid = Confirmation(reference="B-7", amount=Decimal("1.10"))
    relay.lose("/callbacks/bank")
    assert bank.callback("confirmed", "june/1", "bank", paid) is False
    (kept,) = viewer.callbacks("confirmed", "june/1")
    assert (kept.status, kept.data) == ("early", {"reference": "B-7", "amount": "1.10"})
    keyed = [bank.callback("confirmed", "june/1", "x", 1, idempotency_key="k") for _ in range(2)]
    assert keyed == [False, True]


def test_an_answer_whose_reply_is_lost_is_not_sent_again(world, client_of, relay):
    world.start(enquiry)
    clerk = client_of(world.requester)
    (question,) = clerk.questions()
    relay.lose("/answer")
    with pytest.raises(Unreachable, match="may have taken effect"):
        clerk.answer(question, BILL)
    assert not clerk.question(question.id).is_pending


def test_a_runs_children_and_its_waits_for_them_are_listed(world, client_of):
    run, viewer = start_batch(world, run_id="june"), client_of(world.viewer)
    run_ids = [child.run_id for child in run.children.order_by("pk")]
    assert [child["runId"] for child in viewer.children("batch", "june")] == run_ids
    assert [wait["child"]["runId"] for wait in viewer.waits("batch", "june")] == run_ids


def test_typed_values_are_written_exactly():
    @dataclasses.dataclass
    class Line:
        amount: Decimal
        at: datetime

    line = Line(Decimal("0.10"), datetime(2027, 1, 31, 9, 30, 0, 1, UTC))
    written = values.to_json([line, UUID(int=1), Enum("Unit", {"EURO": "EUR"}).EURO])
    assert json.loads(written) == [
        {"amount": "0.10", "at": "2027-01-31T09:30:00.000001+00:00"},
        "00000000-0000-0000-0000-000000000001",
        "EUR",
    ]


def test_a_file_past_the_servers_limit_is_refused_before_it_is_sent():
    assert (values.UPLOAD_BYTES, transport.UPLOAD_BODY_BYTES >> 20) == (limits.FILE_BYTES, 83)
    with pytest.raises(InvalidInput, match=r"scan\.pdf is past the limit of 10 MiB"):
        Upload("scan.pdf", bytes(limits.FILE_BYTES + 1))


def test_an_upload_inside_a_pydantic_model_is_sent_as_one():
    class Bill(pydantic.BaseModel):
        scan: Upload

    sent = values.to_json(Bill(scan=Upload("scan.bin", b"\xff\x00")))
    assert sent == '{"scan": {"name": "scan.bin", "base64": "/wA="}}'
