"""What Pydantic leaves undone in a run's input: converting defaults, and ordering sets."""

import dataclasses
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

import pydantic

from .set_ordering import Order, ascending, in_order

SCALARS = frozenset({str, int, float, bool, type(None)})


def complete(parsed: Any, order: Order = ascending, *, convert_defaults: bool = True) -> None:
    """Change a parsed model, or a list, in place."""
    seen = set()  # A validator may have linked the parts in a circle.

    def completed(value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        if type(value) in (set, frozenset):
            return in_order(type(value)(map(completed, value)), order)
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(completed, value))
        is_record = isinstance(value, pydantic.BaseModel) or dataclasses.is_dataclass(type(value))
        if not (is_record or isinstance(value, list | deque | dict)) or id(value) in seen:
            return value
        seen.add(id(value))
        if is_record:
            for name, is_default in _fields(value).items():
                new = held = getattr(value, name, None)
                if is_default and convert_defaults:
                    new = _convert(type(value), name, held)
                if (new := completed(new)) is not held:
                    object.__setattr__(value, name, new)
        else:
            for key in list(value) if isinstance(value, dict) else range(len(value)):
                value[key] = completed(value[key])
        return value

    completed(parsed)


def _fields(record: Any) -> dict[str, bool]:
    """By name, whether each holds a default that nothing has checked."""
    if isinstance(record, pydantic.BaseModel):
        checks_all = record.model_config.get("validate_default")
        return {
            name: not (name in record.model_fields_set or checks_all or field.validate_default)
            for name, field in type(record).model_fields.items()
        }
    return {
        field.name: getattr(record, field.name, None)
        == (field.default_factory() if callable(field.default_factory) else field.default)
        for field in dataclasses.fields(record)
    }


def _convert(owner: type, name: str, default: object) -> object:
    try:
        return default if default is None else _converter(owner, name)(default)
    except Exception:
        return default  # One that does not fit its hint marks "not given", as None often does.


@cache
def _converter(owner: type, name: str) -> Callable[[object], object]:
    if issubclass(owner, pydantic.BaseModel):
        hint, config = owner.model_fields[name].rebuild_annotation(), owner.model_config
    else:
        hint, config = get_type_hints(owner)[name], None
    # In a tuple, since an adapter takes no config for a bare model.
    adapter: Any = pydantic.TypeAdapter(tuple[hint], config=config)  # type: ignore[valid-type]
    return lambda default: adapter.validate_python((default,), strict=False)[0]
