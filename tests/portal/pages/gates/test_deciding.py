"""The gate page's buttons."""

import pytest
from django.test import Client

from approvals.accounts.deactivation import deactivate_account
from approvals.models import Vote
from approvals.runs import cancel_run
from approvals.sdk import answered
from portal.web.links import gate_path
from tests.support.effects import pay
from tests.support.web.pages import Tab, as_, ask, credit, form_data, refund, words
from tests.support.world import SECRET, YES_OR_NO
from workflows.sdk import Rejected, suspend_for

DATED = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "count": {"type": "integer", "minimum": 5},
        "day": {"type": "string", "format": "date"},
    },
    "required": ["approved", "count"],
}


def fresh(gate):
    gate.refresh_from_db()
    return gate


def test_approving_runs_the_connector_once_whatever_the_second_click(world, log):
    run = world.start(refund)
    tab, twin = Tab(world.reviewer, world.gate(run)), Tab(world.reviewer, world.gate(run))
    assert tab.press("approve", {"comment": "Checked.\r\nFine."}) == 200
    assert "Approved by you" in tab.text
    assert twin.press("approve") == 409
    assert world.advance(run).status == "completed" and log == [("paid", 10, "EUR")]
    assert Vote.objects.get().comment == "Checked.\nFine."
    assert "with exactly: Used" in Tab(world.viewer, tab.path).text


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_a_requester_who_is_a_superuser_is_refused(world, action):
    world.requester.is_superuser = True
    world.requester.save()
    gate = world.gate(world.start(refund))
    response = as_(world.requester).post(gate_path(gate), {"action": action}, follow=True)
    assert response.status_code == 403 and "You asked for this" in words(response)
    assert fresh(gate).is_pending


def test_a_post_without_the_csrf_token_decides_nothing(world):
    gate = world.gate(world.start(refund))
    client = Client(enforce_csrf_checks=True)
    client.force_login(world.reviewer)
    response = client.post(gate_path(gate), {"action": "approve"})
    assert response.status_code == 403 and "That form is out of date" in words(response)
    assert fresh(gate).is_pending


@pytest.mark.parametrize(
    ("data", "status"), [({}, 400), ({"action": "maybe"}, 400), ({"action": "endorse"}, 409)]
)
def test_a_post_that_names_no_decision_decides_nothing(world, data, status):
    gate = world.gate(world.start(refund))
    assert as_(world.reviewer).post(gate_path(gate), data, follow=True).status_code == status
    assert fresh(gate).is_pending


def test_an_old_page_cannot_approve_the_next_request(world):
    def asks_again():
        try:
            suspend_for({"refund": 10})
        except Rejected:
            suspend_for({"refund": 900})

    run = world.start(asks_again)
    tab = Tab(world.reviewer, world.gate(run))
    world.reject(run, by=world.second)
    assert tab.press("approve", {"comment": "Ten is fine"}) == 409
    assert "not recorded. This gate was already rejected by second." in tab.text
    assert "Ten is fine" in tab.text
    assert world.gate(run).request == {"refund": 900}


@pytest.mark.parametrize("amount", ["40", "not a number"])
def test_a_page_from_before_a_cancel_says_so_and_keeps_the_input(world, amount):
    run = world.start(credit)
    tab = Tab(world.reviewer, world.gate(run))
    cancel_run(run, actor=world.operator)
    assert tab.press("approve", {"answer.amount": amount}) == 409
    assert "The run is cancelled" in tab.text and f'value="{amount}"' in tab.html


def test_a_page_from_before_the_deadline_loses(world, clock):
    tab = Tab(world.reviewer, ask(world, timeout=60))
    clock.shift(61)
    assert tab.press("approve") == 409 and "expired before it was decided" in tab.text


def test_errors_stand_beside_their_fields_and_input_is_kept(world):
    gate = ask(world, {}, DATED)
    tab = Tab(world.reviewer, gate)
    typed = {"answer.count": "4", "answer.day": "soon", "comment": "my words"}
    assert tab.press("approve", typed) == 400
    assert "Part of the answer is missing or not valid." in tab.text
    assert 'id="answer.count:error"' in tab.html and 'id="answer.day:error"' in tab.html
    assert form_data(tab.response).dict().items() >= typed.items()
    assert fresh(gate).is_pending
    tab.press("approve", {"answer.count": "5", "answer.day": ""})
    assert fresh(gate).answer == {"approved": True, "count": 5}


