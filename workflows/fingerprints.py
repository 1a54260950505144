"""What stands for a call's arguments in the journal, so that replay can tell if they changed."""

import dataclasses
import json

import pydantic
import pydantic_core

from .controller import Branch
from .values import Json

_DEEPEST = 20


def fingerprint(branch: Branch, arguments: object) -> str:
    """Keyed, since arguments may hold a secret."""
    try:
        text = _encode(arguments)
    except (TypeError, ValueError, RecursionError):
        text = _encode(_comparable(arguments, 0))
    return branch.controller.derive("arguments", text)


def _stand_in(value: object) -> Json:
    """Dates, decimals and models count by value. Any other object counts by its type."""
    if isinstance(value, set | frozenset):
        return sorted(_encode(_comparable(item, 0)) for item in value)
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, type):
        return value.__qualname__
    if isinstance(value, pydantic.BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if hasattr(value, "__next__"):  # Reading an iterator would use it up.
        return type(value).__name__
    try:
        return pydantic_core.to_jsonable_python(value)
    except Exception:
        return type(value).__name__


def _comparable(value: object, depth: int) -> Json:
    """For what `_encode` cannot take: keys that do not sort, huge numbers, great depth."""
    if depth > _DEEPEST:
        return None
    if isinstance(value, dict):
        pairs = ([_comparable(part, depth + 1) for part in pair] for pair in value.items())
        return sorted(_encode(pair) for pair in pairs)
    if isinstance(value, list | tuple):
        return [_comparable(item, depth + 1) for item in value]
    if isinstance(value, int):
        return hex(value)
    if value is None or isinstance(value, str | float):
        return value
    return _comparable(_stand_in(value), depth + 1)


_encode = json.JSONEncoder(sort_keys=True, default=_stand_in).encode
