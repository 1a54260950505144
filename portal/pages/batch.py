"""The table of a run's open gates, and deciding those that are ticked in it."""

from typing import Any, NamedTuple
from uuid import UUID

from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from approvals.access import Access
from approvals.decisions import ABSENT, decide
from approvals.errors import AlreadyClosed, AnswerDiffers
from approvals.gates import how_it_closed
from approvals.models import Approval
from portal.schemaform import MISSING
from workflows.errors import CountersignError, InvalidAnswer, InvalidInput
from workflows.models import Run

from .gate import typed
from .likeness import Row, readable_in_bulk, rows_of, tables_of
from .listing import URGENT_FIRST
from .lookup import run_or_404, signed_in

PAGE = 250


class Outcome(NamedTuple):
    approval: Approval
    refusal: str = ""


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def run_gates(request: HttpRequest, access: Access, workflow: str, run_id: str) -> HttpResponse:
    run = run_or_404(access, workflow, run_id)
    ticked = request.POST.getlist("item")
    context: dict[str, Any] = {"run": run, "ticked": set(ticked)}
    status = 200
    if request.method == "POST":
        action = request.POST.get("action")
        if ticked and action in ("approve", "reject"):
            comment = typed(request, "comment")
            outcomes = _decide_each(access, run, ticked, action == "approve", comment)
            context["done"] = [outcome for outcome in outcomes if not outcome.refusal]
            context["refused"] = [outcome for outcome in outcomes if outcome.refusal]
            context["still_open"] = sum(done.approval.is_pending for done in context["done"])
            context["verb"] = "approved" if action == "approve" else "rejected"
        else:
            context["nothing_ticked"], status = True, 400
        if context.get("refused") or not context.get("done"):
            context["typed_comment"] = typed(request, "comment")

    waiting = run.approvals.filter(status=Approval.Status.PENDING).order_by(*URGENT_FIRST)
    page = Paginator(readable_in_bulk(waiting), PAGE).get_page(request.GET.get("page"))
    rows = rows_of(access, list(page))
    reasons = {row.why_not for row in rows}
    context |= {
        "why_none": reasons.pop() if len(reasons) == 1 else "",
        "page": page,
        "tables": tables_of(rows),
        "decidable": sum(not row.why_not for row in rows),
        "tick_all": request.method != "POST" and "all" in request.GET,
    }
    return render(request, "pages/run_gates.html", context, status=status)


def _decide_each(
    access: Access, run: Run, ticked: list[str], approve: bool, comment: str
) -> list[Outcome]:
    try:
        seals = {UUID(id): seal for id, _, seal in (token.partition(":") for token in ticked)}
    except ValueError:
        raise BadRequest("A ticked gate is not named as the table names it.") from None
    if len(seals) > PAGE:
        raise BadRequest(f"A table holds at most {PAGE} gates.")
    chosen = list(readable_in_bulk(run.approvals.filter(pk__in=seals).order_by(*URGENT_FIRST)))
    if len(chosen) < len(seals):
        raise BadRequest("A ticked gate does not belong to this run.")
    outcomes = []
    for row in rows_of(access, chosen):
        try:
            if approve:
                _require_seen(row, seals[row.approval.pk])
            decided = decide(
                row.approval,
                actor=access.account,
                approve=approve,
                answer=row.answer if approve else _as_rejection(row),
                comment=comment,
            )
            outcomes.append(Outcome(decided))
        except CountersignError as refusal:
            outcomes.append(Outcome(row.approval, str(refusal)))
    return outcomes


def _require_seen(row: Row, seal: str) -> None:
    """Only what the table showed, in full, can be approved from it."""
    if not row.approval.is_pending:
        raise AlreadyClosed(how_it_closed(row.approval))
    if not row.seal:
        raise InvalidInput("It is too long to show in the table. Open it to read and decide it.")
    if seal != row.seal:
        raise AnswerDiffers("Its answer was changed while you had this open. Check it again.")
    if row.answer is MISSING:
        raise InvalidAnswer("It needs an answer. Open it to fill one in.")


def _as_rejection(row: Row) -> object:
    """What the gate's own page would send with its form untouched."""
    if not isinstance(row.answer, dict):
        return ABSENT
    return {key: value for key, value in row.answer.items() if key != "approved"}
