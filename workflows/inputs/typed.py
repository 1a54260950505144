"""Typed values at a wait: its request as JSON, a type as its schema, and its typed answer."""

import inspect
import sys
from contextlib import suppress
from functools import reduce
from typing import Any, get_origin

from workflows.errors import InvalidAnswer, Unretainable
from workflows.schemas import answers
from workflows.validation import values
from workflows.validation.values import Json, error_text, validate_for_storage

from . import hints
from .annotations import Misfit, parse
from .encoding import to_json, without_added_fields

__all__ = ["Misfit", "Shape", "conform", "matches", "to_json"]


def matches(presented: object, stored: Json) -> bool:
    """Whether `presented` would be kept as an equal of `stored`, but for fields that its models
    have gained since, and that hold their defaults."""
    if values.is_same(presented, stored):
        return True
    try:
        written = to_json(presented, "The value")
    except Unretainable:
        return False
    return values.is_same(without_added_fields(presented, written, stored), stored)


class Shape:
    """What an answer must look like: a JSON Schema, or a type, whose instance the answer is."""

    def __init__(self, schema_or_type: Any) -> None:
        self._given = schema_or_type
        self.is_type = isinstance(schema_or_type, type) or get_origin(schema_or_type) is not None

    @property
    def schema(self) -> Json:
        """Not yet validated, and not to be changed. Raises `Unretainable` if a type has none."""
        if not self.is_type:
            return self._given
        try:
            return hints.compiled(self._given).schema
        except Exception as error:
            why = error_text(error).partition("\n")[0]
            raise Unretainable(f"{self._name} cannot be a schema: {why}") from None

    @property
    def model(self) -> str:
        """The name by which `conform` finds the class in any process. Empty if there is none."""
        if not isinstance(self._given, type):
            return ""
        name = f"{self._given.__module__}:{self._given.__qualname__}"
        return name if _find(name) is self._given else ""

    @property
    def _name(self) -> str:
        given = self._given
        return given.__name__ if isinstance(given, type) else inspect.formatannotation(given)

    def read(self, answer: Json, what: str) -> Any:
        """An instance of the type, or `Misfit`. With a JSON Schema, the answer as it is."""
        if not self.is_type:
            return answer
        return parse(hints.compiled(self._given), answer, what, self._name)


def conform(model: str, schema: Json, answer: Json, what: str = "The answer") -> Json:
    """Put an answer that fits `schema` through the class that it came from, which `model` names.

    Raises `InvalidAnswer` if the class refuses it. Otherwise it returns the answer as the workflow
    will have it, converted and with its defaults, so that grants and replay agree with that.
    A class that this process lacks has no say.
    """
    if not model or not (shape := Shape(_find(model))).is_type:
        return answer
    try:
        instance = shape.read(answer, what)
        written = to_json(instance, what)
    except Misfit as misfit:
        raise InvalidAnswer(str(misfit), misfit.problems) from None
    except Unretainable:
        return answer
    if isinstance(answer, dict) and isinstance(written, dict):
        written = answer | written  # A key that the model ignores may set a connector's argument.
    with suppress(Unretainable):
        kept, found = answers.examine(schema, validate_for_storage(written, what))
        if not found and to_json(shape.read(kept, ""), "") == to_json(instance, ""):
            return kept
    return answer


def _find(model: str) -> Any:
    """Only among the modules that are already imported."""
    module, _, path = model.partition(":")
    try:
        return reduce(getattr, path.split("."), sys.modules[module])
    except (KeyError, AttributeError):
        return None
