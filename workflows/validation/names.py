"""Names that end up in URLs and keys: workflows, run IDs, connectors and step paths."""

from collections.abc import Sequence

from workflows import limits
from workflows.errors import InvalidInput

RUN_ID_END = "/-"


def check_name(name: object, what: str, *, slashes: bool = False) -> str:
    """A name must survive in a URL, and as one segment unless it may hold `slashes`."""
    if not isinstance(name, str) or not 0 < len(name) <= limits.NAME_CHARACTERS:
        raise InvalidInput(f"{what} must be text of 1 to {limits.NAME_CHARACTERS} characters.")
    if not name.isprintable() or name != name.strip() or name in (".", ".."):
        raise InvalidInput(
            f"{what} cannot be '.' or '..', start or end with a space, "
            "or hold an unprintable character."
        )
    if "/" in name and not slashes:
        raise InvalidInput(f"{what} cannot hold a slash.")
    return name


def in_path(run_id: str) -> str:
    """A run's ID as `portal.web.run_ids` reads it from an address. Not yet percent-encoded."""
    if "/" not in run_id:
        return run_id
    # A `~` guards each part that a browser or proxy would drop.
    parts = (f"~{p}" if p in ("", ".", "..") or p[0] == "~" else p for p in run_id.split("/"))
    return "/".join(parts) + RUN_ID_END


def step_key(step_path: Sequence[str]) -> str:
    """The dot-joined path, escaped so that `["a.b"]` and `["a", "b"]` differ."""
    return ".".join(name.replace("\\", "\\\\").replace(".", "\\.") for name in step_path)
