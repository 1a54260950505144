"""Checking a run's input against its workflow's type hints."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, get_type_hints

import pydantic
from pydantic.fields import FieldInfo

from workflows.errors import InvalidInput
from workflows.schemas import read_only
from workflows.schemas.validation import summarize
from workflows.schemas.validator import MOST_PROBLEMS
from workflows.validation.numbers import as_integers
from workflows.validation.values import Json, Problems, encode, error_text, validate_for_storage

from . import uploads
from .annotations import problems_in
from .defaults import SCALARS, complete
from .hints import SchemaGenerator
from .lossy_values import lossy_conversions
from .set_ordering import Order, ascending


class Parameters:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        # Fields go by an alias, since a parameter may be called `schema`, `copy` or `_x`.
        self._names = {f"field_{index}": p.name for index, p in enumerate(named)}
        fields: dict[str, Any] = {
            field: _field(p, hints.get(p.name, Any))
            for field, p in zip(self._names, named, strict=True)
        }
        self._open = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self._model = pydantic.create_model(name, **fields)

    def schema(self) -> dict[str, Json]:
        schema = self._model.model_json_schema(schema_generator=SchemaGenerator)
        schema["additionalProperties"] = self._open
        for model in (schema, *schema.get("$defs", {}).values()):
            for name in model.get("required", ()):  # With no default, only the starter can give it.
                model.get("properties", {}).get(name, {}).pop("readOnly", None)
        return schema

    @cached_property
    def _known_schema(self) -> dict[str, Json]:
        with suppress(Exception):  # Some hints have no schema.
            return self.schema()
        return {}

    def _schema_if(self, has: Callable[[dict[str, Json]], bool]) -> dict[str, Json]:
        with suppress(Exception):  # Nor can every schema be read.
            if has(self._known_schema):
                return self._known_schema
        return {}

    @cached_property
    def _schema_if_read_only(self) -> dict[str, Json]:
        return self._schema_if(read_only.has_read_only)

    @cached_property
    def _schema_if_files(self) -> dict[str, Json]:
        return self._schema_if(uploads.has_files)

    @cached_property
    def has_sets(self) -> bool:
        return bool(self._schema_if(lambda schema: '"uniqueItems"' in encode(schema)))

    def separate_uploads(self, input: Json) -> tuple[Json, dict[str, bytes]]:
        schema = self._schema_if_files
        return uploads.separate(input, schema) if schema else (input, {})

    def arguments(
        self, input: Json, order: Order | None = ascending, *, convert_defaults: bool = True
    ) -> dict[str, Any]:
        """Retained input as keyword arguments. Text becomes a date or a Decimal, never a number.

        With no `order`, sets and defaults are left as they were parsed.
        """
        parsed, extra = self._parse(input)
        if order and not self._is_as_given(parsed, input):
            complete(parsed, order, convert_defaults=convert_defaults)
        return {name: getattr(parsed, field) for field, name in self._names.items()} | extra

    def with_defaults(self, input: Json) -> Json:
        """Check the input, and write its defaults out, so that a `uuid4` one replays the same."""
        parsed, _ = self._parse(input)
        # Not in `_parse`: a run that has started must go on reading its input as it did.
        _, changed = read_only.restore(self._schema_if_read_only, input)
        changed += lossy_conversions(input, parsed)
        _refuse(changed)
        if not self._is_as_given(parsed, input):
            complete(parsed)
            for field in self._names:
                input = self._write_out(input, parsed, field)
        return input

    def _is_as_given(self, parsed: pydantic.BaseModel, input: Json) -> bool:
        """Most inputs give every parameter as plain text or a number, with nothing to fill in."""
        return all(
            name in input
            and type(value := getattr(parsed, field)) in SCALARS
            and value == input[name]
            for field, name in self._names.items()
        )

    def _write_out(self, input: Json, parsed: pydantic.BaseModel, field: str) -> Json:
        """One parameter in full. If that would read back otherwise, as a masked secret would, then
        only what its factories made. It is left as it is if neither can be kept."""
        name = self._names[field]
        for made_only in (False, True):
            with suppress(Exception):
                value = parsed.model_dump(
                    mode="json",
                    include={field},
                    by_alias=True,
                    round_trip=True,
                    exclude_defaults=made_only,
                    warnings=False,
                )[name]
                written = input | {name: _fill(input[name], value) if made_only else value}
                if written == input:
                    break
                if self.arguments(written)[name] == getattr(parsed, field):
                    return validate_for_storage(written, "The input")
        return input

    def _parse(self, input: Json) -> tuple[pydantic.BaseModel, dict[str, Json]]:
        if not isinstance(input, dict):
            raise InvalidInput("The input must be a JSON object of the workflow's arguments.")
        extra = {key: value for key, value in input.items() if key not in self._names.values()}
        problems: Problems = [] if self._open else [((key,), "no such parameter") for key in extra]
        known = {key: value for key, value in input.items() if key not in extra}
        try:
            parsed = self._model.model_validate_json(encode(known), strict=True)
        except pydantic.ValidationError as error:
            if encode(whole := as_integers(known)) != encode(known):
                return self._parse(whole | extra)
            problems += problems_in(error, known)
        except Exception as error:
            problems += problems_in(error, known)
        _refuse(problems)
        return parsed, extra


def _field(parameter: inspect.Parameter, hint: Any) -> tuple[Any, Any]:
    if isinstance(parameter.default, FieldInfo):
        return Annotated[hint, parameter.default], pydantic.Field(alias=parameter.name)
    default = ... if parameter.default is parameter.empty else parameter.default
    return hint, pydantic.Field(default, alias=parameter.name)


def _fill(given: Json, written: Json) -> Json:
    """`given`, with the keys that only `written` has."""
    if isinstance(given, dict) and isinstance(written, dict):
        return written | {key: _fill(item, written.get(key)) for key, item in given.items()}
    if isinstance(given, list) and isinstance(written, list) and len(given) == len(written):
        return list(map(_fill, given, written))
    return given


class UnfitInput(InvalidInput):
    """`problems` pairs the path to each faulty part with what is wrong there."""

    def __init__(self, message: str, problems: Problems) -> None:
        super().__init__(message)
        self.problems = problems


def _refuse(problems: Problems) -> None:
    if problems:
        summary = error_text(summarize(problems, most=10)).removesuffix(".")
        raise UnfitInput(
            f"The input does not fit the workflow. {summary}.", problems[:MOST_PROBLEMS]
        )
