"""The pages on which a person adds, renames and removes their passkeys."""

from typing import Any, cast

from allauth.account.utils import get_next_redirect_url
from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals.models import Account, Passkey
from approvals.passkeys import ceremonies, challenges, enrolment, proofs, site
from portal.web.passkey_prompts import prompt
from workflows import limits
from workflows.errors import CountersignError

from .freshness import must_visit_provider, require_fresh, while_fresh
from .sso.views import provider_name

_STATEMENTS = {
    "add": challenges.ADDING,
    "remove": challenges.REMOVING,
    "stand-in": challenges.NAMING_A_STAND_IN,
}
_form_page = require_http_methods(["GET", "HEAD", "POST"])


class NameForm(forms.Form):
    name = forms.CharField(
        max_length=limits.PASSKEY_NAME_CHARACTERS,
        help_text="So that you can tell it from your others, such as “Work laptop”.",
    )


@_form_page
@never_cache
@login_required
def add(request: HttpRequest) -> HttpResponse:
    me, form = _me(request), NameForm(request.POST if request.method == "POST" else None)
    why_unusable, is_stale = site.why_unusable(), must_visit_provider(request)
    if not (why_unusable or is_stale):
        require_fresh(request)
        if form.is_valid():
            made, proof = request.POST.get("passkey_made", ""), request.POST.get("passkey", "")
            try:
                with while_fresh(request):
                    name = form.cleaned_data["name"]
                    passkey = enrolment.add_passkey(me, name, made, proof=proof)
            except CountersignError as error:
                form.add_error(None, str(error))
            else:
                messages.success(request, f"The passkey “{passkey}” is added.")
                return redirect(get_next_redirect_url(request) or "account")
    context = {
        "why_unusable": why_unusable,
        "must_visit_provider": is_stale,
        "provider": provider_name(),
        "has_passkey": proofs.has_passkey(me),
    }
    return _render(request, "people/add_passkey.html", form, context)


@_form_page
@never_cache
@login_required
def change(request: HttpRequest, id: int) -> HttpResponse:
    passkey, posted = _own(request, id), request.POST
    is_removal, refusal = posted.get("action") == "remove", ""
    is_renaming = request.method == "POST" and not is_removal
    form = NameForm(posted if is_renaming else None, initial={"name": passkey.name})
    form.fields["name"].help_text = ""
    try:
        if is_removal:
            enrolment.remove_passkey(passkey, proof=posted.get("passkey", ""))
            messages.success(request, f"The passkey “{passkey}” is removed.")
            return redirect("account")
        if form.is_valid():
            enrolment.rename_passkey(passkey, form.cleaned_data["name"])
            messages.success(request, f"The passkey is now named “{passkey}”.")
            return redirect("account")
    except CountersignError as error:
        refusal = str(error)
    context = {"passkey": passkey, "refusal": refusal}
    return _render(request, "people/passkey.html", form, context)


@require_safe
@never_cache
@login_required
def public_key(request: HttpRequest, id: int) -> HttpResponse:
    """What a person hands to an auditor. It is no secret."""
    passkey = _own(request, id)
    if passkey not in proofs.usable(passkey.account):
        raise Http404
    attached = f'attachment; filename="passkey-{passkey.fingerprint[:8]}.pem"'
    pem = ceremonies.as_pem(passkey)
    return HttpResponse(pem, "application/x-pem-file", headers={"Content-Disposition": attached})


@require_POST
@never_cache
@login_required
def ask(request: HttpRequest, purpose: str) -> HttpResponse:
    """For passkeys.js. It changes nothing."""
    me = _me(request)
    proof = proofs.ask(me, _STATEMENTS[purpose])
    if purpose != "add":
        return prompt(get=proof)
    try:
        new = enrolment.ask_for_new(me, request.POST.get("name", ""))
    except CountersignError:
        return prompt()
    return prompt(get=proof, create=new) if proof or not proofs.has_passkey(me) else prompt()


def listed_for(account: Account) -> list[tuple[Passkey, bool]]:
    """Each passkey, and whether it works."""
    held = list(account.passkeys.all())
    usable = proofs.usable(account) if held else []
    return [(passkey, passkey in usable) for passkey in held]


def _me(request: HttpRequest) -> Account:
    return cast(Account, request.user)


def _own(request: HttpRequest, id: int) -> Passkey:
    return get_object_or_404(Passkey, account=_me(request), pk=id)


def _render(
    request: HttpRequest, template: str, form: NameForm, context: dict[str, Any]
) -> HttpResponse:
    status = 400 if request.method == "POST" else 200
    return render(request, template, context | {"form": form}, status=status)
