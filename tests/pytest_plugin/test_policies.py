"""A test can put a policy in force, through the actions that people use."""

from datetime import timedelta
from decimal import Decimal

import pytest

from approvals.errors import InvalidPolicy, NotEligible
from approvals.sdk import Review, answered
from tests.support.effects import pay
from workflows.sdk import suspend_for

pytestmark = pytest.mark.django_db

AMOUNT = "double(call.arguments.amount)"
PLACES = [{"count": 2, "groups": ["finance"]}, {"count": 1, "groups": ["cfo"]}]
LARGE = {"name": "large", "when": f"{AMOUNT} > 1000", "require": PLACES}
BUDGET = {"sum": "call.arguments.amount", "max": Decimal("100"), "per": "24h"}
SMALL = {"name": "small", "when": f"{AMOUNT} <= 100", "allow": BUDGET}


def payment(amount: int, groups: tuple[str, ...] = ()):
    suspend_for({}, connectors=[pay.call(amount)], review=Review(groups=groups))
    return pay(amount)


def test_approve_finds_as_many_people_as_an_answer_turns_out_to_need(countersign, define):
    @define
    def offer():
        schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
        return pay(suspend_for({}, schema, connectors=[pay.call(answered("amount"))])["amount"])

    countersign.policy(offer, {"rules": [LARGE]})
    run = countersign.start(offer)
    run.gate().approve({"amount": 5000})
    assert (run.result, run.closed_gates()[0].rule) == (5000, None)


def test_named_people_fill_only_the_places_of_their_groups(countersign, define):
    countersign.policy(define(payment), [LARGE])
    run = countersign.start(payment, amount=5000, groups=["sales"])
    with pytest.raises(NotEligible):
        run.gate().approve(by=countersign.person("intern"))
    run.gate().approve(by=["seller", countersign.person("chief", groups=["cfo"])])
    assert countersign.describe().splitlines() == [
        "The run of payment is suspended.",
        "  It waits at the gate 'payment'. The rule 'large' needs 2 more from finance.",
    ]
    run.gate().approve()
    assert run.status == "completed"


def test_a_budget_follows_the_clock(countersign, define):
    countersign.policy(define(payment), [SMALL])
    countersign.policy("payment", [SMALL])
    first, second = (countersign.start(payment, amount=60) for _ in range(2))
    assert ([gate.rule for gate in first.closed_gates()], first.result) == (["small"], 60)
    assert second.status == "suspended"
    countersign.advance(timedelta(hours=25))
    assert countersign.start(payment, amount=60).status == "completed"


def test_open_gates_are_judged_again_and_a_bad_rule_is_refused(countersign, define):
    run = countersign.start(define(payment), amount=5000)
    with pytest.raises(InvalidPolicy, match="typo"):
        countersign.policy(payment, [{"name": "typo", "when": "call.(", "deny": "No."}])
    countersign.policy(payment, [{"name": "stop", "when": f"{AMOUNT} > 1", "deny": "No."}])
    assert (run.status, run.error) == ("rejected", "Rejected by the rule “stop”: No.")
