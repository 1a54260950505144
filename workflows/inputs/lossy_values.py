"""Input that fits its type hint, but that Pydantic would silently turn into another value."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

import pydantic

from workflows import limits
from workflows.validation.values import Json, Path

# Such as 2027, 20270301 or 202703010930. A recent time in seconds has 10 digits, or 13 in ms.
_COMPACT_DATE = re.compile(r"(19|20)\d\d(\d{4}|\d{8}|\d{10})?")
_LONG_EXPONENT = re.compile(r"[\d.][eE][-+]?[\d_]{4}")
# A set's members have lost their places, so one of them stands for the type of all.
_MEMBER = "\0"


def lossy_conversions(input: Json, parsed: pydantic.BaseModel) -> Iterator[tuple[Path, str]]:
    at_risk: list[tuple[Path, Any]] = [
        (path, given) for path, given in _leaves(input, ()) if _is_at_risk(given)
    ]
    read: dict[str, object] = {}
    with suppress(Exception):  # From a serializer of the author's own.
        dumped = parsed.model_dump(by_alias=True, warnings=False) if at_risk else {}
        read = {_key(path): value for path, value in _leaves(dumped, ())}
    for path, given in at_risk:
        got = read.get(_key(path))
        if (member := read.get(_key((*path[:-1], _MEMBER)))) is not None:
            got = float(Decimal(given)) if isinstance(member, float) else member
        if isinstance(given, str) and isinstance(got, date):
            yield path, "this could be a date or seconds since 1970. Write a date as 2027-03-01"
        elif isinstance(given, int) and isinstance(got, float) and _is_rounded(given, got):
            yield path, "a float cannot hold this number without rounding it"
        elif isinstance(got, Decimal) and abs(got.adjusted()) >= limits.NUMBER_DIGITS:
            yield path, f"written out, this number has over {limits.NUMBER_DIGITS:,} digits"


def _is_at_risk(given: object) -> bool:
    if isinstance(given, str):
        return bool(_COMPACT_DATE.fullmatch(given) or _LONG_EXPONENT.search(given))
    return isinstance(given, int) and abs(given) > 2**53


def _is_rounded(given: int, got: float) -> bool:
    """A validator that changes the number on purpose is not rounding it."""
    return got == float(Decimal(given)) and given not in (got, Decimal(repr(got)))


def _leaves(value: object, path: Path) -> Iterator[tuple[Path, object]]:
    if isinstance(value, set | frozenset):
        yield from (((*path, _MEMBER), member) for member in value if member is not None)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _key(path: Path) -> str:
    return repr([str(step) for step in path])  # The key "1" may have become 1.
