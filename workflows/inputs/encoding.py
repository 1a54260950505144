"""Writing typed values as plain JSON, the same in every process."""

import dataclasses
import math
import re
from collections import deque
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import pydantic
import pydantic_core
from pydantic.fields import FieldInfo

from workflows import limits
from workflows.errors import Unretainable
from workflows.validation.values import TOO_DEEP, TOO_LARGE, Json, Path, encode, error_text, refusal

from .set_ordering import ascending

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
# Past this, a `Decimal` keeps its exponent, so that a short one cannot become huge.
_MOST_ZEROS = 40
_MINUTE = timedelta(minutes=1)
_SECRETS = (pydantic.SecretStr, pydantic.SecretBytes, pydantic.Secret)


def to_json(value: object, what: str) -> Json:
    """`value` as JSON, or `Unretainable` with the path. If it is JSON already, it is returned.

    Nothing is screened: `validate_for_storage` follows.
    """
    if type(value) in _AS_THEY_ARE:
        return value
    writer = _Writer(what)
    written = writer.write(value, ())
    return written if writer.has_converted else value


def is_json(value: object) -> bool:
    """Whether it is just as JSON is read, with no enum member or tuple."""
    if type(value) is dict:
        return all(type(key) is str and is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(is_json, value))
    return type(value) in _AS_THEY_ARE or type(value) is float


def fields_of(value: Any) -> dict[str, FieldInfo | None]:
    """The fields that are stored of a model or dataclass. Any other value has none."""
    if (known := getattr(type(value), "__pydantic_fields__", None)) is not None:
        return {name: field for name, field in known.items() if not field.exclude}
    if dataclasses.is_dataclass(type(value)):
        return dict.fromkeys(field.name for field in dataclasses.fields(value))
    return {}


def without_added_fields(value: Any, written: Json, stored: Json) -> Json:
    """`written`, which is `value` as JSON, less the fields at their default that `stored` lacks."""
    if isinstance(value, pydantic.RootModel):
        value = value.root
    if isinstance(value, list | tuple) and isinstance(written, list) and isinstance(stored, list):
        is_aligned = len(value) == len(written) == len(stored)
        return list(map(without_added_fields, value, written, stored)) if is_aligned else written
    if not (isinstance(written, dict) and isinstance(stored, dict)):
        return written
    names = {_read_as(field) or name: name for name, field in fields_of(value).items()}
    parts = {key: getattr(value, name, None) for key, name in names.items()}
    if isinstance(value, dict):
        parts = dict(zip(written, value.values(), strict=False))
    return {
        key: without_added_fields(parts.get(key), item, stored.get(key))
        for key, item in written.items()
        if key in stored or key not in names or not _holds_default(value, names[key])
    }


def _holds_default(record: Any, name: str) -> bool:
    if isinstance(record, pydantic.BaseModel) and name not in record.model_fields_set:
        return True
    if field := fields_of(record)[name]:
        default = field.get_default(
            call_default_factory=True, validated_data=getattr(record, "__dict__", {})
        )
    else:
        declared = record.__dataclass_fields__[name]
        has_factory = declared.default_factory is not dataclasses.MISSING
        default = declared.default_factory() if has_factory else declared.default
    return bool(default == getattr(record, name, None))


