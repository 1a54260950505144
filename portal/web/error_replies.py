"""Replies for a request that is too large and for a database that is busy or away."""

import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views import defaults

from portal.api.exceptions import ROOT as API_ROOT
from portal.api.exceptions import Problem
from portal.submissions.keys import origin_of
from portal.submissions.saved_forms import SavedForm
from workflows.store.lock_limits import is_busy


def too_large(path: str, limit: int) -> HttpResponse:
    detail = f"The body is larger than the limit of {limit >> 20:,} MiB."
    if path.startswith(f"{API_ROOT}/"):
        return Problem(413, "too_large", detail).response()
    return HttpResponse(render_to_string("413.html", {"detail": detail}), status=413)


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception, wherever in the request that came from."""
    if is_busy(sys.exception()):
        # The page's token would vouch for them, so they must come from this person's own form.
        origin = origin_of(request)
        is_own = origin and origin.account_id == request.user.pk
        entries = list(SavedForm.of(request.POST).lists.items()) if is_own else []
        page = render_to_string("busy.html", {"entries": entries}, request)
        return HttpResponse(page, status=503, headers={"Retry-After": "2"})
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        # Rendered without the request, since finding out who is signed in needs the database.
        return HttpResponse(render_to_string("503.html"), status=503, headers={"Retry-After": "2"})
    return defaults.server_error(request)
