"""Rules see what the connector's body gets, where that is more than the gate shows."""

import pytest

from approvals.gates.decisions import decide
from approvals.sdk import answered, connector
from tests.support.effects import log
from tests.support.policies import set_policy
from workflows.errors import InvalidAnswer
from workflows.sdk import suspend_for

A = "call.arguments"


@connector("wire")
def wire(amount, country="DE", urgent=True):
    log.append((amount, country))


def whole():
    wire(**suspend_for({}, connectors=[wire.call(answered())]))


def under(world, function, when, **effect):
    workflow = world.define(function)
    set_policy(workflow, [{"name": "r", "when": when, **(effect or {"deny": "No."})}])
    return workflow


def test_a_whole_answer_may_leave_out_an_argument_that_has_a_default(world, log):
    run = world.start(under(world, whole, f"{A}.country == 'XX'"))
    with pytest.raises(InvalidAnswer, match="forbids this answer"):
        decide(world.gate(run), actor=world.reviewer, approve=True, answer={"country": "XX"})
    decide(world.gate(run), actor=world.reviewer, approve=True, answer={"amount": 5})
    assert (world.advance(run).status, log) == ("completed", [(5, "DE")])


def test_a_default_that_a_rule_denies_is_refused_while_the_answer_can_still_change(world, log):
    run = world.start(under(world, whole, f"has({A}.urgent) && {A}.urgent"))
    with pytest.raises(InvalidAnswer, match="forbids this answer"):
        decide(world.gate(run), actor=world.reviewer, approve=True, answer={"amount": 5})
    answer = {"amount": 5, "urgent": False}
    decide(world.gate(run), actor=world.reviewer, approve=True, answer=answer)
    assert world.advance(run).status == "completed"
