"""A class as a gate's schema, and typed requests and run results."""

from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

from approvals.runs import resume_run
from approvals.sdk import answered, connector
from tests.docs.pages import blocks
from tests.support.bills import Bill, Payment, Receipt, bill
from tests.support.runs import older
from tests.support.runs.audited import findings
from tests.support.web.pages import Tab
from workflows.errors import InvalidAnswer
from workflows.inputs.typed import to_json
from workflows.runtime.executor import divergence
from workflows.sdk import suspend_for


@connector("typed-transfer")
def transfer(iban: str, amount: Decimal, fee: Decimal) -> Receipt:
    return Receipt(amount + fee, notes=[iban])


def paying(log):
    def flow(bill: Bill) -> Receipt:
        fields = map(answered, ["iban", "amount", "fee"])
        answer = suspend_for(bill, Payment, connectors=[transfer.call(*fields)])
        log.append(answer)
        receipt = transfer(answer.iban, answer.amount, answer.fee)
        suspend_for(receipt)
        return receipt

    return flow


@pytest.mark.parametrize(("amount", "paid"), [("10.500", "10.500"), (10.5, "10.50"), (30, "30.00")])
def test_the_answer_is_an_instance_and_sets_the_call(world, log, amount, paid):
    given = to_json(bill("10.50", tags={"b", "a"}), "It")
    run = world.start(paying(log), bill=given)
    assert world.gate(run).request == given
    run = world.approve(run, answer={"amount": amount, "iban": "de89"})
    assert world.approve(run, by=world.second).result == {
        "amount": paid,
        "terms": 0,
        "notes": ["DE89"],
    }
    assert type(log[0]) is Payment and log[0] == log[1]  # With the same random reference.
    assert findings() == []


def test_what_the_class_refuses_is_refused_when_it_is_given(world, log):
    run = world.start(paying(log), bill={"lines": []})
    with pytest.raises(InvalidAnswer) as refusal:
        world.approve(run, answer={"amount": 1, "iban": "FR76"})
    assert refusal.value.problems == [(("iban",), "We pay only within Germany.")]
    assert not world.gate(run).votes.exists()
    world.approve(run, answer={"amount": 1})
    assert log[0].iban == "DE02"


def test_the_form_shows_what_the_class_refuses_and_keeps_the_digits(world, log):
    run = world.start(paying(log), bill={"lines": []})
    tab = Tab(world.reviewer, world.gate(run))
    assert tab.press("approve", {"answer.amount": "1.250,50", "answer.iban": "FR76"}) == 400
    assert "We pay only within Germany." in tab.text
    tab.press("approve", {"answer.iban": "DE89"})
    world.advance(run)
    assert (str(log[0].amount), log[0].iban) == ("1250.50", "DE89")


def test_the_example_in_the_docs(world):
    names = {"__name__": "guide"}
    exec(*blocks("docs/reference/typed-values.md", "python"), names)
    run = world.start(names["settle_bill"], number="B-1")
    assert world.gate(run).request == {"number": "B-1", "amount": "1250.50", "due": "2027-03-01"}
    assert world.approve(run, answer={"amount": 1200.5}).result == "1200.5"


def test_a_dataclass_is_a_schema_too(world, log):
    world.approve(world.start(lambda: log.append(suspend_for({}, Receipt))), answer={"amount": "1"})
    assert log == [Receipt(Decimal(1))]


def test_a_class_that_only_the_workflow_has_stalls_the_run_until_it_is_changed(world):
    def flow(least):
        class Order(BaseModel):
            count: int

            @field_validator("count")
            @classmethod
            def enough(cls, count):
                assert count >= least
                return count

        try:
            return suspend_for({}, Order).count
        except Exception:
            return "caught"

    run = world.approve(world.start(world.define(lambda: flow(5), "order")), answer={"count": 1})
    assert (run.status, run.cause) == ("stalled", "diverged")
    assert "The answer does not fit Order: count:" in divergence(run)
    world.define(lambda: flow(1), "order")
    resume_run(run, actor=world.operator)
    assert world.advance(run).result == 1


def test_a_result_that_does_not_fit_fails_the_run_with_its_path(world):
    def flow() -> list[Receipt]:
        return [{"amount": "ten"}]

    run = world.start(flow)
    assert run.status == "failed" and "[0].amount: Input should be a valid decimal" in run.error


def test_a_run_from_before_types_ends_with_its_plain_result(world):
    def flow() -> Receipt:
        return suspend_for({})

    run = world.start(flow)
    older.upgrade(2)
    assert world.approve(run, answer={"any": "thing"}).result == {"any": "thing"}
