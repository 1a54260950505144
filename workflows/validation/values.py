"""What every stored value is checked for: it must be JSON, within limits, and hold no secret."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from workflows import limits
from workflows.errors import Unretainable
from workflows.secret_scanning.archives import Allowance
from workflows.secret_scanning.fields import secret_field
from workflows.secret_scanning.files import screen_file
from workflows.secret_scanning.scanning import find_secret, line_ends, secret_refusal

from .numbers import Rounded

Json = Any
Path = tuple[str | int, ...]
Problems = list[tuple[Path, str]]

_TOO_MANY_DIGITS = 10**limits.NUMBER_DIGITS
TOO_LARGE = f"is larger than the limit of {limits.VALUE_BYTES >> 20} MiB"
TOO_DEEP = f"is nested deeper than the limit of {limits.VALUE_DEPTH} levels, or contains itself"
# The most bytes that one counted unit can encode to: a float such as -2.2250738585072014e-308.
_WIDEST = 24
# Well past what is kept of an error, since a cut could leave most of a secret but not its pattern.
_ERROR_SCREENED = 2**16


def _encoder(quote: Callable[[str], str], *, sort: bool, nan: bool) -> Callable[[Json], str]:
    """Compact `json.dumps`, which spends longer making its encoder than writing a small value."""
    make = json.encoder.c_make_encoder  # type: ignore[attr-defined]
    write = make(None, json.JSONEncoder().default, quote, None, ":", ",", sort, False, nan)
    return lambda value: "".join(write(value, 0))


encode = _encoder(json.encoder.encode_basestring, sort=False, nan=False)
_encode_sorted = _encoder(json.encoder.encode_basestring_ascii, sort=True, nan=True)
_decode = json.JSONDecoder().raw_decode


def decode(text: str) -> Json:
    """Undo `encode`, at half the cost of `json.loads`, which looks for spaces around the value."""
    return _decode(text)[0]


def validate_for_storage(value: object, what: str, *, key_names: bool = True) -> Json:
    """Return `value` as it will read back from storage, or raise `Unretainable`.

    `what` opens the message, as in "The request". `key_names=False` is for schemas, whose keys
    describe fields instead of labelling values.
    """
    walk = _Walk(what, key_names)
    copy = walk.run(value)
    walk.screen(copy)
    return copy


def as_json(value: object, what: str) -> Json:
    """Validate a value that is only compared or is already kept, so without screening it."""
    return _Walk(what, key_names=False).run(value)


def validate_text(text: object, what: str, limit: int) -> str:
    """Validate text that has a column of its own, such as a title or a comment."""
    if not isinstance(text, str):
        raise Unretainable(f"{what} must be text, not {type(text).__name__}.")
    if len(text) > limit:
        raise Unretainable(f"{what} is longer than the limit of {limit:,} characters.")
    if "\0" in text:
        raise Unretainable(f"{what} holds a NUL character.")
    return str(validate_for_storage(text, what))


def validate_bytes(data: bytes, what: str, allowance: Allowance | None = None) -> bytes:
    """Validate a file. Files that arrive together share an `allowance` for unpacking."""
    if len(data) > limits.FILE_BYTES:
        raise Unretainable(f"{what} is larger than the limit of {limits.FILE_BYTES >> 20} MiB.")
    screen_file(data, what, allowance or Allowance())
    return data


def error_text(error: BaseException | str) -> str:
    """Text that is safe to keep. A failure has to be recorded, so this never raises."""
    try:
        data = str.__str__(str(error))[:_ERROR_SCREENED].encode(errors="backslashreplace")
        if secret := find_secret(data):
            return f"(withheld: the message holds a secret of the kind {secret.kind})"
    except Exception:
        return "(the error could not be turned into text)"
    return data.decode().replace("\0", "\\0")[: limits.ERROR_CHARACTERS]


def canonical(value: Json) -> str:
    """Equal for equal JSON values: key order and 10 versus 10.0 do not count, but true is not 1."""
    text = _encode_sorted(value)
    may_have_whole_float = ".0" in text or "e+" in text
    return _encode_sorted(_whole_numbers(value)) if may_have_whole_float else text


def digest(value: Json) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def is_same(presented: object, stored: Json) -> bool:
    """Whether `presented`, which may be anything, would be kept as an equal of `stored`."""
    with suppress(Exception):  # Nearly always, it is plain JSON and needs no copy.
        if presented == stored and repr(presented) == repr(stored):
            return True
    try:
        value = as_json(presented, "The value")
    except Unretainable:
        return False
    return encode(value) == encode(stored) or digest(value) == digest(stored)


def pointer(path: Path) -> str:
    """A path as people read it, such as `lines[0].sku`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in safe_path(path))
    return "".join(parts).removeprefix(".")[:200]


