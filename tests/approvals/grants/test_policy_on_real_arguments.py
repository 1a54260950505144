"""Rules see what the connector's body gets, where that is more than the gate shows."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from approvals.gates.decisions import decide
from approvals.runs import retry_run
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


class Order(BaseModel):
    amount: Decimal = Field(validation_alias="total")
    country: Annotated[str, AfterValidator(str.upper)] = "DE"
    urgent: bool = True
    discount: int | None = None


@connector("order", idempotent=True)
def place(order: Order):
    log.append(order)
    if order.country == "ZZ":
        raise OSError("down")


def ordering(order: dict):
    suspend_for({}, connectors=[place.call(order)])
    place(order)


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


@pytest.mark.parametrize(
    ("when", "order", "status"),
    [
        (f"{A}.order.country == 'XX'", {"amount": 5, "country": "xx"}, "stalled"),
        (f"has({A}.order.urgent) && {A}.order.urgent", {"amount": 5}, "stalled"),
        (f"{A}.order.amount > 100", {"amount": 5, "total": 500}, "stalled"),
        (f"{A}.order.amount > 100", {"amount": 5}, "completed"),
        (f"has({A}.order.discount) && {A}.order.discount > 10", {"amount": 5}, "completed"),
    ],
)
def test_plain_json_is_judged_as_its_model_reads_it(world, log, when, order, status):
    run = world.approve(world.start(under(world, ordering, when), order=order))
    assert (run.status, len(log)) == (status, int(status == "completed")), run.error
    assert status == "completed" or run.cause == "policy"


def test_a_new_attempt_is_judged_as_its_model_reads_it(world, log):
    run = world.approve(world.start(ordering, order={"amount": 5, "country": "zz"}))
    set_policy(run.workflow, [{"name": "r", "when": f"{A}.order.country == 'ZZ'", "deny": "No."}])
    run = world.advance(retry_run(run, actor=world.operator))
    assert (run.cause, len(log)) == ("policy", 1)


@pytest.mark.parametrize(("total", "status"), [(5, "completed"), (90, "stalled")])
def test_a_call_costs_no_more_than_its_budget_was_charged(world, log, total, status):
    budget = {"sum": f"{A}.order.amount", "max": 10, "per": "24h"}
    workflow = under(world, ordering, "call.connector == 'order'", allow=budget)
    run = world.advance(world.start(workflow, order={"amount": 5, "total": total}))
    assert run.status == status, run.error
