"""Typed values to JSON and back, with no run."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Any, Generic, NamedTuple, NotRequired, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AliasChoices, AliasPath, BaseModel, Field, SecretStr, create_model

from tests.support.bills import Bill, Currency, Line, Payment, Receipt, Terms, bill
from workflows.errors import InvalidAnswer, Unretainable
from workflows.inputs.annotations import Annotation
from workflows.inputs.typed import Shape, conform, matches, to_json
from workflows.schemas.answers import check_answer
from workflows.validation.values import as_json, decode, encode

T = TypeVar("T")


def returning(hint):
    def function(): ...

    function.__annotations__["return"] = hint
    return Annotation(function)


def round_trip(hint, value):
    annotation = returning(hint)
    return annotation.read(decode(encode(as_json(annotation.write(value, "It"), "It"))), "It")


def model(**fields):
    return create_model("Model", **fields)


def holding(hint, value, field=...):
    return model(part=(hint, field)).model_construct(part=value)


OFFSETS = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
KEYS = [
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    (date, st.dates()),
    (UUID, st.uuids()),
    (Currency, st.sampled_from(Currency)),
    (str, st.text()),
    (int, st.integers()),
]
HASHABLE = [
    *KEYS,
    (datetime, st.datetimes(timezones=st.none() | OFFSETS)),
    (time, st.times()),
    (timedelta, st.timedeltas()),
    (Terms, st.sampled_from(Terms)),
    (Line, st.builds(Line, st.text(), KEYS[0][1])),
]
LEAVES = [
    *HASHABLE,
    (float, st.floats(allow_nan=False, allow_infinity=False)),
    (bool, st.booleans()),
]


@st.composite
def nested(draw, inner):
    """A hint that holds others, with a strategy for its values."""
    (hint, values), (other, others) = draw(inner), draw(inner)
    key, keys = draw(st.sampled_from(KEYS))
    member, members = draw(st.sampled_from(HASHABLE))
    record = draw(st.sampled_from(["model", "dataclass"]))
    made = (
        model(first=(hint, ...), second=(other, ...))
        if record == "model"
        else make_dataclass("Record", [("first", hint), ("second", other)])
    )
    choices = [
        (made, st.builds(made, first=values, second=others)),
        (list[hint], st.lists(values, max_size=3)),
        (dict[key, hint], st.dictionaries(keys, values, max_size=3)),
        (tuple[hint, Decimal], st.tuples(values, KEYS[0][1])),
        (set[member], st.sets(members, max_size=3)),
        (hint | None, st.none() | values),
    ]
    return draw(st.sampled_from(choices))


@given(st.recursive(st.sampled_from(LEAVES), nested, max_leaves=6), st.data())
def test_any_typed_value_comes_back_equal_and_is_written_the_same_again(typed, data):
    hint, values = typed
    for _ in range(3):
        value = data.draw(values)
        back = round_trip(hint, value)
        assert back == value
        assert encode(to_json(back, "It")) == encode(to_json(value, "It"))
        assert matches(back, to_json(value, "It"))


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (Decimal("10.50"), "10.50"),
        (Decimal("12345678901234567890123456789012.89"), "12345678901234567890123456789012.89"),
        (Decimal("12000.00").normalize(), "12000"),
        (holding(list[Decimal], [Decimal("0E-8")]), {"part": ["0.00000000"]}),
        (Decimal("1E+999999999"), "1E+999999999"),
        (datetime(2027, 3, 1, 9, 30, tzinfo=UTC), "2027-03-01T09:30:00Z"),
        (timedelta(days=2, microseconds=5), "P2DT0.000005S"),
        ({10, 9}, [9, 10]),
        ({date(2027, 3, 1): Terms.NET_30, 7: None}, {"2027-03-01": 30, "7": None}),
        (Receipt(Decimal("1.0")), {"amount": "1.0", "terms": 0, "notes": []}),
        (holding(PurePosixPath, PurePosixPath("a/b")), {"part": "a/b"}),
        (pydantic.RootModel[set[int]]({10, 9}), [9, 10]),
    ],
)
def test_how_values_are_written(value, written):
    assert to_json(value, "It") == written


def test_plain_json_is_returned_as_it_is():
    plain = {"a": [1, 2.5, None, ("x", Currency.EUR)]}
    assert to_json(plain, "It") is plain


def test_a_models_sets_are_written_the_same_in_every_process():
    code = (
        "from tests.support.bills import bill; from workflows.inputs.typed import to_json;"
        "import json; print(json.dumps(to_json([bill(tags=set('abcdefgh'))], '')[0]['tags']))"
    )
    seeded = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=seeded)
    assert json.loads(printed) == list("abcdefgh")


def looped():
    value = [Decimal(1)]
    value.append(value)
    return value


def doubling():
    value = [Decimal(1)]
    for _ in range(60):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("value", "told"),
    [
        ({"lines": [Line("a", Decimal("NaN"))]}, r"not finite \(at lines\[0\]\.amount\)"),
        (holding(list[float], [1.0, float("inf")]), r"not finite \(at part\[1\]\)"),
        (holding(dict[str, SecretStr], {"a": SecretStr("x")}), r"never stored \(at part\.a\)"),
        ([holding(Any, {"a": object()})], r"type object \(at \[0\]\.part\.a\)"),
        ({1: "a", "1": "b"}, "two keys that are the same"),
        ({(1, 2): "a"}, "a key of type tuple"),
        ([b"x"], r"type bytes \(at \[0\]\)"),
        (time(tzinfo=timezone(timedelta(seconds=30))), "offset is not in whole minutes"),
        (Bill, "type ModelMetaclass"),
        (looped, "contains itself"),
        (doubling, "larger than the limit"),
    ],
)
def test_what_cannot_be_written_is_refused_with_its_path(value, told):
    with pytest.raises(Unretainable, match=told):
        to_json(value() if value in (looped, doubling) else value, "It")


@pytest.mark.parametrize(
    ("field", "key"),
    [
        (Field(alias="Total"), "Total"),
        (Field(serialization_alias="Total"), "part"),
        (Field(validation_alias="Total"), "Total"),
        (Field(validation_alias=AliasChoices("Total", "sum")), "Total"),
        (Field(validation_alias=AliasPath("sums", 0)), "part"),
    ],
)
def test_a_field_is_stored_under_the_name_that_its_model_reads(field, key):
    value = holding(Decimal, Decimal("1.50"), field)
    assert to_json(value, "It") == {key: "1.50"}
    assert round_trip(type(value), value).part == Decimal("1.50")


class Row(TypedDict):
    amount: Decimal
    due: NotRequired[date]


class Pair(NamedTuple):
    amount: Decimal
    due: date


class Page(BaseModel, Generic[T]):
    items: list[T]


class Invoice(Bill):
    vendor: str = "Acme"


class Vat(Enum):
    FULL = Decimal("0.19")


class Strict(BaseModel, strict=True):
    amount: Decimal
    due: date = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def as_it_is(cls, given):
        return given


@dataclass
class Loose:
    due: "date" = None


REPEATED_HOUR = datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("hint", "value", "back"),
    [
        (Decimal, 0, Decimal(0)),
        (Decimal, 0.1, Decimal("0.1")),
        (Decimal, "007.50", Decimal("7.50")),
        (Receipt, {"amount": "1.50"}, Receipt(Decimal("1.50"))),
        (list[Row], [{"amount": Decimal("1.0"), "x": 1}], [{"amount": Decimal("1.0"), "x": 1}]),
        (Pair, (Decimal(1), date.min), Pair(Decimal(1), date.min)),
        (Iterable[Decimal], [Decimal(1)], [Decimal(1)]),
        (Page[Terms], Page(items=[Terms.NOW]), Page[Terms](items=[Terms.NOW])),
        (Bill, Invoice(**dict(bill("1"))), bill("1")),
        ("list[Decimal] | None", [Decimal("1.0")], [Decimal("1.0")]),
        (dict[Terms, Vat], {Terms.NOW: Vat.FULL}, {Terms.NOW: Vat.FULL}),
        (Strict, Strict(amount=Decimal(1)), Strict(amount=Decimal(1))),
        (Loose, Loose(), Loose()),
        (dict, {"amount": Decimal("1.50")}, {"amount": "1.50"}),
        (Decimal | str, Decimal("1.50"), Decimal("1.50")),
    ],
)
def test_a_value_comes_back_as_its_annotation_says(hint, value, back):
    assert repr(round_trip(hint, value)) == repr(back)


def test_a_time_in_a_zone_comes_back_with_its_offset():
    value = holding(datetime, REPEATED_HOUR)
    assert round_trip(type(value), value).part.isoformat() == "2027-10-31T02:30:00+01:00"


def test_a_set_comes_back_sorted():
    assert list(round_trip(Bill, bill(tags=set("hgfedcba"))).tags) == list("abcdefgh")


def test_a_quoted_annotation_is_found_in_a_closure_and_behind_a_partial():
    @dataclass
    class Local:
        amount: Decimal

    def load(amount) -> "Local":
        return Local(amount)

    assert Annotation(partial(load, 1)).read({"amount": "1"}, "It") == Local(Decimal(1))


def test_standard_types_may_be_imported_only_for_type_checkers():
    module = {}
    exec("def load() -> 'Mapping[UUID, Decimal]': ...", module)
    read = Annotation(module["load"]).read({str(UUID(int=7)): "1.50"}, "It")
    assert read == {UUID(int=7): Decimal("1.50")}


@dataclass
class Paid:
    reference: str


@dataclass
class Bounced:
    reference: str


Cents = model(cents=(Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)], ...))


@pytest.mark.parametrize(
    ("hint", "value", "told"),
    [
        (Bill, {"lines": [{"sku": "a", "amount": "x"}]}, r"fit Bill: lines\[0\]\.amount: Input"),
        (list[Bill | None], [{}], r"\[0\]\.lines: Field required"),
        (Decimal, None, "does not fit Decimal"),
        (Decimal, "NaN", "finite"),
        (float, Decimal("1.5"), "does not fit float"),
        (list[Paid | Bounced], [Bounced("r")], r"as something else \(at \[0\]\)"),
        (tuple[date, float], (date.min, Decimal("12345678901234567.89")), r"else \(at \[1\]\)"),
        (dict[str, Decimal | str], {"sum": Decimal(1), "number": "007"}, r"else \(at number\)"),
        (dict[int, Decimal], {"1": "10", "01": "20"}, "as something else"),
        (Cents, Cents(cents=1), r"read back from Model as something else \(at cents\)"),
        (Cents, {"cents": 1}, r"as something else \(at cents\)"),
        ("Money", Decimal(1), "cannot be read as Money: Money is not defined"),
        (subprocess.Popen, Decimal(1), "Pydantic cannot read that type"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_path(hint, value, told):
    with pytest.raises(Unretainable, match=told):
        returning(hint).write(value, "It")


def test_a_request_matches_though_its_model_has_gained_a_field_with_a_default():
    stored = to_json({"bills": [bill("1.50")], "receipt": Receipt(Decimal(1))}, "It")
    del stored["receipt"]["notes"]

    def request(notes=(), **fields):
        invoice = Invoice(**dict(bill("1.50")) | fields)
        return {"bills": [invoice], "receipt": Receipt(Decimal(1), notes=list(notes))}

    assert matches(request(), stored)
    assert matches(request(vendor="Acme"), stored)
    assert not matches(request(vendor="Other"), stored)
    assert not matches(request(notes=["late"]), stored)
    assert not matches(request(due=date.min), stored)
    assert not matches(request() | {"more": None}, stored)


def accepted(kind, answer):
    shape = Shape(kind)
    return conform(shape.model, shape.schema, check_answer(shape.schema, answer))


@pytest.mark.parametrize(
    ("hint", "given", "told"),
    [
        (date, "1/2/2027", 'part: the value is not a "date", such as 2026-03-01.'),
        (date | None, "1/2/2027", 'part: the value is not a "date", such as 2026-03-01.'),
        (datetime | None, "2027-03-01 09:30", "such as 2026-03-01T09:30:00Z."),
        (Decimal, None, "part: the value must be a number or a string."),
        (Decimal | None, [], "part: the value must be a number, a string or null."),
        (Annotated[Decimal, Field(gt=0)] | None, -1, "the minimum of 0"),
        (Currency | None, "eur", 'part: the value is not one of "EUR" or "USD".'),
        (Line | None, {"sku": "a", "amount": None}, "part.amount: the value must be a number"),
        (Line | None, {"sku": "a" * 10_000}, 'part: "amount" is a required property.'),
    ],
    ids=lambda part: str(part)[:30],
)
def test_a_refused_answer_says_where_and_what_is_expected(hint, given, told):
    with pytest.raises(InvalidAnswer) as refusal:
        accepted(model(part=(hint, ...)), {"part": given})
    assert told in str(refusal.value)


@pytest.mark.parametrize(
    ("answer", "path", "told"),
    [
        ({"amount": "ten"}, ("amount",), "not a plain number"),
        ({"amount": "NaN"}, ("amount",), "not a finite number"),
        ({"amount": "-1"}, ("amount",), "minimum"),
        ({"amount": "1.005"}, ("amount",), "multiple of 0.01"),
        ({"amount": 1, "iban": "FR76"}, ("iban",), "We pay only within Germany."),
        ({"amount": 1, "fee": 2}, (), "The fee is more than the amount."),
    ],
)
def test_a_shape_finds_what_its_schema_or_its_validators_refuse(answer, path, told):
    with pytest.raises(InvalidAnswer) as refusal:
        accepted(Payment, answer)
    ((at, problem),) = refusal.value.problems
    assert at == path and told in problem


@pytest.mark.parametrize("amount", [0.07, 19.99, 1234567.89, "19.990", 20])
def test_two_decimal_places_take_every_amount_in_cents(amount):
    assert accepted(Payment, {"amount": amount})["amount"] == str(amount)


def test_a_class_has_its_say_only_if_it_is_found():
    shape, answer = Shape(Payment), {"amount": 1, "iban": "FR76"}
    with pytest.raises(InvalidAnswer, match=r"iban: We pay only within Germany\.$"):
        conform(shape.model, shape.schema, answer)
    assert conform("not.imported:Payment", shape.schema, answer) == answer
    assert Shape(Cents).model == ""


def test_a_type_with_no_schema_is_refused():
    with pytest.raises(Unretainable, match="Popen cannot be a schema"):
        _ = Shape(subprocess.Popen).schema
