"""A run's input reads the same on each replay: in another process, and after its models grow."""

import os
import subprocess
import sys
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, create_model

from tests.support.effects import note
from tests.support.runs import older
from workflows.runtime.executor import divergence
from workflows.sdk import parallel, step, suspend_for

LETTERS = list("qwertyuiopasdfgh")
IN_ORDER = sorted(LETTERS)
use = step(lambda value: None)


class Fleet(BaseModel):
    hosts: frozenset[str]
    spare: set[str] = set(LETTERS)


@dataclass(frozen=True)
class Rack:
    hosts: set[str]


def each_order(tags: set[str], fleet: Fleet, racks: dict[str, list[Rack]]):
    return [
        [note(tag) for tag in tags],
        list(tags - {"none"}),
        list({"a"} | tags),
        list(tags.copy()),
        list(fleet.hosts),
        list(fleet.spare),
        fleet.model_dump(mode="json")["hosts"],
        list(racks["eu"][0].hosts),
        [tags.pop() for _ in LETTERS],
    ]


def test_a_set_is_read_in_sorted_order_wherever_it_is(world):
    racks = {"eu": [{"hosts": LETTERS}]}
    run = world.start(each_order, tags=LETTERS, fleet={"hosts": LETTERS}, racks=racks)
    assert run.result == [IN_ORDER] * 9


def test_a_set_is_still_a_set(world):
    def flow(tags: set[str], frozen: frozenset[str]):
        tags.add("a")
        return [tags == {"a", "b"}, isinstance(tags, set), {frozen: 1}[frozenset("b")], f"{tags}"]

    assert world.start(flow, tags=["b"], frozen=["b"]).result == [True, True, 1, "{'a', 'b'}"]


READ_SETS = """
from datetime import date
from enum import Enum
from workflows.inputs.parameters import Parameters

Colour = Enum("Colour", {name: name for name in "abcdef"})

def flow(a: set[Colour], b: set[date], c: set[frozenset[str]], d: set[tuple[str, int] | None]): ...

print(Parameters("flow", flow).arguments({
    "a": list("abcdef"),
    "b": [f"2027-01-0{n}" for n in range(1, 9)],
    "c": [list("abc"), list("def"), list("ghi"), list("ab")],
    "d": [None, *([letter, 1] for letter in "abcdef")],
}))
"""


def test_every_process_reads_a_set_alike():
    def read(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", READ_SETS], env=environment)

    assert read("1") == read("2")


class Colour(Enum):
    RED = "red"


class Period(BaseModel):
    since: date = "2027-01-02"


@dataclass
class Budget:
    most: Decimal = "9.50"
    days: list[date] = field(default_factory=lambda: ["2027-01-02"])


def with_defaults(
    period: Period,
    budget: Budget,
    since: date = "2027-01-02",
    colour: Colour = "red",
    whole: Period = {},  # noqa: B006
    count: int = None,  # noqa: RUF013
    most: Decimal = Field("1.10"),  # noqa: B008
):
    suspend_for("?")
    return repr([period.since, budget.most, budget.days, since, colour, whole.since, count, most])


def test_a_default_arrives_as_its_hint_says(world):
    day = date(2027, 1, 2)
    run = world.approve(world.start(with_defaults, period={}, budget={}))
    expected = [day, Decimal("9.50"), [day], day, Colour.RED, day, None, Decimal("1.10")]
    assert run.result == repr(expected)


def test_a_run_of_the_first_release_reads_its_defaults_as_it_did(world):
    def flow(since: date = "2027-01-02"):
        return suspend_for({"since": since}) or since

    run = world.start(lambda: suspend_for({"since": "2027-01-02"}))
    older.upgrade(1)
    world.define(flow, "lambda")
    assert world.approve(run).result == "2027-01-02"


LOOPS = {
    "steps": (LETTERS[:4], lambda tags: [use(tag) for tag in tags]),
    "gates": (LETTERS, lambda tags: parallel({tag: lambda: None for tag in tags})),
    "results": (LETTERS, lambda tags: [note(tag) for tag in tags]),
}


@pytest.mark.parametrize(("members", "loop"), LOOPS.values(), ids=LOOPS)
def test_a_run_of_the_first_release_reads_a_set_in_the_order_of_its_journal(world, members, loop):
    elsewhere = [*set(members)][::-1]

    def as_it_ran(tags: set[str]):
        loop(elsewhere)
        suspend_for("?")

    def flow(tags: set[str]):
        loop(tags.copy())
        suspend_for("?")
        return list(tags)

    run = world.start(world.define(as_it_ran, "flow"), tags=members)
    older.upgrade(1)
    world.define(flow)
    assert world.approve(run).result == elsewhere


def test_a_run_of_the_first_release_keeps_python_s_order_of_numbers(world):
    def flow(numbers: set[int]):
        return suspend_for("?") or list(numbers)

    numbers = [n * 37 for n in range(12)]
    run = world.start(flow, numbers=numbers)
    older.upgrade(1)
    assert world.approve(run).result == list(set(numbers)) != numbers


class Awkward(BaseModel):
    """Each field but the first would read back otherwise if it were written out."""

    id: UUID = Field(default_factory=uuid4)
    note: str = None
    pin: SecretStr = SecretStr("unset")
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]


def test_a_made_default_is_fixed_beside_those_that_cannot_be_written_out(world):
    def flow(
        lines: list[Awkward],
        key: Annotated[UUID, Field(default_factory=uuid4)],
        n: int = None,  # noqa: RUF013
    ):
        suspend_for([str(lines[0].id), str(key)])
        return [lines[0].cents, lines[0].pin.get_secret_value(), lines[0].note, n]

    assert world.approve(world.start(flow, lines=[{"cents": 2}])).result == [
        200,
        "unset",
        None,
        None,
    ]


def model(name, **fields):
    return create_model(name, **fields)


def data_class(name, **fields):
    specs = [
        (key, hint, *([] if d is ... else [field(default=d)])) for key, (hint, d) in fields.items()
    ]
    return make_dataclass(name, specs)


def billing(make, **added):
    """A workflow whose input nests one model in another. Both have `added`."""
    line = make("Line", sku=(str, ...), unit=(str, "each"), **added)
    bill = make("Bill", lines=(list[line], ...), remark=(str | None, None), **added)

    def flow(bill: bill):
        use(bill)
        use({line(sku="made here").sku: line(sku="made here")})
        suspend_for("?")

    return flow


@pytest.mark.parametrize("make", [model, data_class])
@pytest.mark.parametrize("first_release", [False, True])
def test_a_model_may_gain_optional_fields_while_runs_wait(world, make, first_release):
    run = world.start(billing(make), bill={"lines": [{"sku": "a"}, {"sku": "b", "unit": "kg"}]})
    if first_release:
        for event in run.events.filter(type="step_completed"):
            event.data.pop("fields", None)
            run.events.filter(pk=event.pk).update(data=event.data)
        older.upgrade()
    world.define(billing(make, note=(str | None, None), rush=(bool, False)))
    assert world.approve(run).status == "completed"


@pytest.mark.parametrize("make", [model, data_class])
def test_a_new_field_with_a_value_or_a_new_default_is_still_a_divergence(world, make):
    def flow(line, **values):
        return lambda: [use(line(**values)), suspend_for("?")]

    run = world.start(flow(make("Line", unit=(str, "each"))))
    world.define(flow(make("Line", unit=(str, "each"), note=(str, "")), note="urgent"))
    assert "other arguments" in divergence(run)
    world.define(flow(make("Line", unit=(str, "kg"))))
    assert "other arguments" in divergence(run)
