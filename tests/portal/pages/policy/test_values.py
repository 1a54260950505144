from decimal import Decimal

import pytest

from portal.pages.policy.values import read_value, write_value
from portal.schemaform.state import Unreadable


@pytest.mark.parametrize(
    ("typed", "operator", "kind", "value"),
    [
        (" 10 000,50 ", ">", "text", Decimal("10000.50")),
        ("1,5", "<", "", Decimal("1.5")),
        ("40", "==", "number", Decimal(40)),
        ('"40"', "==", "number", "40"),
        ("40", "==", "text", "40"),
        ("40", "==", "", Decimal(40)),
        ("007", "==", "", "007"),
        ("40", "startsWith", "number", "40"),
        ("\ufeffSample,\xa0 Inc. ", "==", "text", "Sample, Inc."),
        ("No", "==", "bool", False),
        ("yes", "==", "", True),
        ("yes", "==", "text", "yes"),
        ("SE, NO;DK,", "in", "", ("SE", "NO", "DK")),
        ("“Sample, Inc.”, Other", "not_in", "text", ("Sample, Inc.", "Other")),
        ("Sample, Inc.\n\nOther,\n", "in", "text", ("Sample, Inc.", "Other")),
        ("1, 2.5", "in", "number", (Decimal(1), Decimal("2.5"))),
        ("left over", "has", "", None),
    ],
)
def test_a_value_is_read_as_it_was_meant_and_written_to_read_the_same(typed, operator, kind, value):
    assert repr(read_value(typed, operator, kind)) == repr(value)
    assert read_value(write_value(value, operator, kind), operator, kind) == value


@pytest.mark.parametrize(
    ("typed", "operator", "kind", "message"),
    [
        ("1.500", "==", "", "could mean 1500 or 1.5"),
        ("1,2", "in", "number", "Put one on each line"),
        ("XX\nYY", "==", "text", "Enter one value"),
        ("X\u200bX", "==", "text", "invisible character, U.200B"),
        ("maybe", "==", "bool", "yes or no"),
        (" , ", "in", "text", "Enter the values"),
    ],
)
def test_what_could_mean_two_things_is_refused(typed, operator, kind, message):
    with pytest.raises(Unreadable, match=message):
        read_value(typed, operator, kind)
