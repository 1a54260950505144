"""The question page. Its viewer may have no permission at all on the workflow."""

from functools import partial
from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from approvals import questions
from approvals.access import Access
from approvals.gates import revisions
from approvals.models import Approval, Question
from approvals.questions.uploads import uploads_of
from portal.pages.gates.answers import formatter_for
from portal.pages.gates.context import shown_status
from portal.pages.gates.drafts import clear_errors
from portal.pages.gates.files import LISTED, serve, with_previews
from portal.pages.gates.views import as_plain_json, refusal_status
from portal.pages.inbox.questions import waiting
from portal.pages.lookup import form_view, page_view, question_or_404
from portal.pages.readable import readable
from portal.schemaform import MISSING, SchemaForm
from portal.submissions.saved_forms import saved_form, show_again
from portal.submissions.uploads import FormUploads
from portal.web.body_limits import takes_uploads
from portal.web.timezones import zone_of_form
from workflows.errors import CountersignError, InvalidAnswer
from workflows.inputs.uploads import paths_in


@takes_uploads
@form_view
def question_page(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    question = question_or_404(access, id)
    if request.method != "POST":
        return _page(request, access, question)

    form = _form(request, access, question, request.POST)
    if form.is_editing:  # A row was added or removed.
        return show_again(request)
    if not form.is_valid() and _can_answer(access, question):
        return show_again(request, status=400, problems=[])
    try:  # If the form is not valid, `answer` raises the more important reason.
        given = form.value if form.is_valid() else None
        questions.answer(question, actor=access.account, answer=given)
    except CountersignError as refusal:
        problems = refusal.problems if isinstance(refusal, InvalidAnswer) else None
        status = refusal_status(refusal)
        return show_again(request, status=status, refusal=str(refusal), problems=problems)
    return redirect("question", id=id)


def _can_answer(access: Access, question: Question) -> bool:
    is_open = shown_status(question) == Question.Status.PENDING
    return is_open and not questions.refusal(access, question)


def _form(
    request: HttpRequest, access: Access, question: Question, entries: QueryDict | None = None
) -> SchemaForm:
    initial = MISSING if question.initial is None else question.initial
    uploads = FormUploads(access.account.pk, link=partial(_address, question))
    schema, zone = question.response_schema, zone_of_form(request)
    return SchemaForm(schema, entries, initial=initial, time_zone=zone, uploads=uploads)


def _address(question: Question, path: str) -> str:
    return reverse("question_file", args=[question.pk, path])


def _page(request: HttpRequest, access: Access, question: Question) -> HttpResponse:
    status, may_view = shown_status(question), access.may("view", question.workflow_id)
    is_open, can_answer = status == Question.Status.PENDING, _can_answer(access, question)
    held, entries = uploads_of(question), question.answer or question.initial
    files = [held[path] for path in paths_in([question.request, entries]) if path in held]
    links = {file.path: _address(question, file.path) for file in files}
    sent_back = _sent_back(access, question, may_view)
    context: dict[str, Any] = {
        "question": question,
        "run": question.run,
        "status": status,
        "is_open": is_open,
        "may_view": may_view,
        "can_answer": can_answer,
        "why_not": is_open and questions.refusal(access, question),
        "sent_back": sent_back,
        "files": with_previews(files[:LISTED]),
        "form": _form(request, access, question) if can_answer else None,
    }
    if _adds_anything(question, sent_back):
        context["shown_request"] = readable(question.request, links=links)
    if is_open:
        context["answerers"] = questions.answerers([question])[question]
    else:
        context["next_question"] = waiting(access).values_list("pk", flat=True).first()
    if question.answered_by_id and not question.run.purged_at:
        schema = question.response_schema
        formatted = formatter_for(schema).format([schema], question.answer)
        context["shown_answer"] = readable(formatted, links=links)

    saved = saved_form(request)
    if saved and not (saved.is_outdated and question.answered_by_id == access.account.pk):
        note = {} if saved.is_outdated else saved.note
        form = _form(request, access, question, saved.entries)
        if note.get("problems") is not None:
            for path, message in note["problems"]:
                form.add_error(path, message)
        elif not form.is_editing:
            clear_errors(form)
        context |= {"form": form, "zone": zone_of_form(request)}
        context["refusal"] = "" if can_answer and form.errors else note.get("refusal")
    return render(request, "pages/question.html", context, status=saved.status if saved else 200)


def _sent_back(access: Access, question: Question, may_view: bool) -> Approval | None:
    """The reviewer's comment is for those behind the run, not for anyone else whom it asks."""
    run, gate = question.run, revisions.sent_back_just_before(question.suspension)
    behind = (gate.requested_by, run.started_by, run.on_behalf_of) if gate else ()
    return gate if may_view or any(map(access.is_named, behind)) else None


def _adds_anything(question: Question, sent_back: Approval | None) -> bool:
    """A request is often only the reviewer's comment and name, passed on."""
    request = question.request
    values = list(request.values()) if isinstance(request, dict) else [request]
    said = (sent_back.comment, str(sent_back.decided_by)) if sent_back else ()
    return any(value not in (None, "", *said) for value in values)


@page_view
def download(request: HttpRequest, access: Access, id: UUID, path: str) -> HttpResponseBase:
    if file := uploads_of(question_or_404(access, id)).get(path):
        return serve(request, file)
    raise Http404


@page_view
def in_full(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    question = question_or_404(access, id)
    asked = {"title": question.title, "request": question.request, "initial": question.initial}
    return as_plain_json(
        asked | {"answer": question.answer, "responseSchema": question.response_schema}
    )
