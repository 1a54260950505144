"""Typed results of steps and workflows, at first execution and on replay."""

import subprocess
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import Field

from approvals.runs import resume_run
from tests.support.bills import Bill, Currency, Receipt, bill
from tests.support.runs import older
from workflows.runtime.executor import divergence
from workflows.sdk import StepFailed, Unretainable, step, suspend_for


def giving(hint, value):
    @step(name="load")
    def load() -> hint:
        return value

    return load


def around_a_gate(load, log):
    def flow():
        try:
            log.append(load())
        except Exception as error:
            log.append(error)
        suspend_for({})

    return flow


def test_a_model_is_stored_as_json_and_is_the_same_on_replay(world, log):
    value = bill("10.50", due=date(2027, 3, 1), tags={"b", "a"})
    run = world.approve(world.start(around_a_gate(giving(Bill, value), log)))
    assert log == [value, value] and log[0] is not value
    assert world.events(run, "step_completed")[0].data["result"] == {
        "id": "00000000-0000-0000-0000-000000000007",
        "lines": [{"sku": "sku-0", "amount": "10.50"}],
        "due": "2027-03-01",
        "currency": "EUR",
        "tags": ["a", "b"],
    }


def test_a_default_that_a_factory_makes_is_fixed(world, log):
    world.approve(world.start(around_a_gate(giving(Bill, {"lines": []}), log)))
    assert log[0].id == log[1].id


def test_an_async_step_is_typed_too(world, log):
    @step
    async def rate() -> Decimal:
        return Decimal("1.10")

    world.approve(world.start(around_a_gate(rate, log)))
    assert list(map(repr, log)) == ["Decimal('1.10')"] * 2


class Row(TypedDict):
    number: int


@pytest.mark.parametrize(
    ("hint", "value", "back"),
    [
        (float, 1, 1),
        (tuple[int, int], (1, 2), [1, 2]),
        (str, None, None),
        (int, "7", "7"),
        (Row, {"other": 1}, {"other": 1}),
        (str, Currency.EUR, "EUR"),
        ("OnlyForTypeCheckers", {"a": 1}, {"a": 1}),
        ("any words at all", 1, 1),
        (subprocess.Popen, [], []),
        (Literal["a"], "b", "b"),
        (Annotated[float, Field(gt=0)], -1, -1),
        (Annotated[dict, Field(examples=[{"type": "date"}])], None, None),
    ],
)
def test_plain_json_is_not_held_to_a_plain_or_unreadable_annotation(world, log, hint, value, back):
    world.approve(world.start(around_a_gate(giving(hint, value), log)))
    assert repr(log) == repr([back, back])


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Decimal | str, "007"),
        (date | str, "2027-03-01"),
        (float | date, 1),
        (set[str] | list[str], ["b", "a", "a"]),
        (Receipt | dict, {"amount": "1", "reference": "r"}),
        (list[dict[str, Decimal | str]], [{"number": "007"}]),
    ],
)
def test_plain_json_that_its_annotation_allows_is_not_converted(world, log, hint, value):
    def flow() -> hint:
        around_a_gate(giving(hint, value), log)()
        return value

    run = world.approve(world.start(flow))
    assert repr([*log, run.result]) == repr([value] * 3)


def test_a_run_from_before_types_keeps_its_plain_json(world, log):
    def flow():
        suspend_for({})
        log.append([giving(Currency, Currency.EUR)(), giving(date, "soon")()])
        log.append(giving(Decimal, Decimal("1.0"))())
        suspend_for({})

    run = world.start(flow)
    older.upgrade(2)
    assert world.approve(world.approve(run), by=world.second).status == "completed"
    assert repr(log) == repr([["EUR", "soon"], Decimal("1.0")] * 2)


def test_a_result_that_does_not_fit_is_an_error_that_names_its_path(world, log):
    load = giving(Bill, {"lines": [{"sku": "a", "amount": "ten"}]})
    world.approve(world.start(around_a_gate(load, log)))
    for error in log:
        assert isinstance(error, StepFailed) and isinstance(error, Unretainable)
        assert "The result of load does not fit Bill: lines[0].amount: Input" in str(error)


@pytest.mark.parametrize(
    ("before", "value", "after", "told"),
    [
        (Receipt, Receipt(Decimal(1)), Bill, "does not fit Bill: lines: Field required"),
        (str, "soon", date, "does not fit date"),
        (Decimal, Decimal("1.5"), int, "does not fit int"),
        (Decimal, Decimal("1.5"), "Money", "Money is not defined"),
    ],
)
def test_a_stored_result_that_no_longer_fits_stalls_the_run(world, log, before, value, after, told):
    run = world.start(around_a_gate(giving(before, value), log))
    world.define(around_a_gate(giving(after, None), log))
    assert told in divergence(run)
    run = world.approve(run)
    assert (run.status, run.cause, log) == ("stalled", "diverged", [value])

    world.define(around_a_gate(giving(before, None), log))
    resume_run(run, actor=world.operator)
    assert (world.advance(run).status, log) == ("completed", [value, value])


def test_a_step_can_gain_a_type_while_its_run_waits(world, log):
    run = world.start(around_a_gate(giving(dict, {"amount": "1.50"}), log))
    world.define(around_a_gate(giving(Receipt, None), log))
    world.approve(run)
    assert log[1] == Receipt(Decimal("1.50"))