def refusal(what: str, problem: str, path: Path) -> Unretainable:
    where = f" (at {pointer(path)})" if path else ""
    return Unretainable(f"{what} {problem}{where}.")


def safe_path(path: Path) -> Path:
    """`path` with every key that is itself a secret withheld."""
    return tuple(part if isinstance(part, int) else error_text(part) for part in path)


def _whole_numbers(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _texts(value: Json, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Each key and text with its path, in the order that `_Walk` meets them."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (*path, key), key
            yield from _texts(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, (*path, index))


def _place(value: Json, line: int) -> str:
    """Where in `value` that line of all its text is."""
    for path, text in _texts(value):
        lines = line_ends(f"{text}\n".encode())
        if line <= lines:
            at = f" at {pointer(path)}" if path else ""
            return f"{at} on line {line:,}" if lines > 1 or not path else at
        line -= lines
    return ""


class _Walk:
    """Copies a value while counting its size, so a huge or cyclic one is refused early.

    The count never exceeds the encoded size, and only a value that may be near the limit is
    encoded to measure it exactly.
    """

    def __init__(self, what: str, key_names: bool) -> None:
        self.what = what
        self.key_names = key_names
        self.size = 0
        self.path: list[str | int] = []
        self.texts: list[str] = []

    def run(self, value: object) -> Json:
        copy = self._copy(value)
        may_be_over = self.size * _WIDEST > limits.VALUE_BYTES
        if may_be_over and len(encode(copy).encode()) > limits.VALUE_BYTES:
            raise Unretainable(f"{self.what} {TOO_LARGE}.")
        return copy

    def screen(self, copy: Json) -> None:
        # One scan of all the text, so that a credential split between fields is seen whole.
        if self.texts and (secret := find_secret("\n".join(self.texts).encode())):
            raise secret_refusal(self.what, secret.kind, _place(copy, secret.line))

    def _copy(self, value: object) -> Json:
        if isinstance(value, str):
            return self._text(value)
        self._count(1)
        if value is None or value is True or value is False:
            return value
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, int):
            return self._integer(int.__int__(value))
        if isinstance(value, float):
            if not math.isfinite(value):
                raise self._refusal("holds a number that is not finite")
            if isinstance(value, Rounded):
                rounded = self._refusal("holds a number that cannot be kept without rounding")
                raise Unretainable(f"{rounded} Send it as text, or with at most 15 digits.")
            return float.__float__(value)
        if isinstance(value, list | tuple):
            return self._array(value)
        raise self._refusal(f"is not JSON: it holds a value of type {type(value).__name__}")

    def _object(self, value: dict[object, object]) -> dict[str, Json]:
        self._check_depth()
        copy = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise self._refusal(f"is not JSON: it has a key of type {type(key).__name__}")
            key = self._text(key)
            self.path.append(key)
            copy[key] = self._copy(item)
            self.path.pop()
            self.size += 1
        if self.key_names and (key := secret_field(copy, self.path[-1] if self.path else "")):
            raise secret_refusal(self.what, "named by its key", f" at {pointer((*self.path, key))}")
        return copy

    def _array(self, value: list[object] | tuple[object, ...]) -> list[Json]:
        self._check_depth()
        copy = []
        for index, item in enumerate(value):
            self.path.append(index)
            copy.append(self._copy(item))
            self.path.pop()
            self.size += 1
        return copy

    def _text(self, value: str) -> str:
        self._count(len(value) + 2)
        text = str.__str__(value)  # An enum member or a marked-safe string becomes plain text.
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                raise self._refusal("holds a lone surrogate, which is not valid text") from None
        self.texts.append(text)
        return text

    def _integer(self, number: int) -> int:
        if abs(number) >= _TOO_MANY_DIGITS:
            raise self._refusal(f"holds a number past the limit of {limits.NUMBER_DIGITS:,} digits")
        self.size += number.bit_length() // 5
        return number

    def _check_depth(self) -> None:
        if len(self.path) >= limits.VALUE_DEPTH:
            raise Unretainable(f"{self.what} {TOO_DEEP}.")

    def _count(self, size: int) -> None:
        self.size += size
        if self.size > limits.VALUE_BYTES:
            raise Unretainable(f"{self.what} {TOO_LARGE}.")

    def _refusal(self, problem: str) -> Unretainable:
        return refusal(self.what, problem, tuple(self.path))
