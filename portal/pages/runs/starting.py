"""Starting a run from a form that is built from its workflow's type hints."""

import inspect
import logging
from datetime import timedelta

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from approvals.access import Access, get_account
from approvals.errors import Forbidden, UnknownName
from approvals.runs import start_run
from portal.pages.lookup import form_view, page_view, workflow_or_404
from portal.schemaform import SchemaForm
from portal.submissions.keys import submission_id
from portal.submissions.saved_forms import saved_form, show_again
from portal.submissions.uploads import FormUploads
from portal.web.body_limits import takes_uploads
from portal.web.links import run_path
from portal.web.timezones import zone_of_form
from workflows.errors import CountersignError, UnknownWorkflow, Unretainable
from workflows.models import Run, Workflow
from workflows.runtime import registry
from workflows.schemas.validation import validate_schema
from workflows.validation.values import Json, digest

logger = logging.getLogger(__name__)

_DUPLICATE_WINDOW = timedelta(hours=1)


class StartForm(forms.Form):
    on_behalf_of = forms.CharField(
        label="On behalf of (optional)",
        help_text="A username or email. Like you, that person cannot decide this run's gates.",
        required=False,
        max_length=254,
        widget=forms.TextInput({"autocapitalize": "none"}),
    )

    def clean_on_behalf_of(self) -> str | None:
        name = self.cleaned_data["on_behalf_of"]
        try:
            return get_account(name, "That name").username if name else None
        except UnknownName as error:
            raise forms.ValidationError(str(error)) from None


@page_view
def start_list(request: HttpRequest, access: Access) -> HttpResponse:
    workflows = access.workflows("start").filter(outside=False, name__in=registry.definitions)
    choices = [(workflow, _summary(registry.latest(workflow.name))) for workflow in workflows]
    return render(request, "runs/start_list.html", {"choices": choices})


@takes_uploads
@form_view
def start_form(request: HttpRequest, access: Access, workflow: str) -> HttpResponse:
    row = workflow_or_404(access, workflow)
    try:
        access.require("start", row)
        definition, schema = _form_for(row)
    except Forbidden as refusal:
        raise PermissionDenied(str(refusal)) from None
    except UnknownWorkflow as refusal:
        return render(request, "runs/start.html", {"workflow": row, "refusal": refusal}, status=409)

    posted = request.POST if request.method == "POST" else None
    entries = saved.entries if (saved := saved_form(request)) else posted
    zone = zone_of_form(request)
    uploads = FormUploads(access.account.pk)
    inputs = SchemaForm(schema, entries, prefix="input", time_zone=zone, uploads=uploads)
    form = StartForm(posted)
    if posted is not None and inputs.is_editing:  # A row was added or removed.
        return show_again(request)
    if form.is_valid() and inputs.is_valid():
        run_id = str(submission_id(request))
        # Without JavaScript, a form that Back has filled in again cannot be told from a new one.
        may_ask = "ask_if_same" in request.POST
        same = _recent_duplicate(row, access, inputs.stored_value) if may_ask else None
        if same and same.run_id != run_id:
            return show_again(request, same=same.run_id)
        try:
            run, _ = start_run(
                row,
                inputs.value,
                actor=access.account,
                run_id=run_id,
                on_behalf_of=form.cleaned_data["on_behalf_of"],
            )
        except CountersignError as refusal:
            for path, message in getattr(refusal, "problems", None) or [((), str(refusal))]:
                inputs.add_error(path, message)
        else:
            messages.success(request, "The run has started.")
            return redirect(run_path(run))
    context = {"workflow": row, "summary": _summary(definition), "zone": zone}
    context |= {"inputs": inputs, "form": form}
    if saved and "same" in saved.note and not saved.is_outdated:
        context["same"] = row.runs.filter(run_id=saved.note["same"]).first()
    return render(request, "runs/start.html", context, status=200 if posted is None else 400)


def _recent_duplicate(workflow: Workflow, access: Access, input: Json) -> Run | None:
    latest = workflow.runs.filter(started_by=access.account.username).order_by("-pk")[:20]
    recent = (run for run in latest if timezone.now() - run.created_at < _DUPLICATE_WINDOW)
    return next((run for run in recent if digest(run.input) == digest(input)), None)


def _form_for(workflow: Workflow) -> tuple[registry.Definition, dict[str, Json]]:
    if workflow.outside:
        raise UnknownWorkflow("Another engine runs this workflow, so its runs are started there.")
    definition = registry.latest(workflow.name)
    try:
        return definition, validate_schema(definition.parameters.schema())
    except Unretainable:
        return definition, {}  # JSON entry, which the type hints still judge.
    except Exception:
        logger.exception("No form could be built for the workflow %s.", workflow.name)
        raise UnknownWorkflow(
            "This workflow's type hints do not describe JSON, so no form can be built from them. "
            "The server's log has the cause."
        ) from None


def _summary(definition: registry.Definition) -> str:
    """The first paragraph of the workflow function's docstring."""
    return " ".join((inspect.getdoc(definition.function) or "").split("\n\n")[0].split())
