"""Runs each submission of a form once, and answers every one with a redirect.

It stands outside the session middleware, so that it sees the cookies that a reply ends up with,
and its `process_view` runs before the CSRF check, which a sign-in's own repeat would fail.
"""

import logging
import secrets
from typing import Any, NamedTuple
from urllib.parse import quote

from django.db import Error, connection
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from approvals.models import Account
from portal.models import Submission
from portal.web.body_limits import is_for_uploads
from workflows.store.lock_limits import is_busy

from . import keys, refusals, results, store, uploads
from .saved_forms import SavedForm, ShowAgain, saved_form
from .store import Result

logger = logging.getLogger(__name__)

# These forms do the same whoever is signed in.
_FOR_ANYONE = ("account_logout", "invitation", "sso_start")
_GONE = "What was entered or shown on this page is no longer kept."
_NOT_YOURS = "What was sent was not recorded: that form was opened with another account."


class Claim(NamedTuple):
    key: str
    account_id: int | None


class SubmissionMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        claim = getattr(request, "claim", None)
        if isinstance(response, ShowAgain) and not claim:
            origin = keys.origin_of(request)
            new = Claim(secrets.token_hex(16), origin.account_id if origin else request.user.pk)
            claim = new if store.claim(new.key, new.account_id, request.path) else None
        if claim:
            try:
                return _record(request, response, claim)
            except Error:  # The reply itself may hold a secret that nothing else can give.
                logger.exception("The result of a form could not be kept.")
        elif key := getattr(request, "sent", None):
            return _pass_key_on(request, response, quote(key))
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        # SQLite has one lock for all, so the entries could not be saved. Its error page holds them.
        if is_busy(error) and connection.vendor != "sqlite" and (origin := keys.origin_of(request)):
            return refusals.busy(request, origin)
        return None

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        if getattr(view, "csrf_exempt", False):  # The API.
            return None
        if request.method == "POST" and (origin := keys.origin_of(request)):
            # Whoever is signed in now, so that the files outlast a session that has ended.
            owner = origin.account_id
            if request.FILES and owner and is_for_uploads(view) and _is_active(owner):
                received = uploads.receive(request, owner)
                if request.headers.get("X-Upload"):  # From uploads.js, ahead of the form.
                    return JsonResponse(dict(received.lists()))
                received.update(request.POST)
                request.POST = received  # type: ignore[assignment]
            return _claim_or_replay(request, origin)
        if request.method == "GET" and (key := request.GET.get(keys.PARAMETER)):
            vars(request)["sent"] = key
            return _show(request, key)
        return None


def _is_active(account_id: int) -> bool:
    """A form's ID never expires, so it outlasts its account."""
    return Account.objects.filter(pk=account_id, is_active=True).exists()


def _claim_or_replay(request: HttpRequest, origin: keys.Origin) -> HttpResponse | None:
    """None lets the view run, with the submission claimed."""
    key = keys.key_of(request)
    while not store.claim(key, origin.account_id, request.path):
        if not (row := store.find(key)):
            continue  # The first attempt ended in a server error.
        if not row.result:
            return refusals.unanswered(request, origin)
        seconds_ago = (timezone.now() - row.created_at).total_seconds()
        result = store.read(key, row)
        if result and _is_repeat(request, result, seconds_ago):
            if row.account_id and store.sent_since(row).exists():
                return refusals.sent_before(request, origin)  # A later form may have undone it.
            return results.repeated(request, result, seconds_ago)
        if store.claim_again(row):
            break
    vars(request)["claim"] = Claim(key, origin.account_id)

    assert request.resolver_match
    is_for_anyone = request.resolver_match.url_name in _FOR_ANYONE
    if is_for_anyone or origin.account_id in (None, request.user.pk):
        return None
    why = refusals.OTHER_ACCOUNT if request.user.is_authenticated else refusals.SIGNED_OUT
    return refusals.not_recorded(request, origin, why)


def _is_repeat(request: HttpRequest, result: Result, seconds_ago: float) -> bool:
    if result.cookies and results.browser_of(request) not in result.browsers:
        return False  # It began or ended a session, and the browser has moved on to another.
    return bool(result.stands_for) and seconds_ago < result.stands_for


def _record(request: HttpRequest, response: HttpResponse, claim: Claim) -> HttpResponse:
    """Keep the result, and give the redirect that leads to it."""
    if response.status_code >= 500 or response.streaming:
        store.release(claim.key)
        return response
    result = results.result_of(request, response, claim.key)
    is_saved = store.save(claim.key, claim.account_id, result, results.lifetime(result))
    if not (is_saved and (result.page or result.kept)):
        return response
    redirect: HttpResponse = HttpResponseRedirect(result.location, status=303)
    if result.kept and result.kept["notice"] and request.headers.get("HX-Request"):
        redirect = HttpResponseClientRedirect(result.location)  # The whole page has to change.
    redirect.cookies = response.cookies
    return redirect


def _show(request: HttpRequest, key: str) -> HttpResponse | None:
    """Give the page that a submission was answered with, or hand its entries to the view."""
    row = store.find(key)
    if not row or not (result := store.read(key, row)):
        vars(request)["notice"] = _GONE
        return None
    is_recent = timezone.now() - row.created_at < store.SECRETS_KEPT_FOR
    is_same_browser = results.browser_of(request) == result.browsers[1]
    if result.page and is_recent and is_same_browser and request.user.pk == result.account_id:
        return results.page_of(result)
    if result.kept:
        _attach_saved_form(request, row, SavedForm(**result.kept))
    elif result.page:
        vars(request)["notice"] = _GONE
    return None


def _attach_saved_form(request: HttpRequest, row: Submission, saved: SavedForm) -> None:
    if row.account_id == request.user.pk:
        if row.account_id and store.sent_since(row).filter(path=row.path).exists():
            saved.is_outdated, saved.notice, saved.status = True, "", 200
        vars(request).update(saved_form=saved, notice=saved.notice)
    elif saved.notice and row.account_id and request.user.is_authenticated:
        vars(request)["notice"] = _NOT_YOURS


def _pass_key_on(request: HttpRequest, response: HttpResponse, key: str) -> HttpResponse:
    """If the page has nothing to show now, the entries go on to the one that it leads to."""
    location = response.get("Location", "")
    if response.status_code == 405:  # This address only takes forms.
        return HttpResponseRedirect(keys.with_key("/", key))
    if saved_form(request) and location.startswith("/") and key not in location:
        response["Location"] = keys.with_key(location, key)
    return response
