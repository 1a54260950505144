"""A run's ID in an address.

An ID may hold slashes, and `%2F` cannot be relied on to keep them apart from the address's own:
WSGI servers and some proxies decode it, and others refuse it. So we write such an ID as it is, and
end it with `/-`. Then `fix/retry/-` is a run, and `fix/retry` is an action on another.
"""

import re
from urllib.parse import unquote

from django.http import HttpRequest

from workflows.validation.names import RUN_ID_END, in_path

_WITH_ESCAPED_SLASH = re.compile(
    r"((?:/api/v1)?/workflows/[^/]+/runs/)([^/]*%2[Ff][^/]*)(?:/-)?(/.*)?"
)


class Converter:
    """It is greedy, so a route that ends with the ID has to come after the others."""

    regex = "[^/](?:.*[^/])?"

    def to_python(self, value: str) -> str:
        if not value.endswith(RUN_ID_END):
            return value
        return "/".join(
            part.removeprefix("~") for part in value.removesuffix(RUN_ID_END).split("/")
        )

    def to_url(self, value: str) -> str:
        return in_path(value)


def honour_escaped_slashes(request: HttpRequest) -> None:
    """Where `%2F` did reach the server, it shows exactly where the ID ends."""
    sent = request.META.get("REQUEST_URI") or request.META.get("RAW_URI", "")
    if found := _WITH_ESCAPED_SLASH.fullmatch(sent.partition("?")[0]):
        before, run_id, after = map(unquote, found.groups(""))
        request.path = request.path_info = before + in_path(run_id) + after
