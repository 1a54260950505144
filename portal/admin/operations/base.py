"""An operation's form, and the view that confirms and performs it."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, ClassVar, NamedTuple

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect, render

from approvals.access import Access
from approvals.accounts.changes import clean_reason
from approvals.errors import GateConflict
from approvals.gates.too_few_reviewers import Stranded
from approvals.models import Approval, Question
from portal.admin.display import admin_url, column
from portal.auth.freshness import while_fresh
from portal.templatetags.countersign import plain
from workflows.errors import CountersignError, RunConflict

_STRANDED_NAMED = 5
_STRANDED = {
    Approval: "Gates left with too few people to decide them",
    Question: "Questions left with nobody to answer them",
}


class ShownOnce(NamedTuple):
    """A new secret. It goes into the page that answers, and never into a message or the session."""

    title: str
    advice: str
    secret: str


class Caution(str):
    """What was done, where that is not all that the operator will have expected."""


def noting_stranded(done: str, stranded: Stranded) -> str:
    notes = []
    for model, words in _STRANDED.items():
        if titles := [each.title[:60] for each in stranded if isinstance(each, model)]:
            notes.append(f"{words} ({len(titles):,}): {'; '.join(titles[:_STRANDED_NAMED])}.")
    return Caution(" ".join([done, *notes, "The Stuck page lists them all."])) if notes else done


class Operation(forms.Form):
    """A confirmation page whose POST calls one typed, audited action."""

    slug: ClassVar[str]
    title: ClassVar[str]
    explanation: str
    is_destructive: ClassVar[bool] = False
    # If it takes the operator's passkey or a fresh sign-in: the purpose that passkeys.js asks for.
    passkey_for: ClassVar[str] = ""
    # Fields or methods of the target's admin that the operator should see before confirming.
    facts: Sequence[str] = ()
    fields: dict[str, Any]

    def __init__(self, access: Access, target: Any, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.access, self.account = access, access.account
        self.actor = access.account.username
        self.target = target

    def applies(self) -> bool:
        """Whether to offer it. The action itself checks again, under its lock."""
        return True

    def prepare(self) -> None:
        """Fit the fields to the target."""

    def perform(self, *args: Any, **given: Any) -> str | ShownOnce:
        """Given the fields, say what was done. A `CountersignError` is shown with the form."""
        raise NotImplementedError


def operation_view(
    model_admin: Any, kind: type[Operation], request: Any, object_id: str | None = None
) -> HttpResponse:
    obj = None if object_id is None else model_admin.get_object(request, object_id)
    if not model_admin.has_operation_permission(request, obj):
        needs = "the manage permission on its workflow" if obj else "a superuser"
        raise PermissionDenied(f"That takes {needs}.")
    listing, back = admin_url(model_admin.model), admin_url(obj or model_admin.model)
    form = kind(request.access, obj, request.POST if request.method == "POST" else None)
    if not form.applies():
        messages.warning(request, f"Nothing was changed: “{kind.title}” does not apply now.")
        return redirect(back)

    context = model_admin.admin_site.each_context(request)
    context.update(title=model_admin.title, original=obj, listing=listing, back=back)
    form.prepare()
    if form.is_valid():
        try:
            with while_fresh(request) if form.passkey_for else nullcontext():
                outcome = form.perform(**form.cleaned_data)
        except (RunConflict, GateConflict) as conflict:  # The page is out of date.
            messages.error(request, f"Nothing was changed. {conflict}")
            return redirect(back)
        except CountersignError as refusal:
            form.add_error(None, str(refusal))
        else:
            if isinstance(outcome, ShownOnce):
                return render(request, "admin/shown_once.html", context | {"shown": outcome})
            say = messages.warning if isinstance(outcome, Caution) else messages.success
            say(request, str(outcome))
            remains = obj and model_admin.model.objects.filter(pk=obj.pk).exists()
            return redirect(back if remains else listing)
    columns: list[Any] = [column(model_admin, request, name) for name in form.facts]
    context.update(form=form, facts={each.short_description: each(obj) for each in columns})
    return render(request, "admin/operation.html", context, status=400 if form.errors else 200)


class Choice(forms.ModelChoiceField):
    def label_from_instance(self, obj: Any) -> str:
        return plain(obj)


class Choices(Choice, forms.ModelMultipleChoiceField):
    widget = forms.CheckboxSelectMultiple


class ReasonField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(
            label="Reason",
            help_text="It is kept in the audit, under your name, for good.",
            widget=forms.Textarea({"rows": 3}),
            error_messages={"required": "Say why."},
        )

    def clean(self, value: Any) -> str:
        try:
            return clean_reason(super().clean(value))
        except CountersignError as refusal:
            raise forms.ValidationError(str(refusal)) from None
