"""The page on which one rule of a draft is written."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from approvals.access import Access
from approvals.errors import InvalidPolicy
from approvals.policy import mistakes
from approvals.policy.rules import parse_rules
from portal.pages.lookup import form_view, page_view
from portal.submissions.saved_forms import saved_form, show_again
from workflows.errors import CountersignError

from . import drafts
from .choices import Choices
from .lookup import governed_or_403
from .rule_form import RuleForm
from .shown import Line, ShownRule


@form_view
def rule_page(request: HttpRequest, access: Access, workflow: str) -> HttpResponse:
    """`?name=` is the rule to edit. Without it, one is added."""
    row, name = governed_or_403(access, workflow), request.GET.get("name", "")
    draft, choices = drafts.draft_of(row, access.account), Choices(row)
    original = draft.rule(name)
    if request.method == "POST":
        form = RuleForm(request.POST, choices, original)
        if edit := request.POST.get("edit"):
            focus = form.edit(edit)
            return show_again(request, form.entries, errors=form.errors, focus=focus)
        if rule := form.rule(draft, name):
            try:
                seen = request.POST.get("seen", "")
                drafts.save_rule(
                    row, rule.as_json(), actor=access.account, replacing=name, seen=seen
                )
            except CountersignError as refusal:
                form.errors[""] = str(refusal)
            else:
                return redirect("policy-draft", row.name)
        return show_again(request, status=400, errors=form.errors)

    if saved := saved_form(request):
        form = RuleForm(saved.entries, choices, original)
        if not saved.is_outdated:
            form.errors, form.focus = saved.note.get("errors", {}), saved.note.get("focus", "")
    elif name and not original:
        messages.info(request, "That rule has been renamed or removed in your draft.")
        return redirect("policy-draft", row.name)
    else:
        form = RuleForm.showing(original, choices)
    context = {"workflow": row, "form": form, "name": original and name}
    context["is_refused"] = saved and saved.status == 400
    context["namesake"] = "name" in form.errors and draft.rule(form.text("name").strip())
    context |= _preview(form, draft, name)
    return render(request, "policy/rule.html", context, status=saved.status if saved else 200)


@page_view
def preview(request: HttpRequest, access: Access, workflow: str) -> HttpResponse:
    """How the rule reads so far, while it is being typed."""
    row, name = governed_or_403(access, workflow), request.GET.get("editing", "")
    draft = drafts.draft_of(row, access.account)
    form = RuleForm(request.GET, Choices(row), draft.rule(name))
    return render(request, "policy/_preview.html", _preview(form, draft, name))


def _preview(form: RuleForm, draft: drafts.Draft, replacing: str) -> dict[str, Any]:
    entries = form.entries.copy()
    entries["name"] = entries.get("name", "").strip() or "This rule"
    trial = RuleForm(entries, form.choices, draft.rule(replacing))
    if not (rule := trial.rule(draft, replacing)):
        return {"unfinished": next(iter(trial.errors.values()))}
    try:
        rules = parse_rules(draft.with_rule(rule.as_json(), replacing))
    except InvalidPolicy as fault:
        return {"unfinished": str(fault)}
    found = mistakes.find(rules, form.choices.workflow, form.choices.usage)
    own = [problem for problem in found if problem.rule == rule.name]
    return {"line": Line("same", None, ShownRule(rule), own), "is_cel": form.is_cel}
