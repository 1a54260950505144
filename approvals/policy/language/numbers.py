"""Amounts, whether they arrive as numbers or as text, without the errors of floats."""

import math
import re
from decimal import Decimal

from .. import limits

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_LONGEST_TEXT = 400


def to_decimal(value: object) -> Decimal | None:
    """None unless it is a finite number, or text that spells one plainly."""
    if isinstance(value, str):
        is_number = len(value) <= _LONGEST_TEXT and _NUMBER.fullmatch(value)
        return Decimal(value) if is_number else None
    if isinstance(value, float):
        return Decimal(repr(value)) if math.isfinite(value) else None
    return Decimal(value) if isinstance(value, int) and not isinstance(value, bool) else None


def to_double(value: object) -> float:
    """CEL's `double`, but it never rounds onto or past a number that a condition can hold.

    A float would make "100.00000000000000001" equal to 100, and "-inf" less than any limit.
    """
    exact = to_decimal(value)
    if exact is None or math.isinf(nearest := float(exact)):
        raise ValueError("Not a number.")
    shortest = Decimal(repr(nearest))
    if shortest == exact or significant_digits(shortest) > limits.DIGITS:
        return nearest
    return math.nextafter(nearest, math.inf if exact > shortest else -math.inf)


def unless_number(value: object) -> object:
    if to_decimal(value) is not None:
        raise ValueError("A number.")
    return value


def alike(value: object, other: object) -> bool:
    """Raises if one is a number and the other, or an item of it, is text that spells a number."""
    if to_decimal(value) is not None:
        for item in other if isinstance(other, dict | list) else [other]:
            if isinstance(item, str) != isinstance(value, str):
                unless_number(item)
    return True


def significant_digits(number: Decimal) -> int:
    return len("".join(map(str, number.as_tuple().digits)).strip("0"))


def is_amount(number: Decimal) -> bool:
    """Whether a budget can count it: not negative, and of a size that adds up quickly."""
    places = -int(number.as_tuple().exponent)
    return number >= 0 and max(number.adjusted() + 1, places) <= limits.AMOUNT_DIGITS
