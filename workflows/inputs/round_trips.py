"""Whether a value that was written as JSON has read back as itself."""

from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from typing import Any

from workflows.errors import Unretainable
from workflows.validation.values import Path

from .encoding import fields_of, to_json


def first_change(
    given: Any, back: Any, path: Path = (), *, in_record: bool = False, keeps_text: bool = False
) -> Path | None:
    """Where `back` is not what was `given`: a validator changed a model's field again, or a union
    chose another class. Conversions that an annotation asks for count only if they lose something.

    With `keeps_text`, text may be meant as text, so "007" must not become the `Decimal` 7.
    """
    parts: Iterable[tuple[str | int, Any, Any]]
    if _is_instance(given) and _is_instance(back):
        generic = getattr(back, "__pydantic_generic_metadata__", {}).get("origin")
        if not isinstance(given, generic or type(back)):
            return path
        parts = ((n, getattr(given, n, None), getattr(back, n, None)) for n in fields_of(back))
        in_record = True
    elif isinstance(given, dict) and isinstance(back, dict):
        if len(back) < len(given) and not back.keys() <= given.keys():
            return path  # Two keys, such as "1" and "01", have become one.
        parts = ((str(key), item, back[key]) for key, item in given.items() if key in back)
    elif isinstance(given, list | tuple) and isinstance(back, list | tuple):
        if in_record and len(given) != len(back):
            return path
        parts = zip(range(len(given)), given, back, strict=False)
    elif isinstance(given, Decimal) and isinstance(back, float):
        return None if Decimal(repr(back)) == given else path
    elif keeps_text and isinstance(given, str) and isinstance(back, Decimal):
        return None if to_json(back, "") == given else path
    else:
        is_comparable = in_record and type(given) is type(back)
        return path if is_comparable and not _is_equal(given, back) else None
    changes = (
        first_change(a, b, (*path, key), in_record=in_record, keeps_text=keeps_text)
        for key, a, b in parts
    )
    return next((change for change in changes if change is not None), None)


def _is_instance(value: object) -> bool:
    return isinstance(value, Enum) or bool(fields_of(value))


def _is_equal(one: Any, other: Any) -> bool:
    """Some equal values are not `==`, such as times in the hour that a zone repeats."""
    try:
        return bool(one == other or to_json(one, "") == to_json(other, ""))
    except Unretainable:
        return True  # Only its model can write it, and it has no equality.
