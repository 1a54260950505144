"""A connector's arguments: as the workflow gives them, as a grant holds them, and as they arrive.

The body's typed arguments are read from the grant, so it gets nothing that nobody approved.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

import pydantic
from pydantic_core import to_jsonable_python

from approvals.policy.language.numbers import to_decimal
from workflows.errors import Unretainable
from workflows.inputs.annotations import Annotation
from workflows.inputs.typed import Shape, to_json
from workflows.runtime import results, scopes
from workflows.runtime.branch import Branch
from workflows.validation.values import Json, is_same, validate_for_storage


class Signature:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.declared = inspect.signature(function)
        parameters = self.declared.parameters
        self.annotations = {key: Annotation(function, key) for key in parameters}
        self.keywords = next((k for k, p in parameters.items() if p.kind is p.VAR_KEYWORD), "")

    def from_answer(self, answer: dict[str, Json]) -> dict[str, Json] | None:
        """The whole answer as arguments, or None if it does not fit."""
        try:
            written: dict[str, Json] = to_json(Arguments(self, (), answer).given, "The answer")
        except (TypeError, Unretainable):
            return None
        return written


class Arguments:
    """Those of one call. `given` has them by name with defaults applied, so equal calls match."""

    def __init__(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._signature, self._args, self._kwargs = signature, args, kwargs
        self._bound = signature.declared.bind(*args, **kwargs)
        self._bound.apply_defaults()
        self.given = dict(self._bound.arguments)
        self._extra = self.given.pop(signature.keywords, {})
        if clash := self._extra.keys() & self.given.keys():
            raise TypeError(f"{signature.name} was given two arguments named {min(clash)}.")
        self.given |= self._extra
        branch = scopes.executing()
        is_old = isinstance(branch, Branch) and not results.converts_plain_json(branch.context.run)
        self._converts_plain = not is_old

    @cached_property
    def typed(self) -> dict[str, Annotation | None]:
        """Those that are more than plain JSON, with any annotation that says how to read each."""
        return {
            name: annotation
            for name in self.given
            if (annotation := self._annotation(name)) or not self._is_plain(name)
        }

    def write(self) -> dict[str, Json]:
        """As they are stored, or `Unretainable`."""
        what = f"An argument of {self._signature.name}"
        written: dict[str, Json] = validate_for_storage(to_json(self.given, what), what)
        for name in self.typed:
            self.check(name)
            self._read(name, written[name])
        return written

    def check(self, name: str) -> None:
        """Refuse an argument that does not fit its annotation."""
        if annotation := self._annotation(name):
            annotation.write(self.given[name], self._what(name))

    def equal(self, granted: dict[str, Json]) -> bool:
        """Whether they are the same once read, as 10.5 and "10.50" are for a `Decimal`."""
        written = to_json(self.given, "")
        if granted.keys() != written.keys():
            return False
        others = [name for name in written if not is_same(written[name], granted[name])]
        try:
            return self.typed.keys() >= set(others) and all(
                self._read(name, written[name]) == self._read(name, granted[name])
                for name in others
            )
        except Unretainable:
            return False

    def received(self, granted: dict[str, Json]) -> dict[str, Json]:
        """`granted` as the body will have it, after a model's defaults, aliases and validators."""
        received = dict(granted)
        for name in self.typed.keys() & granted.keys():
            with suppress(Unretainable):  # Then the body is never reached, or JSON cannot show it.
                value = self._read(name, granted[name])
                by_alias = to_json(value, self._what(name))
                by_name = to_jsonable_python(value, by_alias=False, serialize_unknown=True)
                received[name] = _overlaid(_overlaid(granted[name], by_name), by_alias)
        return received

    def apply(self, function: Callable[..., Any], granted: dict[str, Json]) -> Any:
        if not self.typed:
            return function(*self._args, **self._kwargs)
        bound = self._bound.arguments | {self._signature.keywords: dict(self._extra)}
        for name in self.typed:
            holder = bound[self._signature.keywords] if name in self._extra else bound
            holder[name] = self._read(name, granted[name])
        call = inspect.BoundArguments(self._signature.declared, bound)
        return function(*call.args, **call.kwargs)

    def _annotation(self, name: str) -> Annotation | None:
        parameter = self._signature.keywords if name in self._extra else name
        annotation = self._signature.annotations[parameter]
        if not annotation.is_typed:
            return None
        if not self._is_plain(name):
            return annotation
        given, declared = self.given[name], self._signature.declared.parameters[parameter]
        # `due: date = None` is a common way to write an optional one.
        is_unset = given is None and declared.default is None
        converts = self._converts_plain and not is_unset and annotation.converts(given)
        return annotation if converts else None

    def _is_plain(self, name: str) -> bool:
        return to_json(self.given[name], self._what(name)) is self.given[name]

    def _read(self, name: str, stored: Json) -> Any:
        if annotation := self.typed[name]:
            return annotation.read(stored, self._what(name))
        return _read_like(self.given[name], stored, self._what(name))

    def _what(self, name: str) -> str:
        return f"The argument {name} of {self._signature.name}"


def _overlaid(stored: Json, read: Json) -> Json:
    """Neither a number's spelling nor a default of None is a change."""
    if isinstance(stored, dict) and isinstance(read, dict):
        given = [key for key, item in read.items() if key in stored or item is not None]
        return stored | {key: _overlaid(stored.get(key), read[key]) for key in given}
    if isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        return [*map(_overlaid, stored, read)]
    number = to_decimal(stored)
    return stored if number is not None and number == to_decimal(read) else read


def _read_like(given: Any, stored: Json, what: str) -> Any:
    """With no annotation to go by, `stored` takes the types of what was `given`."""
    written = to_json(given, what)
    if written is given:
        return given if is_same(given, stored) else stored
    if isinstance(given, dict) and isinstance(stored, dict) and written.keys() == stored.keys():
        pairs = zip(given.items(), written, strict=True)
        return {key: _read_like(item, stored[text], what) for (key, item), text in pairs}
    if isinstance(given, list | tuple) and isinstance(stored, list) and len(given) == len(stored):
        items = [_read_like(*pair, what) for pair in zip(given, stored, strict=True)]
        return getattr(given, "_make", tuple)(items) if isinstance(given, tuple) else items
    if type(given) is Decimal:  # Even an equal one may be spelled otherwise.
        return Shape(Decimal).read(stored, what)
    # Only a model can hold more than its JSON shows.
    if written == stored and not isinstance(given, pydantic.BaseModel):
        return given
    return Shape(type(given)).read(stored, what)
