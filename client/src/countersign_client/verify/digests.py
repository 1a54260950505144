import hashlib
import json

from ..records import Json


def digest(value: Json) -> str:
    """The server's digest of a value: key order and 10 versus 10.0 do not count."""
    text = json.dumps(_whole_numbers(value), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _whole_numbers(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