def test_rejecting_works_whatever_the_form_holds(world):
    gate = ask(world, {}, DATED)
    Tab(world.reviewer, gate).press("reject", {"answer.count": "many", "answer.day": SECRET})
    assert fresh(gate).status == "rejected" and world.advance(gate.run).status == "rejected"


def test_a_rejection_carries_a_valid_answer_to_the_workflow(world):
    gate = ask(world, {}, DATED)
    Tab(world.reviewer, gate).press("reject", {"answer.count": "7"})
    assert world.advance(gate.run).result == {"approved": False, "count": 7}


@pytest.mark.parametrize(
    ("comment", "why"), [(SECRET, "holds a secret"), ("x" * 10_001, "limit"), ("a\0b", "NUL")]
)
def test_a_comment_that_cannot_be_kept_leaves_the_gate_open(world, comment, why):
    gate = ask(world, {}, YES_OR_NO)
    tab = Tab(world.reviewer, gate)
    assert tab.press("approve", {"comment": comment}) == 400
    assert why in tab.text and comment in tab.html and fresh(gate).is_pending


def test_adding_a_row_decides_nothing(world):
    gate = ask(world, {}, {"type": "array", "items": {"type": "integer"}})
    tab = Tab(world.reviewer, gate)
    data = form_data(tab.response).dict() | {"answer:edit": "add answer", "comment": "kept"}
    response = tab.client.post(tab.path, data, follow=True)
    assert "Item 1" in words(response) and form_data(response)["comment"] == "kept"
    assert fresh(gate).is_pending


def test_a_time_means_what_it_meant_when_the_form_was_drawn(world):
    gate = ask(world, {}, {"type": "string", "format": "date-time"})
    tab = Tab(world.reviewer, gate)
    tab.client.cookies["time_zone"] = "Asia/Tokyo"
    tab.press("approve", {"answer": "2030-01-01T09:00"})
    assert fresh(gate).answer == "2030-01-01T09:00:00Z"


def test_only_the_lowered_amount_is_paid(world, log):
    run = world.start(credit)
    tab = Tab(world.reviewer, world.gate(run))
    assert form_data(tab.response)["answer.amount"] == "100"
    tab.press("approve", {"answer.amount": "40"})
    assert "Amount 40 from the answer" in tab.text
    assert world.advance(run).status == "completed" and log == [("paid", 40, "EUR")]


def test_an_argument_that_the_schema_has_no_field_for_can_still_be_given(world):
    gate = ask(world, connectors=[pay.call(answered("amount"))])
    tab = Tab(world.reviewer, gate)
    assert tab.press("approve") == 400 and "Amount: Fill this in." in tab.text
    tab.press("approve", {"answer.amount:json": "3"})
    assert fresh(gate).answer == {"amount": 3}


def test_a_second_reviewer_endorses_the_answer_on_show(world, log):
    run = world.start(credit, quorum=2)
    first = Tab(world.reviewer, world.gate(run))
    first.press("approve", {"answer.amount": "40"})
    assert "1 of 2 approvals" in first.text and "endorse" not in first.buttons
    second = Tab(world.second, world.gate(run))
    assert "Approved by reviewer, with this answer: Sum 40" in second.text
    second.press("endorse")
    assert world.advance(run).status == "completed" and log == [("paid", 40, "EUR")]


@pytest.mark.parametrize("action", ["endorse", "amend"])
def test_an_answer_that_changed_after_the_page_was_drawn_is_not_acted_on(world, action):
    run = world.approve(world.start(credit, quorum=2), answer={"amount": 40})
    tab = Tab(world.third, world.gate(run))
    world.approve(run, by=world.second, answer={"amount": 99}, amend=True)
    assert tab.press(action, {"answer.amount": "30"}) == 409
    assert "Approved by second, with this answer: Sum 99" in tab.text
    assert form_data(tab.response)["answer.amount"] == "30"
    assert world.gate(run).answer == {"amount": 99}


def test_a_first_answer_that_comes_second_can_be_made_an_amendment(world):
    run = world.start(credit, quorum=2)
    tab = Tab(world.second, world.gate(run))
    world.approve(run, answer={"amount": 40})
    assert tab.press("approve", {"answer.amount": "30"}) == 409
    assert '<details class="amend" open>' in tab.html
    tab.press("amend")
    assert world.gate(run).answer == {"amount": 30}
    assert "1 of 2 approvals" in tab.text and "reviewer approved, which no longer" in tab.text


