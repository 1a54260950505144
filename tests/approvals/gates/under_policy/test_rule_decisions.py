"""Gates that a rule approves, rejects or blocks when they are filed."""

from unittest.mock import Mock

import pytest

from approvals.accounts.aliases import set_alias
from approvals.errors import AlreadyClosed, Blocked
from approvals.gates.reconciliation import reconcile_run
from approvals.models import Approval, Charge, FurtherCall
from approvals.sweep import sweep
from tests.support.payments import EDITABLE, HUGE, SMALL, kinds, progress, requiring
from tests.support.runs.outside_engine import suspended
from tests.support.world import YES_OR_NO
from workflows import signals
from workflows.models import Run


def calls(*amounts):
    return [{"connector": "pay", "arguments": {"amount": amount}} for amount in amounts]


def test_allow_approves_with_no_vote_and_its_grant_can_be_spent(payments):
    payments.rules(SMALL)
    gate = payments.gate(connectors=calls(5, 6))
    assert (gate.status, gate.rule, gate.decided_by, gate.approvers) == (
        "approved",
        "small",
        None,
        [],
    )
    assert kinds(gate) == ["filed", "allowed_by_rule"] and progress(gate).allowed_by == ["small"]
    assert not gate.votes.exists() and not FurtherCall.objects.exists()
    payments.redeem(gate, arguments={"amount": 5})
    with pytest.raises(AlreadyClosed, match="already approved by the rule “small”"):
        payments.vote(gate, "reviewer", approve=False)


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        ({}, {}),
        (YES_OR_NO | {"required": ["approved"], "additionalProperties": False}, {"approved": True}),
        ({"type": "boolean"}, True),
    ],
)
def test_allow_says_yes_in_the_form_that_the_gate_asks_for(payments, schema, answer):
    payments.rules(SMALL)
    gate = payments.gate(5, responseSchema=schema)
    assert (gate.status, gate.answer) == ("approved", answer)


@pytest.mark.parametrize(
    ("terms", "why"),
    [
        ({"review": {"quorum": 2}}, "its own terms"),
        ({"review": {"groups": ["finance"]}}, "its own terms"),
        ({"review": {"distinct": True}}, "its own terms"),
        ({"responseSchema": {"properties": {"note": {"type": "string"}}}}, "yes or no"),
        ({"responseSchema": {"allOf": [{"properties": {"note": {}}}]}}, "yes or no"),
        ({"responseSchema": {"type": "string"}}, "yes or no"),
        ({"connectors": ["pay"]}, "not fixed"),
        (EDITABLE, "not fixed"),
        ({"connectors": calls(5, 50)}, "No rule allows call 2"),
        ({"connectors": calls(7)}, "also applies"),
    ],
)
def test_people_decide_what_allow_may_not_and_the_gate_says_why(payments, terms, why):
    payments.rules(SMALL, requiring("seven", "call.arguments.amount == 7", cfo=1))
    gate = payments.gate(5, **terms)
    assert gate.status == "pending" and why in progress(gate).notes[0]


@pytest.mark.parametrize(
    "summary", [{"requestedBy": "proposer"}, {"onBehalfOf": "SIGNER"}, {"barred": ["deputy"]}]
)
def test_allow_does_not_apply_where_a_signer_is_barred(payments, summary):
    set_alias(payments.rules(SMALL).approved_by, "deputy", actor="test")
    gate = payments.gate(5, summary)
    assert gate.status == "pending" and "signed the policy" in progress(gate).notes[0]


def test_allow_applies_only_at_filing(world, payments):
    earlier = payments.gate(5)
    payments.rules(SMALL)
    blocked = payments.gate(5, review={"exclude": ["newcomer"]})
    assert blocked.blocked and blocked.status == "pending"
    world.person("newcomer")
    sweep()
    assert [payments.vote(gate) for gate in (earlier, blocked)] == ["pending", "pending"]
    assert not blocked.blocked


def test_allow_does_not_approve_a_gate_that_is_filed_past_its_deadline(payments, clock):
    payments.rules(SMALL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signals.gates_changed, "send", Mock(side_effect=RuntimeError))
        payments.report(suspended({"pay": {"connectors": calls(5), "timeout": 60}}))
    clock.shift(61)
    reconcile_run(Run.objects.get(run_id="run-1").pk)
    sweep()
    assert Approval.objects.get(is_proposal=False).status == "expired"


def test_a_gate_that_does_not_fit_the_budget_goes_to_people_and_is_not_charged(payments):
    budget = {"sum": "call.arguments.amount", "max": 12, "per": "24h"}
    payments.rules(SMALL | {"allow": budget})
    gates = [payments.gate(amount) for amount in (8, 5, 4)]
    assert [gate.status for gate in gates] == ["approved", "pending", "approved"]
    assert "budget" in progress(gates[1]).notes[0]
    assert payments.vote(gates[1], "reviewer") == "approved"
    assert sorted(Charge.objects.values_list("amount", flat=True)) == ["4", "8"]


def test_deny_rejects_with_its_reason(payments):
    payments.rules(HUGE, SMALL)
    gate = payments.gate(connectors=calls(5, 5000), responseSchema=YES_OR_NO)
    assert (gate.status, gate.rule, gate.comment) == ("rejected", "huge", "That is too much.")
    assert (gate.decided_by, gate.answer) == (None, {"approved": False})
    assert kinds(gate) == ["filed", "denied_by_rule"] and not gate.grants.exists()


def test_a_blocked_gate_is_denied_once_it_is_unblocked(world, payments):
    payments.rules(HUGE)
    gate = payments.gate(5000, review={"exclude": ["newcomer"]})
    assert gate.status == "pending"
    world.person("newcomer")
    sweep()
    assert payments.vote(gate) == "rejected"


def test_a_deny_that_cannot_be_evaluated_blocks_the_gate_and_quotes_no_value(payments):
    payments.rules(HUGE)
    gate = payments.gate(["sample-value"])
    assert gate.status == "pending" and "“huge”" in gate.blocked
    assert "sample-value" not in f"{gate.blocked} {gate.needs}"
    assert payments.asked(gate, "reviewer") == []
    with pytest.raises(Blocked):
        payments.vote(gate, "reviewer")
