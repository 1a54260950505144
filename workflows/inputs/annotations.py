"""What an annotation means for a stored value.

One that names a type which JSON lacks is *typed*: the value is converted to it, and must fit. Any
other says nothing about plain JSON, which is stored and read as it is.
"""

import inspect
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cached_property
from typing import Any

import pydantic

from workflows.errors import Unretainable
from workflows.schemas.validation import summarize
from workflows.schemas.validator import MOST_PROBLEMS
from workflows.validation.values import (
    Json,
    Path,
    Problems,
    as_json,
    encode,
    error_text,
    refusal,
    safe_path,
)

from . import hints
from .defaults import complete
from .encoding import fields_of, to_json

_NONE = inspect.Signature.empty
_USUAL = (_NONE, None, str, int, float, bool, dict, list)  # Known to be plain without compiling.


class Misfit(Unretainable):
    """A value does not fit its type. `problems` pairs each faulty part's path with its fault."""

    def __init__(self, message: str, problems: Problems) -> None:
        super().__init__(message)
        self.problems = problems


class Annotation:
    """That of a function's result, or of one of its parameters. It is resolved on first use."""

    def __init__(self, function: Callable[..., Any], parameter: str | None = None) -> None:
        self._function, self._parameter = function, parameter

    @cached_property
    def written(self) -> Any:
        if isinstance(self._function, type) and not self._parameter:
            return self._function
        try:
            signature = inspect.signature(self._function)
        except (ValueError, NameError):  # A built-in, or a name that Python 3.14 looks up now.
            return _NONE
        if self._parameter:
            return signature.parameters[self._parameter].annotation
        return signature.return_annotation

    @property
    def shown(self) -> str:
        if isinstance(self.written, type):
            return self.written.__name__
        is_text = isinstance(self.written, str)
        return str(self.written) if is_text else inspect.formatannotation(self.written)

    @cached_property
    def _compiled(self) -> hints.Compiled | str:
        """Or why it cannot be used."""
        try:
            return hints.compiled(self._hint())
        except NameError as error:
            return f"{error.name} is not defined in its module when the code runs"
        except Exception:
            return "Pydantic cannot read that type"

    def _hint(self) -> Any:
        if self.written is _NONE:
            return Any
        hint = hints.resolved(self.written, self._function)
        if self._parameter:
            kind = inspect.signature(self._function).parameters[self._parameter].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                return tuple[hint, ...]  # type: ignore[valid-type]
        return hint

    @property
    def is_usable(self) -> bool:
        return not isinstance(self._compiled, str)

    @cached_property
    def is_typed(self) -> bool:
        if self.written in _USUAL:
            return False
        return not isinstance(self._compiled, str) and self._compiled.is_typed

    def write(self, value: object, what: str) -> Json:
        """JSON that `read` will take, with its defaults written out. It is not yet screened."""
        given = to_json(value, what)
        if given is value and not self.is_typed:
            return given
        first = self.read(as_json(given, what), what)
        if not self.is_typed:
            return given
        stored = to_json(first, what)
        changed = _first_change(value, first, (), in_record=False)
        if changed is None and stored != given:
            changed = _first_change(first, self.read(stored, what), (), in_record=True)
        if changed is not None:
            raise refusal(what, f"would read back from {self.shown} as something else", changed)
        return stored

    def read(self, stored: Json, what: str) -> Any:
        """Raises `Misfit`. If the annotation is not typed, `stored` is only checked."""
        if isinstance(self._compiled, str):
            reason = f"{what} cannot be read as {self.shown}: {self._compiled}."
            raise Misfit(error_text(reason), [((), self._compiled)])
        strict = not self.is_typed
        value = parse(self._compiled, stored, what, self.shown, strict=strict, by_name=True)
        return value if self.is_typed else stored


def parse(
    compiled: hints.Compiled,
    stored: Json,
    what: str,
    shown: str,
    strict: bool = False,
    **options: Any,
) -> Any:
    """Not `strict` even for a strict model, whose "before" validator would make it refuse text."""
    try:
        held = [compiled.adapter.validate_json(encode(stored), strict=strict, **options)]
        complete(held)
        return held[0]
    except Exception as error:
        problems = problems_in(error, stored)
    summary = summarize(problems).removesuffix(".")
    raise Misfit(error_text(f"{what} does not fit {shown}: {summary}."), problems)


def problems_in(error: Exception, value: Json) -> Problems:
    if isinstance(error, pydantic.ValidationError):
        return [_problem(found, value) for found in error.errors()[:MOST_PROBLEMS]]
    # From a validator of the author's own.
    return [((), f"Checking it raised {type(error).__name__}: {error_text(error)}")]


def _problem(error: Any, value: Json) -> tuple[Path, str]:
    """Pydantic's location also names the members of unions, which are no part of the path."""
    path = []
    for number, part in enumerate(error["loc"], 1):
        if (isinstance(value, dict) and part in value) or (
            isinstance(value, list) and part in range(len(value))
        ):
            path.append(part)
            value = value[part]
        elif error["type"] == "missing" and number == len(error["loc"]):
            path.append(part)
    message = error["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
    return safe_path(tuple(path)), error_text(message)


def _first_change(given: Any, back: Any, path: Path, in_record: bool) -> Path | None:
    """Where `back` is not what was `given`: a validator changed a model's field again, or a union
    chose another class. Conversions that an annotation asks for do not count."""
    parts: Iterable[tuple[str | int, Any, Any]]
    if _is_instance(given) and _is_instance(back):
        generic = getattr(back, "__pydantic_generic_metadata__", {}).get("origin")
        if not isinstance(given, generic or type(back)):
            return path
        parts = ((n, getattr(given, n, None), getattr(back, n, None)) for n in fields_of(back))
        in_record = True
    elif isinstance(given, dict) and isinstance(back, dict):
        parts = ((str(key), item, back[key]) for key, item in given.items() if key in back)
    elif isinstance(given, list | tuple) and isinstance(back, list | tuple):
        if in_record and len(given) != len(back):
            return path
        parts = zip(range(len(given)), given, back, strict=False)
    else:
        is_comparable = in_record and type(given) is type(back)
        return path if is_comparable and not _is_equal(given, back) else None
    changes = (_first_change(a, b, (*path, key), in_record) for key, a, b in parts)
    return next((change for change in changes if change is not None), None)


def _is_instance(value: object) -> bool:
    return isinstance(value, Enum) or bool(fields_of(value))


def _is_equal(one: Any, other: Any) -> bool:
    """Some equal values are not `==`, such as times in the hour that a zone repeats."""
    try:
        return bool(one == other or to_json(one, "") == to_json(other, ""))
    except Unretainable:
        return True  # Only its model can write it, and it has no equality.
