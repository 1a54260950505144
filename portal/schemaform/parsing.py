"""Numbers, dates and JSON as people type them. Nothing is rounded, and nothing is guessed."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal

from django.utils.dateparse import parse_time

from portal.web.invisible_text import HIDDEN
from workflows import limits
from workflows.errors import Unretainable
from workflows.validation.numbers import parse_float
from workflows.validation.values import Json, as_json

from .state import BoundField, FormData, Option, Unreadable

_PLAIN = re.compile(r"(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,4})?")
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<gap>[., '])(?:\d{2}(?P=gap))*\d{3}(?:(?P=gap)\d{3})*)"
    r"(?:(?!(?P=gap))[.,](?P<fraction>\d+))?"
)
_TWO_READINGS = re.compile(r"([1-9]\d{0,2})[.,](\d{3})")
_TYPED_CLOCK = re.compile(
    r"(?P<clock>\d\d?:\d\d(:\d\d([.,]\d{1,6})?)?) ?(?P<half>[AP]M)? ?"
    r"(?P<offset>Z|UTC|[+-]\d\d:?\d\d)?"
)
_DATE_SPELLINGS = (
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %B %Y",
    "%d %b %Y",
    "%B %d %Y",
    "%b %d %Y",
)
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_TOO_LONG = f"A number can have at most {limits.NUMBER_DIGITS:,} digits."


def read_decimal(text: str) -> Decimal:
    """A lone point or comma marks the decimals. See `two_readings` for when it may not."""
    if len(text.strip()) > 2 * limits.NUMBER_DIGITS:
        raise Unreadable(_TOO_LONG)
    sign, digits = _signed(text)
    if _PLAIN.fullmatch(digits):
        number = Decimal(sign + digits.replace(",", "."))
    elif found := _GROUPED.fullmatch(digits):
        number = Decimal(
            f"{sign}{found['whole'].replace(found['gap'], '')}.{found['fraction'] or ''}"
        )
    else:
        raise Unreadable("Enter a number in digits, with no unit or symbol.")
    if abs(number.adjusted()) >= limits.NUMBER_DIGITS:
        raise Unreadable(_TOO_LONG)
    return number


def two_readings(text: str) -> tuple[str, str] | None:
    """1.500 is 1500 where a point marks thousands, and 1.5 elsewhere. So is 1,500."""
    sign, digits = _signed(text.strip()[:100])
    if not (found := _TWO_READINGS.fullmatch(digits)):
        return None
    whole, rest = sign.lstrip("+") + found[1], found[2]
    return whole + rest, f"{whole}.{rest}".rstrip("0").rstrip(".")


def ask_which(data: FormData, bound: BoundField, text: str, faults: Mapping[str, list[str]]) -> str:
    """The one of `two_readings(text)` that the person has chosen, among those with no `faults`.

    Only a point that cannot mark thousands needs no question. Even where 1500 alone fits, 1.500
    may be a slip for 1.50.
    """
    large, small = two_readings(text) or ("", "")
    fitting = [reading for reading in (large, small) if not faults.get(reading)]
    mark = "point" if "." in text else "comma"
    if not fitting:  # The field's rules will say what is wrong.
        return small if mark == "point" else large
    if mark == "point" and large not in fitting:
        return small
    chosen = data.get(f"{bound.name}:meant")
    bound.show["question"] = "meant"
    bound.options = [
        Option(reading, f"{reading} (the {mark} marks {what})", reading == chosen)
        for reading, what in ((large, "thousands"), (small, "decimals"))
        if reading in fitting
    ]
    if chosen in fitting:
        return chosen
    advice = "Choose which one you mean."
    for unfit in {large, small}.difference(fitting):
        advice = f"Check what you typed, since {unfit} does not fit. {faults[unfit][0]}"
    raise Unreadable(f"{text.strip()} could mean {large} or {small}. {advice}")


def read_date(text: str, prompt: str) -> date:
    words = " ".join(re.sub(r"[-/.,]", " ", text).split())[:40]
    readings = set()
    for spelling in _DATE_SPELLINGS:
        with suppress(ValueError):
            readings.add(datetime.strptime(words, spelling).date())
    if len(readings) > 1:
        days = " or ".join(f"{day.day} {day:%B %Y}" for day in sorted(readings))
        raise Unreadable(f"This could mean {days}. Type the one that you mean.")
    if not readings:
        raise Unreadable(prompt)
    return readings.pop()


def read_clock(text: str, prompt: str) -> time:
    found = _TYPED_CLOCK.fullmatch(" ".join(text.upper().split()))
    with suppress(ValueError):
        if found and (clock := parse_time(found["clock"])):
            if found["half"]:
                if not 1 <= clock.hour <= 12:
                    raise Unreadable(prompt)
                clock = clock.replace(hour=clock.hour % 12 + 12 * (found["half"] == "PM"))
            offset = (found["offset"] or "").replace("UTC", "Z")
            return time.fromisoformat(clock.isoformat() + offset)
    raise Unreadable(prompt)


def read_json(text: str) -> Json:
    try:
        value = json.loads(
            text.removeprefix("\N{BYTE ORDER MARK}"),
            parse_float=parse_float,
            object_pairs_hook=_object,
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


def _signed(text: str) -> tuple[str, str]:
    """The sign and the rest, with the digits of any script as 0 to 9."""
    text = " ".join(text.translate(_SIGNS).split())
    text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)
    sign = text[0] if text.startswith(("+", "-")) else ""
    return sign, text.removeprefix(sign).lstrip()


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(value := dict(pairs)) < len(pairs):
        raise Unreadable("The same name is used twice within one pair of braces. Remove one.")
    return value
