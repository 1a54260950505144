"""Type hints as Pydantic needs them: resolved, rewritten where it falls short, and compiled."""

import inspect
import typing
from collections import ChainMap, abc
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, EnumType
from functools import cached_property, lru_cache, partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Union, cast, get_args, get_origin, get_type_hints
from uuid import UUID

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from workflows.validation.values import Json, encode, is_same

from .encoding import to_json

# What Pydantic calls the types that JSON lacks, and that are stored.
_TYPED = frozenset(
    {"decimal", "date", "time", "datetime", "timedelta", "uuid", "enum"}
    | {"set", "frozenset", "dataclass", "model"}
)
_NOT_SCHEMAS = ("default", "metadata")
# Linters move these imports under `if TYPE_CHECKING`, where annotations cannot find them.
_STANDARD_NAMES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Decimal,
        UUID,
        date,
        datetime,
        time,
        timedelta,
        abc.Iterable,
        abc.Mapping,
        abc.Sequence,
    )
}


class SchemaGenerator(GenerateJsonSchema):
    """Tells a `Decimal` from `float | str`, so that forms keep its digits as they were typed."""

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> dict[str, Json]:
        described = super().decimal_schema(schema)
        match described:
            case {"anyOf": [number, _]}:
                number["format"] = "decimal"
                if (places := schema.get("decimal_places")) is not None:
                    number.setdefault("multipleOf", float(Decimal(1).scaleb(-places)))
        return described


class Compiled:
    def __init__(self, hint: Any) -> None:
        self.adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(_rewritten(hint))
        self.adapter.rebuild()  # Raises if a name in it is undefined.
        nodes = list(_nodes(self.adapter.core_schema))
        self.is_typed = any(map(_is_typed, nodes))
        self.has_text_or_decimal = any(map(_is_text_or_decimal, nodes))

    @cached_property
    def schema(self) -> dict[str, Json]:
        return self.adapter.json_schema(schema_generator=SchemaGenerator)


def compiled(hint: Any) -> Compiled:
    try:
        hash(hint)
    except TypeError:
        return Compiled(hint)
    return _cached(hint, repr(hint))


@lru_cache(maxsize=512)
def _cached(hint: Any, spelling: str) -> Compiled:
    """Unions are equal in any order, but are read in the order of their `spelling`."""
    return Compiled(hint)


def resolved(written: Any, function: Callable[..., Any]) -> Any:
    """One annotation by itself, since another may use a name that only a type checker has."""
    function = inspect.unwrap(function)
    while isinstance(function, partial):
        function = inspect.unwrap(function.func)
    code = function if inspect.isroutine(function) else type(function).__call__
    module = getattr(code, "__globals__", {})
    names = ChainMap(dict(_captured(code)), module, _STANDARD_NAMES)
    alone = SimpleNamespace(__annotations__={"it": written})
    return get_type_hints(alone, module, names, include_extras=True)["it"]


def _captured(function: Any) -> Iterator[tuple[str, Any]]:
    for number, cell in enumerate(getattr(function, "__closure__", None) or ()):
        with suppress(ValueError):  # Not assigned yet.
            yield function.__code__.co_freevars[number], cell.cell_contents


def _rewritten(hint: Any, within: tuple[Any, ...] = ()) -> Any:
    """Pydantic does not take Python 3.11's own `TypedDict`, drops the other keys of any, reads an
    `Iterable` only once, and does not find an enum's member by its value as JSON."""
    members: Any = hint if isinstance(hint, EnumType) else ()
    if not all(isinstance(member.value, str) for member in members):
        return Annotated[hint, pydantic.BeforeValidator(partial(_member, hint))]
    if typing_extensions.is_typeddict(hint):
        return hint if hint in within else _open_typed_dict(hint, (*within, hint))
    origin, given = get_origin(hint), get_args(hint)
    if origin in (None, typing.Literal):
        return hint
    if origin is Annotated:
        return Annotated[_rewritten(given[0], within), *given[1:]]
    parts = tuple(_rewritten(part, within) for part in given)
    if origin in (abc.Iterable, abc.Collection):
        return list[parts] if parts else list  # type: ignore[valid-type]
    if parts == given:
        return hint
    return (Union if origin is UnionType else origin)[parts]


def _member(kind: Any, stored: Json) -> Any:
    """As an object's key, a number has become text."""
    for member in kind:
        if is_same(written := to_json(member.value, ""), stored) or encode(written) == stored:
            return member
    return stored


def _open_typed_dict(hint: Any, within: tuple[Any, ...]) -> Any:
    fields = {}
    for key, part in get_type_hints(hint, include_extras=True).items():
        is_marked = get_origin(part) in (typing.Required, NotRequired)
        is_required = is_marked or key in hint.__required_keys__
        part = _rewritten(part, within)
        fields[key] = part if is_required else NotRequired[part]
    made = cast(Any, typing_extensions.TypedDict)(hint.__name__, fields)
    made.__doc__ = hint.__doc__
    made.__pydantic_config__ = {"extra": "allow"} | getattr(hint, "__pydantic_config__", {})
    return made


def _nodes(schema: object) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        is_node = isinstance(schema.get("type"), str)  # Otherwise its keys are a class's fields.
        schema = [part for key, part in schema.items() if not (is_node and key in _NOT_SCHEMAS)]
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from _nodes(part)


def _is_typed(node: dict[str, Any]) -> bool:
    match node:
        case {"type": "literal", "expected": list(choices)}:
            return any(isinstance(choice, Enum) for choice in choices)
        case {"type": "dict", "keys_schema": {"type": "int" | "bool"}}:
            return True
        case {"type": str(kind)}:
            return kind in _TYPED
    return False


def _is_text_or_decimal(node: dict[str, Any]) -> bool:
    kinds = [part.get("type") for part in _nodes(node.get("choices"))]
    return node.get("type") == "union" and "str" in kinds and "decimal" in kinds