class _Writer:
    def __init__(self, what: str) -> None:
        self.what = what
        self.has_converted = False
        self.parts = 0

    def write(self, value: Any, path: Path) -> Json:
        if type(value) in _AS_THEY_ARE or isinstance(value, str | int):
            return value
        if isinstance(value, dict):
            self._enter(value, path)
            return self._object(value, path)
        if isinstance(value, list | tuple):
            self._enter(value, path)
            return [self.write(item, (*path, index)) for index, item in enumerate(value)]
        self._require_storable(value, path)
        if isinstance(value, float):
            return value
        self.has_converted = True
        return self._typed(value, path)

    def _typed(self, value: Any, path: Path) -> Json:
        if isinstance(value, Enum):
            return self.write(value.value, path)
        if isinstance(value, Decimal):
            return _digits(value)
        if isinstance(value, UUID):
            return str(value)
        if isinstance(value, date | time | timedelta):
            return pydantic_core.to_jsonable_python(value)
        if isinstance(value, set | frozenset):
            return sorted(self.write(list(value), path), key=ascending)
        if hasattr(type(value), "__pydantic_serializer__"):
            return self._model(value, path)
        if dataclasses.is_dataclass(type(value)):
            return self._fields(value, path)
        raise self._refusal(f"is not JSON: it holds a value of type {type(value).__name__}", path)

    def _fields(self, record: Any, path: Path) -> Json:
        names = (name for name in fields_of(record) if not _is_unset(record, name))
        return self.write({name: getattr(record, name, None) for name in names}, path)

    def _object(self, value: dict[Any, Any], path: Path) -> dict[str, Json]:
        written = {}
        for given, item in value.items():
            key = given if isinstance(given, str) else self._key(given, path)
            if key in written:
                raise self._refusal("has two keys that are the same as text", (*path, key))
            written[key] = self.write(item, (*path, key))
        return written

    def _key(self, key: object, path: Path) -> str:
        self.has_converted = True
        if isinstance(written := self.write(key, path), str):
            return written
        if isinstance(written, int) and abs(written) < 10**limits.NUMBER_DIGITS:
            return encode(written)
        raise self._refusal(f"is not JSON: it has a key of type {type(key).__name__}", path)

    def _model(self, model: Any, path: Path) -> Json:
        try:
            dumped = model.__pydantic_serializer__.to_python(
                model, mode="json", by_alias=False, round_trip=True, warnings=False
            )
        except Exception as error:
            # Pydantic does not say where. Writing each field may.
            self._fields(model, path)
            why = f"has a {type(model).__name__} that cannot be written: {error_text(error)}"
            raise self._refusal(why, path) from None
        return self._corrected(model, dumped, path)

    def _corrected(self, value: Any, dumped: Json, path: Path) -> Json:
        """Pydantic masks secrets, blanks NaN, writes exponents, leaves sets unsorted, and may write
        a field under another name than it reads."""
        if type(value) in _AS_THEY_ARE:
            return dumped
        if isinstance(value, pydantic.RootModel):
            return self._corrected(value.root, dumped, path)
        self._require_storable(value, path)
        if isinstance(value, Decimal) and dumped == str(value):
            return _digits(value)
        if isinstance(dumped, list) and isinstance(value, list | tuple | deque | set | frozenset):
            if len(value) == len(dumped):
                pairs = enumerate(zip(value, dumped, strict=True))
                dumped = [self._corrected(*pair, (*path, index)) for index, pair in pairs]
            return sorted(dumped, key=ascending) if isinstance(value, set | frozenset) else dumped
        if not isinstance(dumped, dict):
            return dumped
        if isinstance(value, dict) and len(value) == len(dumped):
            held = dict(zip(dumped, value.values(), strict=True))
            return {k: self._corrected(held[k], item, (*path, k)) for k, item in dumped.items()}
        fields, extra = fields_of(value), getattr(value, "__pydantic_extra__", None) or {}
        written = {}
        for name, item in dumped.items():
            if item is None and name in fields and _is_unset(value, name):
                continue
            key = _read_as(fields.get(name)) or name
            part = getattr(value, name, None) if name in fields else extra.get(name)
            written[key] = self._corrected(part, item, (*path, key))
        return written

    def _require_storable(self, value: object, path: Path) -> None:
        if isinstance(value, _SECRETS):
            raise self._refusal(f"holds a {type(value).__name__}, which is never stored", path)
        if (isinstance(value, float) and not math.isfinite(value)) or (
            isinstance(value, Decimal) and not value.is_finite()
        ):
            raise self._refusal("holds a number that is not finite", path)
        if isinstance(value, datetime | time) and (value.utcoffset() or _MINUTE) % _MINUTE:
            raise self._refusal("holds a time whose offset is not in whole minutes", path)

    def _enter(self, container: Any, path: Path) -> None:
        """Stops at a value that is huge or contains itself, which could not be stored either."""
        self.parts += len(container)
        if self.parts > limits.VALUE_BYTES:
            raise Unretainable(f"{self.what} {TOO_LARGE}.")
        if len(path) >= limits.VALUE_DEPTH:
            raise Unretainable(f"{self.what} {TOO_DEEP}.")

    def _refusal(self, problem: str, path: Path) -> Unretainable:
        return refusal(self.what, problem, path)


def _digits(number: Decimal) -> str:
    """Arithmetic gives values such as 1.2E+4, which a reviewer could take for 1.2."""
    return f"{number:f}" if abs(number.adjusted()) <= _MOST_ZEROS else str(number)


def _is_unset(record: Any, name: str) -> bool:
    """A field such as `due: date = None` would not read null back, so it is left out."""
    if getattr(record, name, None) is not None:
        return False
    field = fields_of(record)[name] or record.__dataclass_fields__[name]
    hint = field.annotation if isinstance(field, FieldInfo) else field.type
    return field.default is None and not re.search("None|Optional|Any", str(hint))


def _read_as(field: FieldInfo | None) -> str | None:
    alias = field and field.validation_alias
    choices = alias.choices if isinstance(alias, pydantic.AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), None)
