"""The draft as a whole: its rules, starting it from other rules, and proposing it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from approvals.access import Access
from approvals.errors import InvalidPolicy, PolicyChanged
from approvals.policy import limits, proposals
from approvals.policy.rules import parse_rules
from portal.pages.gates.views import refusal_status
from portal.pages.lookup import form_view
from portal.submissions.saved_forms import saved_form, show_again
from workflows.errors import CountersignError, InvalidInput
from workflows.models import Workflow

from . import drafts
from .lookup import governed_or_403, rules_of
from .shown import Changes, Line, ShownRule, checked_changes, governors, review_of


class ProposeForm(forms.Form):
    comment = forms.CharField(
        label="Why is it changing? (optional)",
        help_text="The approver reads this, and it is kept with the version.",
        required=False,
        widget=forms.Textarea({"rows": 3}),
    )


class SourceForm(forms.Form):
    version = forms.IntegerField(required=False)
    proposal = forms.UUIDField(required=False)


@form_view
def draft_page(request: HttpRequest, access: Access, workflow: str) -> HttpResponse:
    row = governed_or_403(access, workflow)
    draft = drafts.draft_of(row, access.account)
    changes, fault = _changes(row, draft)
    if request.method != "POST":
        context = {"workflow": row, "draft": draft, "changes": changes, "fault": fault}
        context["is_full"] = len(draft.rules) >= limits.RULES
        return render(request, "policy/draft.html", context)

    if "discard" in request.POST:
        try:
            drafts.discard(row, actor=access.account, seen=request.POST.get("seen", ""))
        except PolicyChanged as refusal:
            messages.error(request, str(refusal))
            return redirect("policy-draft", row.name)
        messages.success(request, "Your draft is discarded.")
        return redirect("policy", row.name)
    if name := request.POST.get("remove"):
        drafts.remove_rule(row, name, actor=access.account)
    for line in changes.changed:
        if line.before and line.name == request.POST.get("undo"):
            drafts.restore_rule(row, line.before.name, actor=access.account, renamed_to=line.name)
    return redirect("policy-draft", row.name)


@form_view
def propose_page(request: HttpRequest, access: Access, workflow: str) -> HttpResponse:
    row = governed_or_403(access, workflow)
    draft = drafts.draft_of(row, access.account)
    if request.method == "POST":
        return _propose(request, access, row, draft)

    saved = saved_form(request)
    if not draft.is_changed or _why_not(row, draft):
        if saved and "refusal" in saved.note:
            messages.error(request, saved.note["refusal"])
        return redirect("policy-draft", row.name)
    context = review_of(row, draft.in_force, draft.rules)
    context |= {"workflow": row, "draft": draft, "form": ProposeForm()}
    context["approvers"] = governors(row, but=[access.account.pk])
    context["others"] = proposals.pending(row).count()
    context["refusal"] = saved and not saved.is_outdated and saved.note.get("refusal")
    return render(request, "policy/propose.html", context, status=saved.status if saved else 200)


@form_view
def copy_page(request: HttpRequest, access: Access, workflow: str) -> HttpResponse:
    """Start the draft from `?version=` or `?proposal=`."""
    row = governed_or_403(access, workflow)
    source = SourceForm(request.GET)
    if not source.is_valid():
        raise Http404
    context: dict[str, Any] = {"workflow": row}
    if id := source.cleaned_data["proposal"]:
        with_content = row.approvals.filter(is_proposal=True, run__purged_at=None)
        context["approval"] = approval = get_object_or_404(with_content, pk=id)
        rules, base = approval.request["rules"], rules_of(row, approval.request["baseVersion"])
    else:
        version = source.cleaned_data["version"] or 0
        context["policy"] = policy = get_object_or_404(row.policies, version=version)
        rules, base = policy.rules, None
    if request.method == "POST":
        try:
            seen = request.POST.get("seen", "")
            drafts.start_from(row, rules, actor=access.account, seen=seen, base=base)
        except PolicyChanged as refusal:
            messages.error(request, str(refusal))
            return redirect(request.get_full_path())
        return redirect("policy-draft", row.name)
    context["draft"] = drafts.draft_of(row, access.account)
    return render(request, "policy/copy.html", context)


def _propose(
    request: HttpRequest, access: Access, workflow: Workflow, draft: drafts.Draft
) -> HttpResponse:
    comment = request.POST.get("comment", "").replace("\r\n", "\n")
    try:
        if why_not := _why_not(workflow, draft):
            raise InvalidInput(f"Nothing was proposed. {why_not}")
        seen = request.POST.get("seen", "")
        approval = drafts.propose(workflow, actor=access.account, seen=seen, comment=comment)
    except CountersignError as refusal:
        return show_again(request, status=refusal_status(refusal), refusal=str(refusal))
    messages.success(request, "You have proposed it. Nothing changes until a colleague approves.")
    return redirect("gate", id=approval.pk)


def _why_not(workflow: Workflow, draft: drafts.Draft) -> str:
    changes, fault = _changes(workflow, draft)
    return f"Fix the mistake in “{changes.to_fix[0]}” first." if changes.to_fix else fault


def _changes(workflow: Workflow, draft: drafts.Draft) -> tuple[Changes, str]:
    """Each rule is valid, but with a colleague's they may be too many. The text then says so."""
    try:
        return checked_changes(workflow, draft.in_force, draft.rules), ""
    except InvalidPolicy as fault:
        shown = [ShownRule(parse_rules([rule])[0]) for rule in draft.rules]
        return Changes([Line("same", rule, rule) for rule in shown]), str(fault)
