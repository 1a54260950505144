"""A form that cannot go to its view is refused in one way, which keeps what was entered."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.views import csrf

from . import keys
from .saved_forms import SavedForm, ShowAgain

SIGNED_OUT = "Your session had ended."
OTHER_ACCOUNT = "You were signed in with another account."
OUT_OF_DATE = "You had signed in again in another tab, or the browser has blocked a cookie."
BUSY = "Another process was busy with the same records, which should take only a moment."
SENT_BEFORE = "You had already sent this form, so it was not done again."


def not_recorded(request: HttpRequest, origin: keys.Origin, why: str) -> ShowAgain:
    if why == SIGNED_OUT:
        messages.warning(
            request, f"{why} What you sent was not recorded. Sign in to see it and send it again."
        )
    notice = f"What you sent was not recorded. {why} Check the page and send it again."
    return ShowAgain(origin.page, SavedForm.of(request.POST, notice=notice))


def busy(request: HttpRequest, origin: keys.Origin) -> ShowAgain:
    notice = f"What you sent was not recorded. {BUSY} Try again."
    return ShowAgain(origin.page, SavedForm.of(request.POST, notice=notice))


def unanswered(request: HttpRequest, origin: keys.Origin) -> ShowAgain:
    notice = (
        "You had already sent this form, and the server has not said how that ended. "
        "Check whether it took effect before you send it again."
    )
    return ShowAgain(origin.page, SavedForm.of(request.POST, notice=notice))


def sent_before(request: HttpRequest, origin: keys.Origin) -> ShowAgain:
    notice = f"{SENT_BEFORE} To do it again, check the page and send it once more."
    return ShowAgain(origin.page, SavedForm.of(request.POST, notice=notice, is_outdated=True))


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    if origin := keys.origin_of(request):
        return not_recorded(request, origin, OUT_OF_DATE)
    return csrf.csrf_failure(request, reason)
