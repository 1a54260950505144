"""What a line of the inbox says of a request."""

from portal.pages.readable import labels
from portal.schemaform.wording import format_choice
from workflows.inputs.uploads import is_stored
from workflows.validation.values import Json

EXCERPT = 2_000


def facts_of(request: Json) -> list[tuple[str, str]]:
    """The first few short fields, to tell lines apart by. Nothing is decided from these."""
    if not isinstance(request, dict):
        return [("", request[:120])] if isinstance(request, str) else []
    named = {key: value["name"] if is_stored(value) else value for key, value in request.items()}
    short = {
        key: text
        for key, value in named.items()
        if not isinstance(value, dict | list) and value not in (None, "")
        if len(key) + len(text := format_choice(value)) <= 70
    }
    keys = list(short)[:4]
    return [(label, short[key]) for key, label in zip(keys, labels(keys), strict=True)]
