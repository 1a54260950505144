"""Uploads: a file arrives as `{"name", "base64"}`, and is stored as a `File` in the workspace."""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, Self

import pydantic

from workflows import limits
from workflows.errors import Unretainable
from workflows.schemas.references import Node, References
from workflows.schemas.subschemas import Subschemas, TooManySteps
from workflows.secret_scanning.archives import Allowance
from workflows.secret_scanning.time_limit import time_limit
from workflows.validation.values import Json, Path, encode, error_text, pointer, validate_bytes

FORMAT = "upload"
_PATH = re.compile(r"uploads/[0-9a-f]{16}/([^/]+)")
_LONGEST_SUFFIX = 20


class File(pydantic.BaseModel, frozen=True, extra="forbid"):
    """An uploaded file. A step or connector gets its bytes from `workspace.read(file)`."""

    name: str
    path: str

    @pydantic.model_validator(mode="after")
    def _is_an_upload(self) -> Self:
        if name_of(self.path) != self.name:
            raise ValueError("a File comes from an upload. Name any other file by its path")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> Node:
        """It fits a file both as it is sent and as it is stored."""
        text = {"type": "string"}
        return {
            "type": "object",
            "format": FORMAT,
            "properties": {"name": {**text}, "base64": {**text}, "path": {**text}},
            "required": ["name"],
        }


def is_file(node: Node) -> bool:
    return node.get("format") == FORMAT and node.get("type") == "object"


def has_files(schema: Node) -> bool:
    return f'"format":"{FORMAT}"' in encode(schema) and any(map(is_file, References(schema).nodes))


def refuse_files(schema: Node, what: str) -> None:
    """For a schema whose value cannot bring a file. `what` is as in "A gate's answer"."""
    if has_files(schema):
        raise Unretainable(f"{what} cannot hold a File. Take it as input, or with ask().")


def clean_name(given: str) -> str:
    """A name that is safe in a path, and as close as it can be to the one that was given."""
    last = re.split(r"[/\\]", given[-4096:].rstrip("/\\"))[-1]
    visible = "".join(c if c.isprintable() else " " * c.isspace() for c in last)
    name = unicodedata.normalize("NFC", visible).strip()
    if len(name) > limits.NAME_CHARACTERS:
        suffix = PurePosixPath(name).suffix[-_LONGEST_SUFFIX:]
        name = f"{name[: limits.NAME_CHARACTERS - len(suffix) - 1]}…{suffix}"
    return name if name.strip(".") else "file"


def path_for(name: str, content: bytes) -> str:
    """Files that share a name have different paths, and one that is sent twice has the same."""
    return f"uploads/{hashlib.sha256(content).hexdigest()[:16]}/{clean_name(name)}"


def name_of(path: str) -> str | None:
    """None unless this is the path of an upload."""
    return found[1] if (found := _PATH.fullmatch(path)) else None


def is_stored(value: Json) -> bool:
    """Whether `value` is a `File` as JSON."""
    return (
        isinstance(value, dict)
        and value.keys() == {"name", "path"}
        and all(isinstance(text, str) for text in value.values())
        and name_of(value["path"]) == value["name"]
    )


def paths_in(value: Json) -> list[str]:
    """The path of each `File` in any JSON, once, in order."""
    return list(dict.fromkeys(_paths(value)))


def _paths(value: Json) -> Iterator[str]:
    if is_stored(value):
        yield value["path"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)


def refuse_others(answer: Json, allowed: set[str]) -> None:
    """Whoever is asked may open each `File` in the answer, even where its schema has none."""
    for path in paths_in(answer):
        if path not in allowed:
            raise Unretainable(
                f"The answer names the file {error_text(path)}, which this question does not show."
            )


def separate(value: Json, schema: Node, *, kept: Json = None) -> tuple[Json, dict[str, bytes]]:
    """`value` with its uploads as `File`s, and their screened contents by path.

    A `File` that is stored already is accepted only if `kept` holds it too. Raises `Unretainable`.
    """
    if not has_files(schema):
        return value, {}
    walk = _Walk(schema, set(paths_in(kept)))
    try:
        stored = walk.value([schema], value, ())
    except TooManySteps as error:
        raise Unretainable(f"The files cannot be found: {error}.") from None
    # Last, since it is the slow part.
    allowance = Allowance()
    with time_limit():
        for what, content in walk.found.values():
            validate_bytes(content, what, allowance)
    return stored, {path: content for path, (_, content) in walk.found.items()}


class _Walk:
    def __init__(self, schema: Node, kept: set[str]) -> None:
        self.subschemas = Subschemas(schema)
        self.kept = kept
        self.found: dict[str, tuple[str, bytes]] = {}
        self.count = self.size = 0

    def value(self, schemas: list[Json], value: Json, at: Path) -> Json:
        if not isinstance(value, dict | list) or len(at) > limits.VALUE_DEPTH:
            return value
        nodes, choices = self.subschemas.applying(schemas, value)
        if isinstance(value, list):
            of_item = self.subschemas.of_item
            return [self.value(of_item(nodes, n), item, (*at, n)) for n, item in enumerate(value)]
        may_be_other = any(len(options) > 1 for options in choices)
        if any(map(is_file, nodes)) and (not may_be_other or "base64" in value or is_stored(value)):
            return self._file(value, _where(at))
        of_key = self.subschemas.of_property
        if value.keys() >= {"name", "base64"} and not of_key(nodes, "base64"):
            raise Unretainable(
                f"There is an upload{_where(at)}, where no File is expected. Check the spelling."
            )
        return {key: self.value(of_key(nodes, key), v, (*at, key)) for key, v in value.items()}

    def _file(self, value: dict[str, Json], where: str) -> Json:
        if is_stored(value) and value["path"] in self.kept:
            return value
        if value.keys() != {"name", "base64"} or not all(type(v) is str for v in value.values()):
            raise Unretainable(
                f'The file{where} must be sent as {{"name": "…", "base64": "…"}}, and no more.'
            )
        name = clean_name(value["name"])
        what = f"The file {error_text(name)}{where}"
        self.count += 1
        if self.count > limits.UPLOADS:
            raise Unretainable(f"{what} is past the limit of {limits.UPLOADS} files at once.")
        content = _decode(value["base64"], what)
        self.size += len(content)
        if self.size > limits.UPLOAD_BYTES:
            most = limits.UPLOAD_BYTES >> 20
            raise Unretainable(f"{what} takes the files past the limit of {most} MiB in all.")
        path = path_for(name, content)
        self.found[path] = what, content
        return {"name": name, "path": path}


def _where(at: Path) -> str:
    return f" at {pointer(at)}" if at else ""


def _decode(text: str, what: str) -> bytes:
    digits = text.replace("\n", "").replace("\r", "")
    if len(digits.rstrip("=")) * 3 // 4 > limits.FILE_BYTES:
        raise Unretainable(f"{what} is larger than the limit of {limits.FILE_BYTES >> 20} MiB.")
    try:
        return base64.b64decode(digits, validate=True)
    except ValueError:
        raise Unretainable(
            f'{what} is not valid base64. Use the standard alphabet, with padding and no "data:".'
        ) from None
