"""Python values as the JSON that the server reads them from, with nothing rounded."""

import dataclasses
import json
from base64 import b64encode
from datetime import date, time
from decimal import Decimal
from enum import Enum
from os import PathLike
from pathlib import Path
from typing import Self
from uuid import UUID

from .errors import InvalidInput
from .records import Json

UPLOAD_BYTES = 10 * 2**20


@dataclasses.dataclass(frozen=True)
class Upload:
    """A file, for a `File` in a workflow's input or in a question's answer."""

    # Its fields are those that are sent, since a Pydantic model that holds it writes them itself.
    name: str
    base64: str = dataclasses.field(repr=False)

    def __init__(self, name: str, content: bytes) -> None:
        if len(content) > UPLOAD_BYTES:
            raise InvalidInput(f"{name} is past the limit of {UPLOAD_BYTES >> 20} MiB a file.")
        vars(self).update(name=name, base64=b64encode(content).decode())

    @classmethod
    def from_path(cls, path: str | PathLike[str]) -> Self:
        with open(path, "rb") as file:
            return cls(Path(path).name, file.read(UPLOAD_BYTES + 1))


def to_json(value: Json) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"The request is not JSON: {error}.") from None


def _plain(value: object) -> Json:
    """A `Decimal` goes as text, because a JSON number is read as a double."""
    if isinstance(value, UUID) or (isinstance(value, Decimal) and value.is_finite()):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if dump := getattr(value, "model_dump", None):  # Pydantic, which need not be installed.
        return dump(mode="json", by_alias=True)
    raise TypeError(f"it holds a value of type {type(value).__name__}")
