"""What an operator does to a run. A GET only shows the form; nothing but a POST acts."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string

from approvals import runs
from approvals.access import Access
from approvals.audit.kinds import AuditKind
from approvals.grants import contradictions
from approvals.grants.settling import UnsettledCall, unsettled_calls
from approvals.models import Account
from portal.pages.lookup import form_view, run_or_404
from portal.pages.runs.waits.kinds import count_open
from portal.schemaform.parsing import read_json, two_readings
from portal.schemaform.state import Unreadable
from portal.web.links import run_path
from workflows.errors import CountersignError, RunConflict
from workflows.models import Run
from workflows.validation.values import Json

LABELS: dict[runs.Action, str] = {
    "settle": "Settle the call",
    "release": "Release",
    "acknowledge": "Acknowledge",
    "resume": "Resume the run",
    "retry": "Retry the run",
    "dismiss": "Dismiss from Stuck",
    "cancel": "Cancel the run",
}
_WITH_A_REASON = {
    "resume": (runs.resume_run, "You resumed the run."),
    "retry": (runs.retry_run, "The run is trying again."),
    "dismiss": (runs.dismiss_run, "You dismissed it from Stuck."),
    "cancel": (runs.cancel_run, "You cancelled the run."),
}
_SETBACKS = (AuditKind.RUN_FAILED, AuditKind.RUN_STALLED, AuditKind.GRANT_DENIED)


def _how_found_out() -> forms.CharField:
    return forms.CharField(
        label="How did you find out?",
        widget=forms.Textarea({"rows": 3}),
        error_messages={"required": "Say how you found out what happened."},
    )


class SeenForm(forms.Form):
    # How long the run's audit was, so that an old page cannot act on a later failure.
    seen = forms.IntegerField(widget=forms.HiddenInput, required=False, max_value=2**31 - 1)


class ReasonForm(SeenForm):
    reason = forms.CharField(
        label="Reason (optional)",
        help_text="It is kept in the run's history.",
        required=False,
        widget=forms.Textarea({"rows": 3}),
    )


class SettleForm(forms.Form):
    # The call that was on screen, so that an old page cannot settle a later one.
    call = forms.IntegerField(widget=forms.HiddenInput)
    # What the other system showed while the call could still take effect proves nothing.
    was_running = forms.BooleanField(widget=forms.HiddenInput, required=False)
    outcome = forms.ChoiceField(
        label="What happened?",
        choices=[("done", "It took effect"), ("failed", "It did not take effect")],
        widget=forms.RadioSelect,
        error_messages={"required": "Say whether the call took effect."},
    )
    result = forms.CharField(
        label="What it returned",
        help_text='As JSON, such as "receipt-17" or {"id": 17}. The workflow gets this as the '
        "call's result, so it has to fit the connector's return type. Leave it blank only if "
        "that allows None.",
        required=False,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )
    comment = _how_found_out()

    def clean_result(self) -> Json:
        text = self.cleaned_data["result"]
        if text and self.cleaned_data.get("outcome") == "failed":
            raise forms.ValidationError("A call that did not take effect has no result.")
        if "." in text and (readings := two_readings(text)):
            large, small = readings
            raise forms.ValidationError(
                f"{text} could mean {large} or {small}. Type {large} or {text}0."
            )
        try:
            return read_json(text) if text else None
        except Unreadable as error:
            raise forms.ValidationError(str(error)) from None


class ReleaseForm(forms.Form):
    call = forms.IntegerField(widget=forms.HiddenInput, required=False)
    scope = forms.ChoiceField(
        label="What did you find?",
        choices=[
            ("call", "This call was not made. Go on holding any other"),
            ("run", "This run has made no call since the backup. Hold none"),
        ],
        widget=forms.RadioSelect,
        error_messages={"required": "Say what you found."},
    )
    comment = _how_found_out()


class AcknowledgeForm(SeenForm):
    comment = forms.CharField(
        label="What did you do about it?",
        widget=forms.Textarea({"rows": 3}),
        error_messages={"required": "Say what you did about it."},
    )


# Any other action asks only for a reason.
FORMS: dict[str, type[forms.Form]] = {
    "settle": SettleForm,
    "release": ReleaseForm,
    "acknowledge": AcknowledgeForm,
}


def call_shown(form: forms.Form, run: Run, action: str, asked: str = "") -> UnsettledCall | None:
    """Fit a form to its call: the one it was sent with, the one `asked` for, or else the first."""
    form.initial["seen"] = run.audit_length
    if "call" not in form.fields:
        return None
    calls = [call for call in unsettled_calls(run) if call.is_held or action == "settle"]
    if asked or form.is_bound:
        calls = [call for call in calls if str(call.seq) == (form["call"].data or asked)]
    call = calls[0] if calls else None
    form.initial["call"] = call and call.seq
    form.initial["was_running"] = bool(call and call.why_not_failed)
    if action == "settle" and (run.is_final or run.is_outside):
        del form.fields["result"]  # No workflow here would get it.
    if isinstance(scope := form.fields.get("scope"), forms.ChoiceField):
        scope.choices = scope.choices if form["call"].value() else list(scope.choices)[1:]  # type: ignore[arg-type]
        if call and call.contradictions:
            scope.choices = [("call", "This call is still wanted. Make it")]
    return call


def explain(action: runs.Action, run: Run, call: UnsettledCall | None) -> str:
    """What the action will do, as HTML for a confirmation page."""
    context = {
        "action": action,
        "run": run,
        "call": call,
        "open": count_open(run.suspensions.all()),
    }
    found = contradictions.described([run.pk]).get(run.pk) if action == "acknowledge" else []
    return render_to_string("runs/_explanation.html", context | {"contradictions": found})


def perform(action: runs.Action, run: Run, actor: Account, given: dict[str, Any]) -> str:
    """Act on a valid form's data, and say what was done."""
    if action in _WITH_A_REASON:
        if action != "cancel" and _has_since(run, given["seen"], *_SETBACKS):
            raise RunConflict("The run has stopped again since that page was shown.")
        function, told = _WITH_A_REASON[action]
        function(run, actor=actor, reason=given["reason"])
        return told
    if action == "acknowledge":
        if _has_since(run, given["seen"], AuditKind.CALL_CONTRADICTED):
            raise RunConflict("Another outcome was contradicted since that page was shown.")
        runs.acknowledge_run(run, actor=actor, comment=given["comment"])
        return "You acknowledged it, and took it off Stuck."
    about = {"actor": actor, "comment": given["comment"], "call_seq": given["call"]}
    if action == "release":
        runs.release_run(run, whole_run=given["scope"] == "run", **about)
        return f"You released the {given['scope']}."
    if given["was_running"] and given["outcome"] == "failed":
        raise RunConflict(
            "That page was shown while the call may still have been running. Open it again. Once "
            "it no longer says so, look in the other system again."
        )
    run = runs.settle_run(run, done=given["outcome"] == "done", result=given.get("result"), **about)
    goes_on = not run.is_final and not run.is_outside
    return "You settled the call, and the run goes on." if goes_on else "You settled the call."


