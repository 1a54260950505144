"""The number by which equal calls of one workflow are indexed. `repeats` looks them up."""

import hashlib
import re

from workflows.validation.values import Json, digest

from .terms import Call

_DECIMAL = re.compile(r"-?[0-9]{1,40}\.[0-9]{1,40}")


def key_of(workflow_id: int, connector: str, arguments_digest: str) -> int:
    """It is stored, so it may never change. It points out or holds a repeat, and allows nothing."""
    hashed = hashlib.sha256(f"{workflow_id} {connector} {arguments_digest}".encode()).digest()
    return int.from_bytes(hashed[:8], signed=True)


def key_given(workflow_id: int, call: Call, arguments: dict[str, Json] | None) -> int | None:
    """For the `arguments` that an answer gives `call`. None where any arguments will do."""
    if arguments is None:
        return None
    if call.answered is True:  # The decision may have put `approved` in the answer.
        arguments = {k: v for k, v in arguments.items() if (k, v) != ("approved", True)}
    return key_of(workflow_id, call.connector, digest(_without_zeros(arguments)))


def _without_zeros(value: Json) -> Json:
    """A `Decimal` is stored as it was typed, and 1250.50 is the same amount as 1250.5."""
    if isinstance(value, str):
        return value.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(value) else value
    if isinstance(value, dict):
        return {key: _without_zeros(item) for key, item in value.items()}
    return [*map(_without_zeros, value)] if isinstance(value, list) else value


def exact_keys(workflow_id: int, calls: list[Call]) -> list[int]:
    """Of the calls whose arguments are known before any answer. None is listed twice."""
    keys = (key_given(workflow_id, call, call.arguments) for call in calls if not call.answered)
    return [key for key in dict.fromkeys(keys) if key is not None]