def test_the_vote_of_someone_who_has_left_is_not_counted(world):
    run = world.approve(world.start(credit, quorum=2), answer={"amount": 40})
    deactivate_account(world.reviewer, actor="test")
    tab = Tab(world.second, world.gate(run))
    assert "0 of 2 approvals" in tab.text and "approve" in tab.buttons


def test_claiming_releasing_and_delegating_only_route_attention(world):
    gate = world.gate(world.start(refund))
    mine, late = Tab(world.reviewer, gate), Tab(world.second, gate)
    mine.press("claim")
    assert "You have claimed this" in mine.text
    assert late.press("claim") == 409 and "reviewer has claimed this" in late.text
    mine.press("release")
    assert mine.press("delegate", {"to": ""}) == 400
    assert mine.press("delegate", {"to": "requester"}) == 403
    mine.press("delegate", {"to": "third"})
    assert "reviewer handed it to third" in mine.text and fresh(gate).claimed_by == world.third
    late.press("approve")
    assert fresh(gate).decided_by == world.second


def test_anyone_who_sees_the_gate_can_comment_without_deciding(world):
    gate = world.gate(world.start(refund))
    client = as_(world.requester)
    remark = {"action": "comment", "text": f"key {SECRET}"}
    refused = client.post(gate_path(gate), remark, follow=True)
    assert refused.status_code == 400 and "holds a secret" in words(refused)
    for n in range(35):
        client.post(gate_path(gate), {"action": "comment", "text": f"Remark {n}."})
    text = Tab(world.reviewer, gate).text
    assert "Remark 34." in text and "Remark 0." not in text and "Show earlier activity" in text
    assert "Remark 0." in Tab(world.reviewer, f"{gate_path(gate)}?all").text
    assert fresh(gate).is_pending


def test_a_changed_answer_is_pointed_out_even_when_my_own_is_invalid(world):
    run = world.approve(world.start(credit, quorum=2), answer={"amount": 40})
    tab = Tab(world.third, world.gate(run))
    world.approve(run, by=world.second, answer={"amount": 99}, amend=True)
    tab.press("amend", {"answer.amount": "lots"})
    assert "The answer was changed while you had this open" in tab.text


def test_an_argument_that_the_schema_leaves_out_gets_a_field_beside_the_others(world):
    schema = {"type": "object", "properties": {"note": {"type": "string"}}}
    gate = ask(world, {}, schema, connectors=[pay.call(answered("amount"))])
    tab = Tab(world.reviewer, gate)
    assert tab.press("approve", {"answer.note": "Agreed"}) == 400
    assert tab.press("approve", {"answer.amount:json": "7"}) == 200
    assert gate.grants.get().arguments == {"amount": 7, "currency": "EUR"}


def test_an_argument_that_the_schema_fixes_needs_no_typing(world):
    schema = {"type": "object", "properties": {"amount": {"const": 7}}, "required": ["amount"]}
    gate = ask(world, {}, schema, connectors=[pay.call(answered("amount"))])
    assert Tab(world.reviewer, gate).press("approve") == 200
    assert gate.grants.get().arguments["amount"] == 7


def test_a_standing_answer_is_labelled_as_its_form_was(world):
    run = world.approve(world.start(credit, quorum=2), answer={"amount": 70})
    assert "with this answer: Sum 70" in Tab(world.second, world.gate(run)).text


def test_fields_that_share_a_title_are_both_shown(world):
    schema = {"type": "object", "properties": {key: {"title": "Sum"} for key in ("net", "tax")}}
    gate = ask(world, {}, schema)
    world.approve(gate.run, answer={"net": 1, "tax": 2})
    assert "The answer Net 1 Tax 2" in Tab(world.second, gate).text


@pytest.mark.parametrize(
    "rule",
    [
        {"if": {"required": ["amount"]}, "then": {"required": ["why"]}},
        {"dependentRequired": {"amount": ["why"]}},
    ],
)
def test_a_field_that_only_a_condition_demands_can_be_given(world, rule):
    gate = ask(world, {}, {"properties": {"amount": {"type": "integer", "default": 9}}} | rule)
    tab = Tab(world.reviewer, gate)
    assert tab.press("approve") == 400
    tab.press("approve", {"answer.why:json": '"Agreed"'})
    assert fresh(gate).answer == {"amount": 9, "why": "Agreed"}
