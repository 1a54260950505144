"""Every error under /api/v1 as an RFC 9457 problem with a `code`."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from rest_framework import exceptions

from approvals.encryption import CannotDecrypt
from approvals.errors import Forbidden, GateConflict, InvalidPolicy
from workflows.errors import (
    CountersignError,
    GrantDenied,
    InvalidAnswer,
    RunConflict,
    SecretDetected,
    UnknownWorkflow,
    Unretainable,
)
from workflows.inputs.parameters import UnfitInput
from workflows.store.lock_limits import is_busy
from workflows.validation.values import Json, Path, safe_path

from .serializers import ProblemSerializer

logger = logging.getLogger(__name__)

CONTENT_TYPE = "application/problem+json"
ROOT = "/api/v1"

_STATUSES = {
    Forbidden: 403,
    GrantDenied: 403,
    UnknownWorkflow: 404,
    GateConflict: 409,
    RunConflict: 409,
    CannotDecrypt: 409,
}
# For errors that Django answers before a view runs, or after one has crashed.
_BY_STATUS = {
    400: ("invalid_request", "The request is malformed, or its Host is not this server's."),
    404: ("not_found", "There is no such route. Routes have no trailing slash."),
    405: ("method_not_allowed", "This route does not take that method."),
    500: ("server_error", "The server failed, and has logged why."),
    503: ("unavailable", "The database cannot be reached. Try again shortly."),
}


@dataclass(eq=False)
class Problem(Exception):
    """`detail` is shown to the caller, so it must never hold what might be a secret."""

    status: int
    code: str
    detail: str
    errors: list[tuple[Path, str]] | None = None
    headers: dict[str, str] | None = None

    def response(self) -> HttpResponse:
        fields: Json = {"type": "about:blank", "title": HTTPStatus(self.status).phrase}
        fields |= {"status": self.status, "code": self.code, "detail": self.detail}
        if self.errors:
            fields["errors"] = [{"path": safe_path(at), "detail": text} for at, text in self.errors]
        body = ProblemSerializer(fields).data
        return JsonResponse(
            body, status=self.status, content_type=CONTENT_TYPE, headers=self.headers
        )


def unauthenticated(detail: str) -> Problem:
    return Problem(401, "unauthenticated", detail, headers={"WWW-Authenticate": "Bearer"})


def not_found(what: str) -> Problem:
    """The same words whether it is missing or only hidden from the caller."""
    return Problem(404, "not_found", f"There is no such {what}, or you may not view it.")


@contextmanager
def one_code_for_answers() -> Iterator[None]:
    """An answer that cannot be stored is `invalid_answer` too, unless it holds a secret."""
    try:
        yield
    except SecretDetected:
        raise
    except Unretainable as error:
        raise Problem(400, InvalidAnswer.code, str(error)) from None


def problem_for(error: Exception) -> Problem:
    """What to tell the caller about a refusal or an outage. Anything else is raised again."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, CountersignError):
        status = next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 400)
        return Problem(status, error.code, str(error), errors=_faults(error))
    if is_busy(error):
        detail = "Another process is busy with this run, so nothing was changed. Try again."
        return Problem(503, "busy", detail, headers={"Retry-After": "2"})
    if isinstance(error, OperationalError | InterfaceError):
        logger.error("The database failed during an API call: %s", error)
        return Problem(503, *_BY_STATUS[503], headers={"Retry-After": "2"})
    raise error


def _faults(error: CountersignError) -> list[tuple[Path, str]] | None:
    if isinstance(error, InvalidPolicy):
        return [(("rules", *_path_of(p.index, p.field)), str(p)) for p in error.problems]
    return error.problems if isinstance(error, InvalidAnswer | UnfitInput) else None


def _path_of(index: int | None, field: str) -> Path:
    """Rule 2's `require[0].groups` is at `(2, "require", 0, "groups")`."""
    parts = (int(part) if part.isdigit() else part for part in re.findall(r"\w+", field))
    return () if index is None else (index, *parts)


def exception_handler(error: Exception, context: dict[str, Any]) -> HttpResponse:
    if isinstance(error, exceptions.NotAuthenticated):
        error = unauthenticated(
            "Send an API token in the Authorization header, after the word Bearer."
        )
    elif isinstance(error, exceptions.AuthenticationFailed):
        error = unauthenticated(
            "The token is unknown, revoked or expired, or its account is deactivated."
        )
    elif isinstance(error, exceptions.MethodNotAllowed):
        allowed = ", ".join(context["view"].allowed_methods)
        detail = f"This route takes only {allowed}."
        error = Problem(405, "method_not_allowed", detail, headers={"Allow": allowed})
    elif isinstance(error, exceptions.Throttled):
        limit = settings.COUNTERSIGN_API_REQUESTS_PER_MINUTE
        detail = f"This token is past the limit of {limit:,} requests a minute."
        wait = str(error.wait)  # type: ignore[attr-defined]
        error = Problem(429, "throttled", detail, headers={"Retry-After": wait})
    return problem_for(error).response()


def middleware(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """Replace the error pages that no API view wrote, such as that of an unknown route."""

    def respond(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        status = response.status_code
        in_api = f"{request.path_info}/".startswith(f"{ROOT}/")
        if status < 400 or not in_api or response.get("Content-Type") == CONTENT_TYPE:
            return response
        code, detail = _BY_STATUS.get(status, ("error", HTTPStatus(status).description))
        response.content = Problem(status, code, detail).response().content
        response["Content-Type"] = CONTENT_TYPE
        response["Content-Length"] = len(response.content)
        return response

    return respond
