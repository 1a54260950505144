"""Reading a request's body and query. Users' values pass through, and are validated later."""

import json
from collections import Counter
from typing import TypeVar

from django.conf import settings
from django.core.exceptions import TooManyFieldsSent
from pydantic import BaseModel, ValidationError
from rest_framework.request import Request

from workflows import limits
from workflows.validation.numbers import parse_float
from workflows.validation.values import Json, pointer

from .exceptions import Problem

Input = TypeVar("Input", bound=BaseModel)

_PAST_THE_LIMIT = 10**limits.NUMBER_DIGITS
_MOST_ERRORS = 10
_MOST_KEYS = 50
_WORDING = {
    "extra_forbidden": "There is no such key",
    "missing": "This is required",
    "string_unicode": "This holds a lone surrogate, which is not valid text",
}


def read_json(request: Request) -> Json:
    """The body, or `{}` if there is none. Middleware has refused one too large for its route."""
    data = request.read()
    if not data:
        if "Transfer-Encoding" in request.headers:  # Some WSGI servers hand Django no such body.
            raise Problem(411, "length_required", "Send the body with a Content-Length header.")
        return {}
    media_type = request.content_type.partition(";")[0].strip().lower()
    if media_type not in ("", "application/json") and not media_type.endswith("+json"):
        detail = "Send the body as JSON, with the header Content-Type: application/json."
        raise Problem(415, "unsupported_media_type", detail)
    # Base64 has no commas. Parsing tens of millions of small values would take many seconds.
    if len(data) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE and data.count(b",") > limits.VALUE_BYTES:
        most = limits.VALUE_BYTES >> 20
        detail = f"Apart from its files, the body is larger than the limit of {most} MiB."
        raise Problem(413, "too_large", detail)
    try:
        return json.loads(
            data, object_pairs_hook=_object, parse_int=_integer, parse_float=parse_float
        )
    except json.JSONDecodeError as error:
        cause = f"is not JSON. {error.msg}: line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError as error:
        cause = f"is not valid {error.encoding.upper()} at byte {error.start}. Save it as UTF-8"
    except RecursionError:
        cause = f"is nested deeper than the limit of {limits.VALUE_DEPTH} levels"
    raise Problem(400, "invalid_json", f"The body {cause}.")


def read_query(request: Request, model: type[Input]) -> Input:
    """A blank parameter counts as absent. `status` alone may be repeated."""
    try:
        given = request.query_params.lists()
    except TooManyFieldsSent:
        raise Problem(400, "invalid_request", "The query has too many parameters.") from None
    query = {}
    for name, values in given:
        if len(set(values)) > 1 and name != "status":
            detail = f"The query gives {pointer((name,))} more than once."
            raise Problem(400, "invalid_request", detail)
        if value := ",".join(dict.fromkeys(filter(None, map(str.strip, values)))):
            query[name] = value
    return validate(query, model, "The query")


def validate(value: Json, model: type[Input], what: str) -> Input:
    if not isinstance(value, dict):
        raise Problem(400, "invalid_request", f"{what} must be a JSON object.")
    # No input has this many keys, and reporting on a million unknown ones would be slow.
    if len(value) > _MOST_KEYS:
        value = dict(list(value.items())[:_MOST_KEYS])
    try:
        return model.model_validate(value)
    except ValidationError as error:
        found = error.errors(include_input=False, include_url=False)[:_MOST_ERRORS]
    errors = [(e["loc"], f"{_WORDING.get(e['type'], e['msg'])}.") for e in found]
    told = " ".join(f"{pointer(path)}: {text}" if path else text for path, text in errors)
    raise Problem(400, "invalid_request", f"{what} is not valid. {told}", errors=errors)


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        detail = f"The body gives the key {pointer((key,))} twice in one object. Keep one."
        raise Problem(400, "invalid_json", detail)
    return value


def _integer(digits: str) -> int:
    """A number too long to convert becomes one that the value gate refuses where it stands.

    That way it blocks one gate of a summary, not the whole report.
    """
    return int(digits) if len(digits.lstrip("-")) <= limits.NUMBER_DIGITS else _PAST_THE_LIMIT
