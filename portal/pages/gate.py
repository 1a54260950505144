"""The gate page: what it shows, and what its buttons do."""

import json
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals import attention
from approvals.access import Access, get_account
from approvals.decisions import ABSENT, decide
from approvals.errors import AnswerDiffers, Forbidden, GateConflict
from approvals.models import Approval
from approvals.terms import calls_of
from portal.hidden import HIDDEN
from portal.schemaform import SchemaForm
from portal.timezones import zone_of_form
from workflows.errors import CountersignError, InvalidAnswer, InvalidInput
from workflows.values import digest, encode

from .answers import answer_form, answered_by
from .files import as_plain_text
from .gate_context import gate_context
from .lookup import approval_or_404, signed_in

_INDENTED_UP_TO = 100_000
# These leave the decision form alone, so htmx can swap in their part of the page.
_ASIDES = ("claim", "release", "delegate", "comment")


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def gate(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    approval = approval_or_404(access, id)
    if request.method != "POST":
        return _page(request, access, approval)

    action = request.POST.get("action", "")
    form = None if action in _ASIDES else _posted_form(request, approval, action != "reject")
    if form and form.is_editing:
        return _page(request, access, approval, form=form)
    try:
        if form:
            _decide(request, access, approval, action, form)
        else:
            _aside(request, access, approval, action)
    except CountersignError as refusal:
        if form and action in ("reject", "endorse"):
            form = _without_errors(request, approval)
        # Read afresh, so that the page says what happened in the meantime.
        return _page(request, access, approval_or_404(access, id), form=form, refusal=refusal)
    return redirect("gate", id=id)


def typed(request: HttpRequest, name: str) -> str:
    """A text area's text. Browsers send each line break as two characters."""
    return request.POST.get(name, "").replace("\r\n", "\n")


def _posted_form(request: HttpRequest, approval: Approval, approve: bool) -> SchemaForm:
    schema, answered = approval.response_schema, answered_by(calls_of(approval.connectors))
    return answer_form(schema, answered, request.POST, approve=approve, zone=zone_of_form(request))


def _without_errors(request: HttpRequest, approval: Approval) -> SchemaForm:
    """The form as typed. It was not the reason for the refusal, so it shows no faults."""
    form = _posted_form(request, approval, approve=True)
    for part in form.root.walk():
        part.errors.clear()
    return form


def _decide(
    request: HttpRequest, access: Access, approval: Approval, action: str, form: SchemaForm
) -> None:
    if action not in ("approve", "reject", "endorse", "amend"):
        raise InvalidInput("Nothing was decided. Press Approve or Reject.")
    if action == "endorse":
        answer = approval.answer
    elif form.is_valid():
        answer = form.value
    else:
        answer = ABSENT  # An unfinished form never stands in the way of a rejection.

    if (
        action != "reject" and approval.is_pending
    ):  # For a closed gate, `decide` says what happened.
        saw_another = request.POST.get("standing") != digest(approval.answer)
        if action != "approve" and saw_another:
            raise AnswerDiffers("The answer was changed while you had this open. Check it again.")
        if answer is ABSENT:
            raise InvalidAnswer("The answer is not complete.")
    try:
        decided = decide(
            approval,
            actor=access.account,
            approve=action != "reject",
            answer=answer,
            comment=typed(request, "comment"),
            amend=action == "amend",
        )
    except InvalidAnswer as error:
        for path, message in error.problems:
            form.add_error(path, message)
        raise
    if decided.is_pending:
        messages.success(request, "Your approval is recorded. This gate needs someone else too.")


def _aside(request: HttpRequest, access: Access, approval: Approval, action: str) -> None:
    actor = access.account
    if action == "claim":
        attention.claim(approval, actor=actor)
    elif action == "release":
        attention.release(approval, actor=actor)
    elif action == "comment":
        attention.add_comment(approval, actor=actor, text=typed(request, "text"))
    elif name := request.POST.get("to"):
        attention.delegate(approval, actor=actor, to=get_account(name))
    else:
        raise InvalidInput("Choose whom to hand this to.")


def _page(
    request: HttpRequest,
    access: Access,
    approval: Approval,
    *,
    form: SchemaForm | None = None,
    refusal: CountersignError | None = None,
) -> HttpResponse:
    action = request.POST.get("action", "")
    context: dict[str, Any] = gate_context(
        access, approval, form, all_activity="all" in request.GET
    )
    context |= {
        "zone": zone_of_form(request),
        "typed_comment": typed(request, "comment"),
        "typed_text": typed(request, "text"),
        "is_amending": bool(form) and action not in ("endorse", "reject"),
    }
    status = 200
    if refusal:
        where = action if action == "comment" else "people" if action in _ASIDES else "decision"
        context[f"{where}_refusal"] = refusal
        if form and isinstance(refusal, InvalidAnswer) and context.get("can_decide"):
            context["form_explains"] = form.errors and not form.is_empty
        if not request.headers.get("HX-Request"):  # htmx swaps nothing in from an error.
            is_conflict = isinstance(refusal, GateConflict)
            status = 403 if isinstance(refusal, Forbidden) else 409 if is_conflict else 400
    return render(request, "pages/gate.html", context, status=status)


@require_safe
@signed_in
def in_full(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    """All that the gate asks and allows, however long, as JSON with no character hidden."""
    approval = approval_or_404(access, id)
    everything = {
        "title": approval.title,
        "request": approval.request,
        "connectors": approval.connectors,
        "answer": approval.answer,
        "responseSchema": approval.response_schema,
    }
    # Indenting is slow, and multiplies the size of a deep value.
    indent = 2 if len(encode(everything)) < _INDENTED_UP_TO else None
    separators = (",", ": ") if indent else (",\n", ": ")
    text = json.dumps(everything, ensure_ascii=False, indent=indent, separators=separators)
    return as_plain_text(HIDDEN.sub(lambda found: json.dumps(found[0])[1:-1], text))
