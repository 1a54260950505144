"""What an annotation means for a stored value.

One that names a type which JSON lacks is *typed*: the value is converted to it, and must fit,
unless it is plain JSON that fits as it stands. Any other says nothing about plain JSON.
"""

import inspect
from collections.abc import Callable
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
from .encoding import is_json, to_json
from .round_trips import first_change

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

    def converts(self, plain: Json) -> bool:
        """False if it allows this JSON as it stands, as `Decimal | str` does "007"."""
        if not self.is_typed or isinstance(self._compiled, str):
            return False
        try:  # On a copy, which a validator may change.
            read = self._compiled.adapter.validate_python(as_json(plain, ""), strict=True)
        except Exception:
            return True
        return not is_json(read)

    def write(self, value: object, what: str) -> Json:
        """JSON that `read` will take, with its defaults written out. It is not yet screened."""
        given = to_json(value, what)
        if given is value and not self.converts(given):
            return given
        first = self.read(as_json(given, what), what)
        if not self.is_typed or isinstance(self._compiled, str):
            return given
        stored = to_json(first, what)
        changed = first_change(value, first, keeps_text=self._compiled.has_text_or_decimal)
        if changed is None and stored != given:
            changed = first_change(first, self.read(stored, what), in_record=True)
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
