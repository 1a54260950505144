"""The gate that every stored value crosses: it must be JSON, within limits, and hold no secret."""

import hashlib
import json
import math
from typing import Any

from . import limits
from .errors import SecretDetected, Unretainable
from .secrets import find_secret, is_secret_entry

Json = Any
Path = tuple[str | int, ...]

_TOO_MANY_DIGITS = 10**limits.NUMBER_DIGITS

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode
_encode_sorted = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


def retain(value: object, what: str, *, key_names: bool = True) -> Json:
    """Return `value` as it will read back from storage, or raise `Unretainable`.

    `what` opens the message, as in "The request". `key_names=False` is for schemas, whose keys
    describe fields instead of labelling values.
    """
    walk = _Walk(what, key_names)
    copy = walk.copy(value, ())
    walk.screen()
    return copy


def as_json(value: object, what: str) -> Json:
    """`retain` without the secret gate, for a value that is only compared or is already kept."""
    return _Walk(what, key_names=False).copy(value, ())


def retain_text(text: object, what: str, limit: int) -> str:
    """`retain` for text that has a column of its own, such as a title or a comment."""
    if not isinstance(text, str):
        raise Unretainable(f"{what} must be text, not {type(text).__name__}.")
    if len(text) > limit:
        raise Unretainable(f"{what} is longer than the limit of {limit:,} characters.")
    if "\0" in text:
        raise Unretainable(f"{what} holds a NUL character.")
    return str(retain(text, what))


def retain_bytes(data: bytes, what: str) -> bytes:
    if len(data) > limits.FILE_BYTES:
        raise Unretainable(f"{what} is larger than the limit of {limits.FILE_BYTES >> 20} MiB.")
    if kind := find_secret(data):
        raise SecretDetected(_secret_message(what, kind))
    return data


def error_text(error: BaseException | str) -> str:
    """Text that is safe to keep. A failure has to be recorded, so this never refuses."""
    try:
        text = str(error)
    except Exception:
        text = "(the error could not be turned into text)"
    # Screened before the final cut, which could leave most of a secret but not its pattern.
    data = text[: limits.VALUE_BYTES].replace("\0", "\\0").encode(errors="backslashreplace")
    if kind := find_secret(data):
        return f"(withheld: the message holds a secret of the kind {kind})"
    return data.decode()[: limits.ERROR_CHARACTERS]


def digest(value: Json) -> str:
    """Equal for equal JSON values: key order and 10 versus 10.0 do not count, but true is not 1."""
    return hashlib.sha256(_encode_sorted(_whole_numbers(value)).encode()).hexdigest()


def pointer(path: Path) -> str:
    """A path as people read it, such as `lines[0].sku`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return error_text("".join(parts).removeprefix("."))[:200]


def _whole_numbers(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _secret_message(what: str, kind: str, where: str = "") -> str:
    return (
        f"{what} holds a secret ({kind}){where}. Secrets are never stored: "
        "pass its name and look it up where it is used."
    )


class _Walk:
    """Copies a value while counting its size, so a huge or cyclic one is refused early."""

    def __init__(self, what: str, key_names: bool) -> None:
        self.what = what
        self.key_names = key_names
        self.size = 0
        self.texts: list[bytes] = []

    def copy(self, value: object, path: Path) -> Json:
        if isinstance(value, str):
            return self._text(value, path)
        if value is None or isinstance(value, bool):
            self._count(5 if value is False else 4)
            return value
        if isinstance(value, int | float):
            return self._number(value, path)
        if not isinstance(value, dict | list | tuple):
            raise self._refusal(f"is not JSON: it holds a {type(value).__name__}", path)
        if len(path) >= limits.VALUE_DEPTH:
            raise self._refusal(f"is nested deeper than the limit of {limits.VALUE_DEPTH} levels")
        self._count(max(2, len(value) + 1))
        if isinstance(value, dict):
            return self._object(value, path)
        return [self.copy(item, (*path, index)) for index, item in enumerate(value)]

    def screen(self) -> None:
        if self.texts and (kind := find_secret(b"\n".join(self.texts))):
            raise SecretDetected(_secret_message(self.what, kind))

    def _object(self, value: dict[object, object], path: Path) -> dict[str, Json]:
        copy = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise self._refusal(f"is not JSON: it has a {type(key).__name__} as a key", path)
            key = self._text(key, path)
            self._count(1)
            if self.key_names and isinstance(item, str) and is_secret_entry(key, item):
                where = f" at {pointer((*path, key))}"
                raise SecretDetected(_secret_message(self.what, "named by its key", where))
            copy[key] = self.copy(item, (*path, key))
        return copy

    def _text(self, value: str, path: Path) -> str:
        self._count(len(value))
        text = str.__str__(value)  # An enum member or a marked-safe string becomes plain text.
        try:
            self.texts.append(text.encode())
        except UnicodeEncodeError:
            raise self._refusal("holds a lone surrogate, which is not valid text", path) from None
        self._count(len(encode(text).encode()) - len(text))
        return text

    def _number(self, value: int | float, path: Path) -> int | float:
        number = int(value) if isinstance(value, int) else float(value)
        if isinstance(number, float) and not math.isfinite(number):
            raise self._refusal("holds a number that is not finite", path)
        if abs(number) >= _TOO_MANY_DIGITS:
            raise self._refusal(
                f"holds a number past the limit of {limits.NUMBER_DIGITS:,} digits", path
            )
        self._count(len(repr(number)))
        return number

    def _count(self, size: int) -> None:
        self.size += size
        if self.size > limits.VALUE_BYTES:
            raise self._refusal(f"is larger than the limit of {limits.VALUE_BYTES >> 20} MiB")

    def _refusal(self, problem: str, path: Path = ()) -> Unretainable:
        where = f" (at {pointer(path)})" if path else ""
        return Unretainable(f"{self.what} {problem}{where}.")
