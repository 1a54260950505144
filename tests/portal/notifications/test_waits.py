"""Mail, chat and webhooks for gates that are sent back, questions, callbacks and child runs."""

import re
from contextlib import suppress

import pytest

from approvals import questions
from approvals.gates.decisions import request_changes
from approvals.models import Account
from approvals.runs import cancel_run, send_callback
from portal.api.serializers import QuestionSerializer
from portal.models import Delivery
from portal.notifications.destinations import add_channel, add_webhook
from portal.notifications.fanout import fan_out
from tests.support.runs.invoices import (
    BILL,
    bank_for,
    batch,
    confirmed,
    enquiry,
    invoice,
    start_batch,
)
from tests.support.web.pages import as_
from workflows.errors import Expired
from workflows.sdk import wait_for_callback

from .support import deliver

PAID = {"reference": "private-reference", "amount": "1.10"}


@pytest.fixture
def subjects(mailbox):
    """Deliver what is due, and return each reader's subject."""

    def delivered():
        mailbox.messages.clear()
        deliver()
        assert not any("private" in message.as_string() for message in mailbox.messages)
        return {
            name: mailbox.only(name)["subject"].removeprefix("[Countersign] ")
            for name in mailbox.readers()
        }

    return delivered


def send_back(world, run):
    request_changes(world.gate(run), actor=world.reviewer, comment="private-comment")
    return world.advance(run)


def answer(world, run, by=None):
    question = run.questions.get(status="pending")
    questions.answer(question, actor=by or world.requester, answer=BILL | {"number": "private"})
    return world.advance(run)


def test_the_requester_hears_of_changes_and_the_reviewer_of_the_revision(world, mailbox, subjects):
    run = world.start(invoice, bill=BILL)
    subjects()
    send_back(world, run)
    assert subjects() == {"requester": "Changes requested: Pay the bill (and 1 more)"}
    text = mailbox.only("requester").get_content()
    assert "changes requested by reviewer" in text
    assert "Answer needed\n\n* Correct the bill" in text.replace("\r", "")
    assert f"/questions/{run.questions.get().pk}" in text

    answer(world, run)
    needed = dict.fromkeys(["second", "third"], "Decision needed: Pay the bill")
    assert subjects() == {"reviewer": "Revised: Pay the bill", **needed}
    assert f"/approvals/{world.gate(run).pk}" in mailbox.only("reviewer").get_content()


def test_whoever_is_asked_gets_one_mail_without_needing_to_view_the_workflow(world, subjects):
    Account.objects.filter(username="viewer").update(wants_mail=False)
    runs = [world.start(enquiry, to=["outsider", "viewers", "bot"]) for _ in range(2)]
    assert subjects() == {"outsider": "2 questions need an answer"}
    answer(world, runs[0], by=world.outsider)
    assert subjects() == {"requester": "Answered: Enter the bill"}


def test_nobody_is_asked_a_question_that_closed_before_the_mail_left(world, subjects):
    run = world.start(enquiry)
    fan_out()
    answer(world, run)
    assert subjects() == {}
    assert Delivery.objects.get().error == "The question closed first."


def test_the_starter_hears_of_a_question_or_callback_that_expired(world, subjects, clock):
    world.start(enquiry, to=["outsider"], on_behalf_of="outsider", timeout=5)
    world.start(confirmed, run_id="june", timeout=50)
    assert subjects() == {"outsider": "Answer needed: Enter the bill"}
    clock.shift(6)
    world.sweep()
    assert subjects() == dict.fromkeys(
        ["outsider", "requester"], "Question expired: Enter the bill"
    )
    clock.shift(50)
    world.sweep()
    assert subjects() == {"requester": "No callback in time: confirmed, run june"}


def test_managers_hear_of_a_callback_that_was_set_aside(world, mailbox, subjects):
    run = world.start(confirmed, run_id="june", gate_first=True)
    send_callback(run, "bank", {"reference": "private"}, actor=bank_for(run.workflow))
    subjects()
    world.approve(run)
    assert subjects()["operator"] == "Callback set aside: confirmed, run june"
    assert "callback bank" in mailbox.only("operator").get_content()