def _has_since(run: Run, seen: int | None, *kinds: AuditKind) -> bool:
    return seen is not None and run.audit.filter(seq__gt=seen, kind__in=kinds).exists()


@form_view
def act(
    request: HttpRequest, access: Access, workflow: str, run_id: str, action: runs.Action
) -> HttpResponse:
    run = run_or_404(access, workflow, run_id)
    if not runs.is_allowed(access, run, action):
        needed = runs.permission_for(run, action)
        raise PermissionDenied(f"You need the {needed} permission on {run.workflow} to do that.")

    form = FORMS.get(action, ReasonForm)(request.POST if request.method == "POST" else None)
    asked = request.GET.get("call", "")
    call = call_shown(form, run, action, asked)
    try:
        if form.is_valid():
            messages.success(request, perform(action, run, access.account, form.cleaned_data))
            return redirect(run_path(run))
    except RunConflict as conflict:
        messages.error(request, f"Nothing was changed. {conflict}")
        return redirect(run_path(run))
    except CountersignError as refusal:
        form.add_error(None, str(refusal))

    call_is_gone = not call and (action == "settle" or asked or form.data.get("call"))
    if call_is_gone or not runs.is_offered(access, run, action):
        messages.warning(request, f"There is nothing to {action}: the run is not as it was.")
        return redirect(run_path(run))
    context = {
        "run": run,
        "action": action,
        "label": LABELS[action],
        "form": form,
        "call": call,
        "explanation": explain(action, run, call),
    }
    return render(request, "runs/action.html", context, status=400 if form.errors else 200)
