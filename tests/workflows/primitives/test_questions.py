"""Sending back and asking: above all, who may decide the gate that follows."""

from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from approvals import questions
from approvals.errors import SelfDecision
from approvals.gates.decisions import request_changes
from approvals.gates.eligibility import eligible_people
from approvals.sdk import Review, connector
from workflows.errors import InvalidAnswer
from workflows.sdk import (
    ChangesRequested,
    Expired,
    File,
    ask,
    parallel,
    step,
    suspend_for,
    workspace,
)

TEXT = {"type": "string"}


class Bill(BaseModel):
    amount: Decimal
    scan: File | None = None


@connector("payments")
def pay(amount):
    return "paid"


def revise(review=None):
    while True:
        try:
            return suspend_for("invoice", revisable=True, review=review)
        except ChangesRequested as asked:
            review = None
            ask({"why": asked.comment}, TEXT, to=["requester", "reviewers"])


def send_back(world, run, by, key=None):
    request_changes(world.gate(run, key), actor=by, comment="Wrong total.")
    return world.advance(run)


def answer(world, run, value="fixed", by=None):
    question = run.questions.get(status="pending")
    questions.answer(question, actor=by or world.requester, answer=value)
    return world.advance(run)


def eligible(world, run, key=None):
    gate = world.gate(run, key)
    return sorted(account.username for account in eligible_people([gate])[gate])


def test_the_reviewer_who_sent_it_back_decides_the_revision(world):
    run = send_back(world, world.start(revise), world.reviewer)
    assert run.questions.get().request == {"why": "Wrong total."}
    run = answer(world, run)
    assert world.gate(run).requested_by == "requester"
    assert world.approve(run, by=world.reviewer).status == "completed"


def test_with_no_question_between_the_sender_asked_for_the_next_gate(world):
    def flow():
        try:
            suspend_for("first", revisable=True)
        except ChangesRequested:
            suspend_for("second")

    run = send_back(world, world.start(flow), world.reviewer)
    assert world.gate(run).requested_by == "reviewer"
    assert eligible(world, run) == ["second", "third"]


def test_an_answerer_asks_for_the_next_gate_and_is_barred_from_all_later_ones(world):
    def flow():
        revise()
        suspend_for("later")

    run = answer(world, send_back(world, world.start(flow), world.reviewer), by=world.second)
    assert world.gate(run).requested_by == "second"
    run = world.approve(run, by=world.reviewer)
    assert eligible(world, run) == ["third"]
    with pytest.raises(SelfDecision, match="answered a question"):
        world.approve(run, by=world.second)


def test_a_sender_who_answers_is_not_freed(world):
    run = answer(world, send_back(world, world.start(revise), world.reviewer), by=world.reviewer)
    assert eligible(world, run) == ["second", "third"]


def test_whoever_was_barred_stays_barred_through_every_revision(world):
    def flow():
        suspend_for("first")
        revise(Review(exclude=["third"]))
        suspend_for("last")

    run = world.approve(world.start(flow), by=world.second)
    for _ in range(2):
        run = answer(world, send_back(world, run, world.reviewer))
        assert eligible(world, run) == ["reviewer"]
    assert eligible(world, world.approve(run)) == ["second", "third"]


def test_a_question_frees_nobody_who_approved(world):
    def flow():
        suspend_for("first")
        ask("note", TEXT)
        suspend_for("second")

    run = answer(world, world.approve(world.start(flow)))
    assert eligible(world, run) == ["second", "third"]


def test_a_sender_who_also_approved_a_branch_beside_it_is_not_freed(world):
    def flow():
        def gate():
            return suspend_for("part", revisable=True)

        parallel(a=gate, b=gate, c=gate, return_exceptions=True)
        ask("note", TEXT)
        suspend_for("all")

    run = world.approve(world.start(flow), "a", by=world.reviewer)
    run = send_back(world, send_back(world, run, world.reviewer, "b"), world.second, "c")
    assert eligible(world, answer(world, run)) == ["second", "third"]


def test_a_question_that_expires_frees_nobody(world, clock):
    def flow():
        try:
            suspend_for("first", revisable=True)
        except ChangesRequested:
            with pytest.raises(Expired, match="Nobody answered the question on main"):
                ask("note", TEXT, timeout=60)
        suspend_for("second")

    run = send_back(world, world.start(flow), world.reviewer)
    clock.shift(timedelta(seconds=61))
    world.sweep()
    assert eligible(world, run) == ["second", "third"]


def test_a_question_retires_unspent_grants(world):
    def flow():
        suspend_for("pay?", connectors=[pay])
        return pay(ask("how much?", TEXT))

    run = answer(world, world.approve(world.start(flow)))
    assert (run.status, run.cause) == ("failed", "grant_denied")
    assert "retired" in run.error


def test_changes_that_nothing_catches_end_the_run_as_rejected(world):
    run = world.start(lambda: suspend_for("x", revisable=True))
    run = send_back(world, run, world.reviewer)
    assert (run.status, run.error) == ("rejected", "Changes requested by reviewer: Wrong total.")


def test_it_goes_to_the_starter_and_the_person_it_was_started_for(world):
    run = world.start(lambda: ask("x", TEXT), by=world.bot, on_behalf_of="viewer")
    assert run.suspensions.get().terms["to"] == ["bot", "viewer"]


def test_a_class_gives_an_instance_and_its_upload_reaches_the_workspace(world):
    @step
    def read(file: File) -> str:
        return workspace.read(file).decode()

    def flow():
        bill = ask("x", Bill, initial=Bill(amount=Decimal("1.10")))
        return [repr(bill.amount), read(bill.scan)]

    run = world.start(flow)
    assert run.questions.get().initial == {"amount": "1.10", "scan": None}
    with pytest.raises(InvalidAnswer, match="amount"):
        answer(world, run, {"amount": "much"})
    run = answer(world, run, {"amount": "2.20", "scan": {"name": "a.txt", "base64": "aGk="}})
    assert run.result == ["Decimal('2.20')", "hi"]


def test_a_gate_in_the_place_of_a_question_is_a_divergence(world):
    run = world.start(world.define(lambda: ask("x", {"type": "object"}), "flow"))
    world.define(lambda: suspend_for("x"), "flow")
    run = answer(world, run, {})
    assert (run.status, run.cause) == ("stalled", "diverged")
