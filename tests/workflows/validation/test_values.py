import enum
import json
from collections import OrderedDict
from datetime import date
from decimal import Decimal

import pytest
from django.utils.safestring import mark_safe
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.capped import capped, nest
from workflows import limits
from workflows.errors import Unretainable
from workflows.validation.values import (
    as_json,
    digest,
    encode,
    error_text,
    validate_bytes,
    validate_for_storage,
    validate_text,
)

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=12,
)


def cycle():
    value = {}
    value["self"] = [value]
    return value


def padded(value, size):
    return [value, "a" * (size - len(encode([value, ""]).encode()))]


@settings(derandomize=True, deadline=None, database=None)
@given(json_values)
def test_a_value_reads_the_same_before_and_after_storage(value):
    kept = as_json(value, "It")
    assert repr(kept) == repr(json.loads(encode(kept))) == repr(value)


def test_subclasses_and_tuples_become_what_storage_gives_back():
    colour = enum.Enum("Colour", {"RED": "red"}, type=str).RED
    level = enum.IntEnum("Level", ["LOW"]).LOW
    value = OrderedDict([("z", (colour, level, mark_safe("<b>"))), (colour, -0.0), ("a", "\0")])
    kept = validate_for_storage(value, "It")
    assert repr(kept) == "{'z': ['red', 1, '<b>'], 'red': -0.0, 'a': '\\x00'}"
    assert type(kept["z"][2]) is str


def test_changing_the_original_does_not_change_what_was_kept():
    value = {"lines": [1]}
    kept = validate_for_storage(value, "It")
    value["lines"].append(2)
    assert kept == {"lines": [1]}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (Decimal(1), "type Decimal"),
        (date(2030, 1, 1), "type date"),
        (b"x", "type bytes"),
        ({1}, "type set"),
        ({1: 2}, "key of type int"),
        (float("nan"), "not finite"),
        (float("-inf"), "not finite"),
        ("\ud800", "lone surrogate"),
        ({"\udfff": 1}, "lone surrogate"),
    ],
    ids=range(9),
)
def test_a_refusal_names_the_cause_and_the_place(bad, cause):
    with pytest.raises(Unretainable, match=rf"^The request .*{cause}.*\(at lines\[1\]\.sku\)\.$"):
        validate_for_storage({"lines": [0, {"sku": bad}]}, "The request")


@pytest.mark.parametrize(
    "build",
    [
        lambda: "",
        lambda: 'é😀\n\0"' * 50_000,
        lambda: [0] * 500_000,
        lambda: [-2.2250738585072014e-308] * 41_000,
        lambda: [[], {}, None, False, True] * 40_000,
        lambda: {str(n): n for n in range(70_000)},
        lambda: [10**4299] * 240,
    ],
    ids=["ascii", "escapes", "zeros", "floats", "empties", "keys", "integers"],
)
def test_the_size_limit_is_exact(build):
    assert capped(lambda: len(validate_for_storage(padded(build(), limits.VALUE_BYTES), "It"))) == 2
    over = capped(lambda: validate_for_storage(padded(build(), limits.VALUE_BYTES + 1), "It"))
    assert over == "Unretainable: It is larger than the limit of 1 MiB."


@pytest.mark.parametrize(
    "value",
    [nest(64), nest(64, lambda inner: {"a": inner}), 10**4300 - 1, -(10**4300) + 1],
    ids=["arrays", "objects", "integer", "negative"],
)
def test_a_value_at_a_limit_is_kept(value):
    assert capped(lambda: digest(json.loads(encode(validate_for_storage(value, "It"))))) == digest(
        value
    )


OVER = {
    "one level": (lambda: nest(65), "64 levels"),
    "many levels": (lambda: nest(200_000), "64 levels"),
    "cycle": (cycle, "contains itself"),
    "shared lists": (lambda: nest(60, lambda inner: [inner, inner]), "1 MiB"),
    "shared empties": (lambda: nest(60, lambda inner: {"a": inner, "": inner}, {}), "1 MiB"),
    "shared text": (lambda: ["a" * 10**6] * 10**6, "1 MiB"),
    "shared integers": (lambda: [10**4299] * 10**6, "1 MiB"),
    "widest floats": (lambda: [-2.2250738585072014e-308] * 42_000, "1 MiB"),
    "long text": (lambda: "a" * 10**8, "1 MiB"),
    "one digit": (lambda: 10**4300, "4,300 digits"),
    "many digits": (lambda: -1 << 10**8, "4,300 digits"),
}


@pytest.mark.parametrize(("build", "limit"), OVER.values(), ids=OVER)
def test_a_value_past_a_limit_is_refused_by_name(build, limit):
    told = capped(lambda: validate_for_storage(build(), "It"))
    assert told.startswith("Unretainable") and limit in told


def test_the_file_limit_is_exact():
    assert capped(lambda: len(validate_bytes(b"a" * limits.FILE_BYTES, "It"))) == limits.FILE_BYTES
    assert "limit of 10 MiB" in capped(lambda: validate_bytes(b"a" * (limits.FILE_BYTES + 1), "It"))


def test_text_for_a_column_is_kept_up_to_its_limit():
    assert validate_text("é" * 5, "It", 5) == "é" * 5
    for text, cause in [
        ("é" * 6, "limit of 5"),
        ("\0", "NUL"),
        ("\ud800", "surrogate"),
        (1, "int"),
    ]:
        with pytest.raises(Unretainable, match=cause):
            validate_text(text, "It", 5)


def test_a_digest_tells_values_apart_but_not_their_spelling():
    assert digest({"a": 10, "b": [2**70]}) == digest({"b": (2**70,), "a": 10.0})
    assert digest([1e16, -0.0]) == digest([10**16, 0]) and digest(1e16) == digest(10**16)
    different = [True, 1, "1", [1], 0, False, None, 2**64, 2**64 + 1, {"a": 1}, 1.5]
    assert len(set(map(digest, different))) == len(different)


def test_error_text_is_always_storable():
    class Unprintable(Exception):
        def __str__(self):
            return str(self)

    assert "could not be turned into text" in error_text(Unprintable())
    assert "could not be turned into text" in error_text(ValueError(10**5000))
    assert error_text(ValueError("a\0b\ud800é")) == "a\\0b\\ud800é"
    assert error_text("é" * 10**7) == "é" * limits.ERROR_CHARACTERS
