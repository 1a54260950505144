"""The account page: who I am, what I may do, my passkeys, stand-ins and tokens."""

from typing import cast
from uuid import UUID

from allauth.account import views as allauth
from allauth.account.decorators import reauthentication_required
from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from approvals.access import PERMISSIONS, access_of
from approvals.accounts import stand_ins, tokens
from approvals.accounts.profile import set_wants_mail
from approvals.models import Account, Name, StandIn, Token
from portal.auth.sso.views import provider_name
from workflows.errors import CountersignError

from . import passkeys
from .forms import TokenForm
from .freshness import must_visit_provider, while_fresh
from .stand_ins import StandInForm, describe, listed_for


def _me(request: HttpRequest) -> Account:
    return cast(Account, request.user)


@require_safe
@never_cache
@login_required
def page(request: HttpRequest) -> HttpResponse:
    return _render(request)


@require_POST
@login_required
def set_mail(request: HttpRequest) -> HttpResponse:
    me, wants = _me(request), request.POST.get("wants_mail") == "on"
    set_wants_mail(me, wants, actor=me.username)
    messages.success(request, f"Mail about gates is {'on' if wants else 'off'}.")
    return redirect("account")


@never_cache
@login_required
@reauthentication_required(allow_get=True)
def new_token(request: HttpRequest) -> HttpResponse:
    """The token goes into the page that answers, and never into a message or the session."""
    if request.method != "POST":
        return redirect("account")
    me, form = _me(request), TokenForm(request.POST)
    if form.is_valid():
        name = form.cleaned_data["name"]
        try:
            secret = tokens.issue_token(me, actor=me.username, name=name, lifetime=form.lifetime)
        except CountersignError as error:
            form.add_error("name", str(error))
        else:
            context = {"name": name, "secret": secret, "base": settings.COUNTERSIGN_BASE_URL}
            return render(request, "people/token.html", context)
    return _render(request, token_form=form)


@require_POST
@login_required
def revoke_token(request: HttpRequest, public_id: UUID) -> HttpResponse:
    me = _me(request)
    token = get_object_or_404(Token, user=me, public_id=public_id)
    tokens.revoke_token(token, actor=me.username)
    messages.success(request, f"The token “{token}” is revoked.")
    return redirect("account")


@never_cache
@login_required
def name_stand_in(request: HttpRequest) -> HttpResponse:
    """A stand-in outlasts the session, so it takes a passkey or a fresh sign-in."""
    if request.method != "POST":
        return redirect("account")
    me, form = _me(request), StandInForm(request.POST)
    form.offer_colleagues_of(access_of(me))
    if form.is_valid():
        try:
            proof = request.POST.get("passkey", "")
            with while_fresh(request):
                row = stand_ins.name_stand_in(me, actor=me, passkey=proof, **form.cleaned_data)
        except CountersignError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, describe(row))
            return redirect("account")
    return _render(request, stand_in_form=form)


@require_POST
@login_required
def end_stand_in(request: HttpRequest, id: int) -> HttpResponse:
    me = _me(request)
    row = get_object_or_404(StandIn, Q(person=me) | Q(stand_in=me), pk=id)
    stand_ins.end_stand_in(row, actor=me)
    messages.success(request, f"{row.stand_in} no longer stands in for {row.person}.")
    return redirect("account")


@login_required
def change_password(request: HttpRequest) -> HttpResponse:
    if not _me(request).has_usable_password():
        messages.info(request, "You sign in through your provider, so you have no password here.")
        return redirect("account")
    return cast(HttpResponse, allauth.password_change(request))


def _render(
    request: HttpRequest,
    token_form: TokenForm | None = None,
    stand_in_form: StandInForm | None = None,
) -> HttpResponse:
    """A form is given only if it was refused."""
    status = 400 if token_form or stand_in_form else 200
    me = _me(request)
    access = access_of(me)
    if stand_in_form is None:
        stand_in_form = StandInForm()
        stand_in_form.offer_colleagues_of(access)
    names = list(me.names.order_by("folded"))
    factors = {factor.type: factor for factor in Authenticator.objects.filter(user=me)}
    codes = factors.get(Authenticator.Type.RECOVERY_CODES)
    context = {
        "me": me,
        "aliases": [name for name in names if name.kind == Name.Kind.ALIAS],
        "former": [name for name in names if name.kind == Name.Kind.FORMER],
        "groups": me.groups.order_by("name"),
        "workflows": [
            (workflow, [held for held in PERMISSIONS if access.may(held, workflow.pk)])
            for workflow in access.workflows().order_by("name")
        ],
        "has_totp": Authenticator.Type.TOTP in factors,
        "codes_left": len(codes.wrap().get_unused_codes()) if codes else 0,
        "sends_mail": settings.COUNTERSIGN_SENDS_MAIL,
        "provider": provider_name(),
        "tokens": Token.objects.filter(user=me).order_by("-created"),
        "token_form": token_form or TokenForm(),
        "reviews": bool(access.held["review"]),
        "stand_ins": listed_for(access),
        "stand_in_form": stand_in_form,
        "passkeys": passkeys.listed_for(me),
        "must_visit_provider": must_visit_provider(request),
        "now": timezone.now(),
    }
    return render(request, "people/account.html", context, status=status)
