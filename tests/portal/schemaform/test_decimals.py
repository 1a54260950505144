"""A `Decimal` keeps the digits that were typed."""

from decimal import Decimal

import pydantic
import pytest

from tests.support.web.schema_forms import Inputs, messages, submit
from workflows.inputs.typed import Shape


class Payment(pydantic.BaseModel):
    amount: Decimal = pydantic.Field(gt=0, decimal_places=2)
    rate: Decimal | None = pydantic.Field(None, le=10**9)


SCHEMA = Shape(Payment).schema


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("1234.50", "1234.50"),
        ("1.234,50", "1234.50"),
        ("1,234,567", "1234567"),
        ("19,99", "19.99"),
        ("1e3", "1000"),
        ("12345678901234567890.10", "12345678901234567890.10"),
    ],
)
def test_it_is_stored_as_text(typed, stored):
    form = submit(SCHEMA, {"answer.amount": typed, "answer.rate": f"-{typed}"})
    assert form.value == {"amount": stored, "rate": f"-{stored}"}
    assert Inputs(form).data["answer.amount"] == typed


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("0.999", "Use at most 2 decimal places."),
        ("0.00", "Enter more than 0."),
        ("NaN", "Enter a number in digits"),
        ("1.500", "could mean 1500 or 1.5"),
        ("7,105", "Check what you typed, since 7.105 does not fit. Use at most 2 decimal places."),
        ("", "Enter a number."),
    ],
)
def test_what_does_not_fit_is_refused_at_its_field(typed, message):
    form = submit(SCHEMA, {"answer.amount": typed})
    assert message in messages(form) and form.errors[0][0] == ("amount",)


def test_a_large_bound_is_written_in_groups():
    assert "At most 1,000,000,000." in str(submit(SCHEMA))


@pytest.mark.parametrize("amount", ["1.500", "12.50", 12.5])
def test_an_earlier_amount_comes_back_as_it_was(amount):
    assert submit(SCHEMA, initial={"amount": amount}).value == {"amount": amount}
