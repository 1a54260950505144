"""Cancel, resume, retry and settle. A GET only shows the form; nothing but a POST acts."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import runs
from approvals.access import Access
from approvals.models import Approval
from portal.links import run_path
from portal.schemaform.sheet import Unreadable
from portal.schemaform.typed import read_json
from workflows.errors import CountersignError, RunConflict
from workflows.models import Run
from workflows.runs import retry_from, unsettled_call
from workflows.values import Json

from ..lookup import run_or_404, signed_in

_WITH_A_REASON = {"cancel": runs.cancel_run, "resume": runs.resume_run, "retry": runs.retry_run}
_DONE = {
    "cancel": "You cancelled the run.",
    "resume": "You resumed the run.",
    "retry": "The run is trying again.",
    "settle": "You settled the call, and the run goes on.",
}


class ReasonForm(forms.Form):
    reason = forms.CharField(
        label="Reason (optional)",
        help_text="It is kept in the run's history.",
        required=False,
        widget=forms.Textarea({"rows": 3}),
    )


class SettleForm(forms.Form):
    # The call that was on screen, so that an old page cannot settle a later one.
    call = forms.IntegerField(widget=forms.HiddenInput)
    outcome = forms.ChoiceField(
        label="What happened?",
        choices=[("done", "It took effect"), ("failed", "It did not take effect")],
        widget=forms.RadioSelect,
        error_messages={"required": "Say whether the call took effect."},
    )
    result = forms.CharField(
        label="What it returned (optional)",
        help_text='As JSON, such as "receipt-17" or {"id": 17}. The workflow gets this as the '
        "call's result, or null if you leave it blank.",
        required=False,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )
    comment = forms.CharField(
        label="How did you find out?",
        widget=forms.Textarea({"rows": 3}),
        error_messages={"required": "Say how you found out what happened."},
    )

    def clean_result(self) -> Json:
        text = self.cleaned_data["result"]
        if text and self.cleaned_data.get("outcome") == "failed":
            raise forms.ValidationError("A call that did not take effect has no result.")
        try:
            return read_json(text) if text else None
        except Unreadable as error:
            raise forms.ValidationError(str(error)) from None


def offered(access: Access, run: Run) -> list[str]:
    """The actions that this person may take, and that could help this run."""
    actions = []
    if access.may("manage", run.workflow_id) and not run.is_outside:
        if unsettled_call(run):
            actions.append("settle")
        if run.status == Run.Status.STALLED and run.cause != Run.Cause.OUTCOME_UNKNOWN:
            actions.append("resume")
        if retry_from(run) is not None:
            actions.append("retry")
    if not run.is_final and runs.may_cancel(access, run):
        actions.append("cancel")
    return actions


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def act(
    request: HttpRequest, access: Access, workflow: str, run_id: str, action: str
) -> HttpResponse:
    run = run_or_404(access, workflow, run_id)
    is_starters_right = action == "cancel" and runs.may_cancel(access, run)
    if not is_starters_right and not access.may("manage", run.workflow_id):
        raise PermissionDenied(f"You need the manage permission on {run.workflow} to do that.")

    call = unsettled_call(run) if action == "settle" else None
    kind = SettleForm if action == "settle" else ReasonForm
    if request.method == "POST":
        form = kind(request.POST)
        try:
            if form.is_valid():
                _perform(action, run, access, form.cleaned_data)
                messages.success(request, _DONE[action])
                return redirect(run_path(run))
        except RunConflict as conflict:
            messages.error(request, f"Nothing was changed. {conflict}")
            return redirect(run_path(run))
        except CountersignError as refusal:
            form.add_error(None, str(refusal))
    else:
        form = kind(initial={"call": call and call.seq})

    shows_other_call = call and str(form["call"].value()) != str(call.seq)
    if shows_other_call or action not in offered(access, run):
        messages.warning(request, f"There is nothing to {action}: the run is not as it was.")
        return redirect(run_path(run))
    open_gates = run.approvals.filter(status=Approval.Status.PENDING).count()
    context = {"run": run, "action": action, "form": form, "call": call, "open_gates": open_gates}
    return render(request, "runs/action.html", context, status=400 if form.errors else 200)


def _perform(action: str, run: Run, access: Access, given: dict[str, Any]) -> None:
    if action == "settle":
        runs.settle_run(
            run,
            actor=access.account,
            done=given["outcome"] == "done",
            result=given["result"],
            comment=given["comment"],
            call_seq=given["call"],
        )
    else:
        _WITH_A_REASON[action](run, actor=access.account, reason=given["reason"])
