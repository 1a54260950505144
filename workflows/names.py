"""Names that end up in URLs and keys: workflows, run IDs, connectors and step paths."""

from collections.abc import Sequence

from . import limits
from .errors import InvalidInput


def check_name(name: object, what: str) -> str:
    """A name must survive as one segment of a URL."""
    if not isinstance(name, str) or not 0 < len(name) <= limits.NAME_CHARACTERS:
        raise InvalidInput(f"{what} must be text of 1 to {limits.NAME_CHARACTERS} characters.")
    if not name.isprintable() or "/" in name or name != name.strip() or name in (".", ".."):
        raise InvalidInput(
            f"{what} cannot be '.' or '..', start or end with a space, "
            "or hold a slash or an unprintable character."
        )
    return name


def step_key(step_path: Sequence[str]) -> str:
    """The dot-joined path, escaped so that `["a.b"]` and `["a", "b"]` differ."""
    return ".".join(name.replace("\\", "\\\\").replace(".", "\\.") for name in step_path)
