"""Input as people type it gives the right value, or a message."""

from zoneinfo import ZoneInfo

import pytest
import time_machine

from portal.schemaform import SchemaForm
from tests.support.web.schema_forms import SAMPLES, Inputs, messages, post, submit

NUMBER, WHOLE = {"type": "number"}, {"type": "integer"}
MONEY = SAMPLES["money-zod"]["schema"]["properties"]["amount"]
DECIMAL = {"anyOf": [NUMBER, {"type": "string"}]}
CENTS = SAMPLES["money-pydantic"]["schema"]["properties"]["amount"]
DATE, MOMENT, TIME, DURATION, EMAIL = (
    {"type": "string", "format": name}
    for name in ("date", "date-time", "time", "duration", "email")
)
ZOD_MOMENT = SAMPLES["formats-zod"]["schema"]["properties"]["sendAt"]
BERLIN = ZoneInfo("Europe/Berlin")


def typed(schema, text):
    return submit(schema, {"answer" if schema else "answer:json": text}, time_zone=BERLIN)


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (MONEY, " 19.99 ", 19.99),
        (MONEY, "19,99", 19.99),
        (MONEY, "1,234.50", 1234.5),
        (MONEY, "1.234,50", 1234.5),
        (MONEY, "1\N{NARROW NO-BREAK SPACE}234,50", 1234.5),
        (NUMBER, "1.2345", 1.2345),
        (NUMBER, "0,125", 0.125),
        (NUMBER, "\N{MINUS SIGN}.5", -0.5),
        (WHOLE, "12,34,567", 1234567),
        (WHOLE, "1'000", 1000),
        (WHOLE, "1e3", 1000),
        (WHOLE, "١٢", 12),
        (WHOLE, "9007199254740993", 9007199254740993),
        (WHOLE, "1" * 40, int("1" * 40)),
        (DECIMAL, "0.12345678901234567891", "0.12345678901234567891"),
        (CENTS, "19,99", 19.99),
        (CENTS, "12345678901234567.89", "12345678901234567.89"),
        (DATE, " 2026/3/1 ", "2026-03-01"),
        (DATE, "1 march 2026", "2026-03-01"),
        (DATE, "Mar 1, 2026", "2026-03-01"),
        (DATE, "13.02.2026", "2026-02-13"),
        (MOMENT, "2026-03-01T09:30", "2026-03-01T09:30:00+01:00"),
        (MOMENT, "2026-07-01 9:30 pm", "2026-07-01T21:30:00+02:00"),
        (MOMENT, "1 August 2026, 12:05am", "2026-08-01T00:05:00+02:00"),
        (MOMENT, "2026-03-01T09:30:00-05:00", "2026-03-01T09:30:00-05:00"),
        (ZOD_MOMENT, "2026-03-01T00:30", "2026-02-28T23:30:00Z"),
        (DURATION, "2 days, 4 hours", "P2DT4H"),
        (DURATION, "1h 5s", "PT1H0M5S"),
        (DURATION, "p1w", "P1W"),
        (EMAIL, " Pat@example.com ", "Pat@example.com"),
        ({}, '\N{BYTE ORDER MARK}{"a":\r\n 9007199254740993}', {"a": 9007199254740993}),
    ],
)
def test_typed_input_gives_the_clean_value(schema, text, value):
    form = typed(schema, text)
    assert form.errors == []
    assert repr(form.value) == repr(value)


@pytest.mark.parametrize(
    ("schema", "text", "message"),
    [
        (NUMBER, "1,234", "could mean 1234 or 1.234"),
        (WHOLE, "1.000", "could mean 1000 or 1."),
        (MONEY, "1.500", "could mean 1500 or 1.5."),
        (MONEY, "0.999", "at most 2 decimal places"),
        (CENTS, "0.999", "at most 2 decimal places"),
        (CENTS, "19.990000000000000001", "at most 2 decimal places"),
        (CENTS, "lots", "Enter a number"),
        (NUMBER, "0.12345678901234567891", "without rounding"),
        (NUMBER, "1e-999", "without rounding"),
        (NUMBER, "1,23,4", "Enter a number"),
        (NUMBER, "19 99", "Enter a number"),
        (NUMBER, "NaN", "Enter a number"),
        (NUMBER, "$5", "no unit or symbol"),
        (WHOLE, "1.5", "whole number"),
        (WHOLE, "1e9999", "4,300 digits"),
        pytest.param(WHOLE, "9" * 1_000_000, "4,300 digits", id="a million digits"),
        (DATE, "01/02/2026", "2 January 2026 or 1 February 2026"),
        (DATE, "2026-02-30", "Enter a date"),
        (MOMENT, "2026-03-01", "a date and a time"),
        (MOMENT, "2026-03-29T02:30", "clocks go forward"),
        (MOMENT, "0001-01-01T00:00", "too far away"),
        (TIME, "25:00", "Enter a time"),
        (DURATION, "1:30", "length of time"),
        (EMAIL, "pat", "an email address"),
        (EMAIL, "a\0@example.com", "NUL"),
        ({}, "hello", "line 1, column 1"),
        ({}, "NaN", "not finite"),
        ({}, "0.12345678901234567891", "without rounding"),
        ({}, '{"a": 1, "a": 2}', "used twice"),
        ({}, '"\\ud800"', "lone surrogate"),
        pytest.param({}, "[" * 100_000, "64 levels", id="deep"),
        pytest.param({}, "9" * 5_000, "4,300 digits", id="long"),
    ],
)
def test_unclear_input_gets_a_message(schema, text, message):
    form = typed(schema, text)
    assert not form.is_valid()
    assert message in messages(form)


def test_a_time_that_the_clocks_repeat_is_asked_about():
    form = typed(MOMENT, "2026-10-25T02:30")
    assert "comes twice" in messages(form)
    offsets = [attrs["value"] for _, attrs in Inputs(form).tags if attrs.get("type") == "radio"]
    assert [post(form, {"answer:offset": offset}).value for offset in offsets] == [
        "2026-10-25T02:30:00+02:00",
        "2026-10-25T02:30:00+01:00",
    ]


def test_a_time_is_read_in_the_zone_that_the_page_named():
    form = SchemaForm(MOMENT, time_zone=BERLIN)
    assert "Time zone: Europe/Berlin." in str(form)
    posted = post(form, {"answer": "2026-03-01T09:30"}, time_zone=ZoneInfo("Asia/Tokyo"))
    assert posted.value == "2026-03-01T09:30:00+01:00"


@pytest.mark.parametrize("zone", ["", "Europe", "../x", "a\0b", "tzdata.zi"])
def test_an_unknown_zone_gives_way_to_the_viewers(zone):
    form = submit(MOMENT, {"answer": "2026-03-01T09:30", "answer:zone": zone}, time_zone=BERLIN)
    assert form.value == "2026-03-01T09:30:00+01:00"


def test_a_standing_time_is_shown_in_the_viewers_zone():
    form = SchemaForm(MOMENT, initial="2026-03-01T08:00:00Z", time_zone=BERLIN)
    assert Inputs(form).data["answer"] == "2026-03-01T09:00"


@time_machine.travel("2026-07-01 12:00Z")
def test_a_time_of_day_takes_the_offset_that_is_named_beside_it():
    form = typed(TIME, "09:30")
    assert form.value == "09:30:00+02:00"
    assert "now UTC+02:00" in str(form)
