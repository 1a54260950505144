"""Numbers and JSON as people type them. Nothing is rounded, and nothing ambiguous is guessed."""

import json
import re
from decimal import Decimal

from portal.hidden import HIDDEN
from workflows import limits
from workflows.errors import Unretainable
from workflows.values import Json, as_json

from .sheet import Unreadable

_PLAIN = re.compile(r"(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,4})?")
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<gap>[., '])(?:\d{2}(?P=gap))*\d{3}(?:(?P=gap)\d{3})*)"
    r"(?:(?!(?P=gap))[.,](?P<fraction>\d+))?"
)
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_TOO_LONG = f"A number can have at most {limits.NUMBER_DIGITS:,} digits."


def read_decimal(text: str, *, thousandths: bool = True) -> Decimal:
    """`thousandths=False` is for a field that has none, where 1.500 may well mean 1500."""
    text = " ".join(text.translate(_SIGNS).split())
    if len(text) > 2 * limits.NUMBER_DIGITS:
        raise Unreadable(_TOO_LONG)
    sign = text[0] if text.startswith(("+", "-")) else ""
    digits = text.removeprefix(sign).lstrip()
    found = re.fullmatch(r"([1-9]\d{0,2})([.,])(\d{3})", digits)
    if found and (found[2] == "," or not thousandths):
        small = f"{sign}{found[1]}.{found[3]}".rstrip("0").rstrip(".")
        large = f"{sign}{found[1]}{found[3]}"
        if small == text:
            raise Unreadable(f"This has too many decimal places. If you mean {large}, type that.")
        raise Unreadable(f"{text} could mean {large} or {small}. Type the one that you mean.")
    if _PLAIN.fullmatch(digits):
        number = Decimal(sign + digits.replace(",", "."))
    elif found := _GROUPED.fullmatch(digits):
        number = Decimal(
            f"{sign}{found['whole'].replace(found['gap'], '')}.{found['fraction'] or 0}"
        )
    else:
        raise Unreadable("Enter a number in digits, with no unit or symbol.")
    if abs(number.adjusted()) >= limits.NUMBER_DIGITS:
        raise Unreadable(_TOO_LONG)
    return number


def exact_number(number: Decimal) -> int | float | None:
    """The JSON number that reads back as `number`, if there is one."""
    if number == number.to_integral_value():
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else None


def read_json(text: str) -> Json:
    try:
        value = json.loads(
            text.removeprefix("\N{BYTE ORDER MARK}"), parse_float=_float, object_pairs_hook=_object
        )
        return as_json(value, "This")
    except json.JSONDecodeError as error:
        raise Unreadable(
            f"This is not valid JSON: look at line {error.lineno}, column {error.colno}. "
            'Text goes in straight double quotes, "like this".'
        ) from None
    except RecursionError:
        raise Unreadable(
            f"This is nested deeper than the limit of {limits.VALUE_DEPTH} levels."
        ) from None
    except (ValueError, ArithmeticError):
        raise Unreadable(_TOO_LONG) from None
    except Unretainable as error:
        raise Unreadable(str(error)) from None


def write_json(value: Json) -> str:
    """Indented JSON in which every character can be seen."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return HIDDEN.sub(lambda found: json.dumps(found[0])[1:-1], text)


def _float(text: str) -> float:
    if Decimal(repr(float(text))) != Decimal(text):
        raise Unreadable(f"The number {text[:40]} cannot be kept without rounding it.")
    return float(text)


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(value := dict(pairs)) < len(pairs):
        raise Unreadable("The same name is used twice within one pair of braces. Remove one.")
    return value