def test_one_mail_names_each_callback_that_a_run_missed(world, mailbox, subjects, clock):
    def shipment():
        for name in ("bank", "carrier", "bank"):
            with suppress(Expired):
                wait_for_callback(name, timeout=5)

    world.start(shipment, run_id="june")
    for _ in range(3):
        clock.shift(6)
        world.sweep()
    assert subjects() == {"requester": "No callback in time: shipment, run june"}
    assert "2 callbacks: bank, carrier" in mailbox.only("requester").get_content()


def test_a_channel_hears_of_changes_and_questions_by_title_alone(world, receiver):
    add_channel(world.define(invoice), f"json://127.0.0.1:{receiver.port}/", actor="test")
    run = send_back(world, world.start(invoice, bill=BILL))
    deliver()
    answer(world, run)
    deliver()
    first, second = (post["message"] for post in receiver.posted())
    assert "Changes requested" in first and "Answer needed" in first
    assert "Decision needed" in second and "answered by requester" in second
    assert "private" not in first + second


def test_webhooks_follow_a_gate_that_is_sent_back(world, receiver):
    webhook = add_webhook(world.define(invoice), receiver.url, actor="test")
    run = answer(world, send_back(world, world.start(invoice, bill=BILL)))
    cancel_run(send_back(world, run), actor=world.operator)
    deliver()
    events = receiver.events(webhook.secret)
    each_time = ["approval.filed", "approval.decided", "question.asked"]
    types = [*each_time, "question.answered", *each_time, "question.withdrawn"]
    assert [event["type"] for event in events] == types
    _, decided, _, answered, revised, *_ = (event["data"] for event in events)
    assert (decided["status"], decided["comment"]) == ("changes_requested", "private-comment")
    assert answered == QuestionSerializer(run.questions.earliest("pk")).data
    assert revised["revises"] == decided["id"]


def test_a_webhook_learns_that_a_run_waits_for_its_callback(world, receiver, clock):
    webhook = add_webhook(world.define(confirmed), receiver.url, actor="test")
    run = world.start(confirmed, run_id="a/b", gate_first=True)
    send_callback(run, "bank", {}, actor=(bank := bank_for(run.workflow)))
    world.approve(run)
    deliver()
    send_callback(run, "bank", PAID, actor=bank)
    world.start(confirmed, timeout=5)
    clock.shift(6)
    world.sweep()
    cancel_run(world.start(confirmed), actor=world.operator)
    deliver()
    events = receiver.events(webhook.secret)[2:]
    assert [(e["type"], e["data"]["name"], e["data"]["status"]) for e in events] == [
        ("callback.set_aside", "bank", "set_aside"),
        ("callback.awaited", "bank", "open"),
        ("callback.taken", "bank", "taken"),
        ("callback.awaited", "bank", "expired"),
        ("callback.expired", "bank", "expired"),
        ("callback.awaited", "bank", "withdrawn"),
        ("callback.withdrawn", "bank", "withdrawn"),
    ]
    assert {(e["data"]["workflow"], e["data"]["runId"]) for e in events[:3]} == {
        ("confirmed", "a/b")
    }


def test_a_parents_webhook_learns_how_each_child_ended(world, receiver):
    webhook = add_webhook(world.define(batch), receiver.url, actor="test")
    first, second = start_batch(world).children.order_by("pk")
    world.approve(first)
    world.sweep()
    world.reject(second)
    world.sweep()
    deliver()
    assert [(e["type"], e["data"]["child"]["runId"]) for e in receiver.events(webhook.secret)] == [
        ("child.started", first.run_id),
        ("child.started", second.run_id),
        ("child.completed", first.run_id),
        ("child.failed", second.run_id),
    ]


def test_the_link_to_the_rest_of_many_expired_questions_lists_them(world, mailbox, subjects, clock):
    for _ in range(21):
        world.start(enquiry, timeout=60)
    clock.shift(61)
    world.sweep()
    assert subjects() == {"requester": "21 questions expired"}
    path = re.search(r"and 1 more: https?://[^/]+(\S+)", mailbox.only("requester").get_content())[1]
    assert len(as_(world.requester).get(path).context["questions"]) == 21
