"""The page behind an invitation link."""

from allauth.account.utils import perform_login
from django.contrib import messages
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from approvals import accounts
from approvals.errors import InvitationGone
from portal import links

from .forms import NewPasswordForm
from .sso import provider_name


def invitation_link(key: str) -> str:
    """The key goes in the query, since logs record a request's path."""
    return links.absolute(f"{reverse('invitation')}?key={key}")


@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
@sensitive_post_parameters()
def accept(request: HttpRequest) -> HttpResponse:
    key = request.GET.get("key", "").strip()
    invitation = accounts.find_invitation(key)
    if invitation is None:
        return _gone(request)
    posted = request.POST if request.method == "POST" else None
    form = NewPasswordForm(posted, user=invitation.account)
    if not form.is_valid():
        context = {"invited": invitation.account, "form": form, "key": key}
        return render(request, "people/invitation.html", context | {"provider": provider_name()})
    try:
        account = accounts.accept_invitation(key, form.cleaned_data["password1"])
    except InvitationGone:
        return _gone(request)
    logout(request)
    messages.success(request, "Your password is set.")
    response: HttpResponse = perform_login(request, account)  # Still asks for a second factor.
    return response


def _gone(request: HttpRequest) -> HttpResponse:
    return render(request, "people/invitation_gone.html", status=404)
