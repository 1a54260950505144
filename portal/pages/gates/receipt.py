"""A closed gate's receipt: the signed file, and a page to print that says what the file says."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header

from approvals import receipts
from approvals.access import Access
from approvals.encryption import CannotDecrypt
from approvals.errors import NotClosed
from approvals.gates.terms import calls_of
from approvals.grants.call_states import CallState
from approvals.models import Approval
from approvals.policy.rules import parse_rules
from approvals.policy.sentences import sentence
from portal.pages.lookup import approval_or_404, page_view
from portal.pages.readable import HTML_LIMIT, readable
from portal.schemaform import MISSING
from workflows.errors import Tampered
from workflows.validation.values import Json

from .answers import formatted_answer
from .calls import show_calls

_REFUSALS = (NotClosed, Tampered, CannotDecrypt)
_FILES = 200
_CALL_OVERHEAD = 400  # What a call takes on the page apart from its arguments.
_TIMES = ("createdAt", "closedAt", "deadline", "purgedAt", "at")
_DECISIONS = {"approve": "Approved", "reject": "Rejected", "request_changes": "Asked for changes"}
_OUTCOMES: dict[str, tuple[str, str]] = {
    CallState.DONE: ("good", "Done"),
    CallState.REDEEMED: ("good", "Handed to another system"),
    CallState.UNKNOWN: ("warn", "Begun, outcome unknown"),
    CallState.UNDER_WAY: ("info", "Under way"),
    CallState.NOT_MADE: ("info", "Not made yet"),
    CallState.FAILED: ("bad", "Failed"),
    CallState.RETIRED: ("unused", "Never made"),
}
_VOIDED = {
    "amended": "the answer was changed afterwards",
    "replaced": "a later decision replaced it",
    "deactivated": "their account was deactivated",
    "no longer eligible": "they could no longer decide it",
    "answer denied": "a new rule forbade that answer",
}


@page_view
def page(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    approval = approval_or_404(access, id)
    try:
        receipt = receipts.issue(approval)
    except _REFUSALS as refusal:
        return _refused(request, approval, refusal)
    context = {"approval": approval, "key_id": receipt.key_id, "file_name": _file_name(approval)}
    return render(request, "pages/receipt.html", context | _in_words(receipt.payload))


@page_view
def download(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    approval = approval_or_404(access, id)
    try:
        receipt = receipts.issue(approval)
    except _REFUSALS as refusal:
        return _refused(request, approval, refusal)
    headers = {"Content-Disposition": content_disposition_header(True, _file_name(approval))}
    return HttpResponse(receipt.jws, content_type="application/jose", headers=headers)


def _file_name(approval: Approval) -> str:
    return f"receipt-{approval.pk}.jws"


def _refused(request: HttpRequest, approval: Approval, refusal: Exception) -> HttpResponse:
    context = {"approval": approval, "refusal": str(refusal)}
    return render(request, "pages/no_receipt.html", context, status=409)


def _in_words(said: Json) -> dict[str, Any]:
    """Only the signed payload is shown, so the page cannot say more than the file."""
    votes = sorted([*said["voidedVotes"], *said["votes"]], key=lambda vote: vote["at"])
    decision = "approve" if said["status"] == Approval.Status.APPROVED else None
    deciding = [v for v in said["votes"] if v["decision"] == decision] or said["votes"][-1:]
    context = {
        "receipt": _with_times(said),
        "issued_at": datetime.fromtimestamp(said["iat"]).astimezone(),
        "status": Approval.Status(said["status"]).label,
        "deciders": [_voter(vote) for vote in deciding] if said["decidedBy"] else [],
        "votes": [_vote(vote) for vote in votes],
        "rules": _rules(said["policy"]["rules"]) if said["policy"] else [],
        "files": (said["files"] or [])[:_FILES],
        "calls": _calls(said["calls"], said["connectors"]),
    }
    if said["purgedAt"]:
        return context
    if said["isProposal"]:
        return context | {"proposed": _rules(said["request"]["rules"])}
    schema = said["responseSchema"]
    answer = MISSING if said["answer"] is None else formatted_answer(schema, said["answer"])
    if said["status"] != Approval.Status.APPROVED:
        context["not_allowed"] = show_calls(calls_of(said["connectors"]), schema)
    return context | {
        "request_shown": said["request"] not in (None, {}) and readable(said["request"]),
        "answer_shown": answer is not MISSING and readable(answer),
    }


def _with_times(fields: Json) -> Json:
    return fields | {key: datetime.fromisoformat(fields[key]) for key in _TIMES if fields.get(key)}


def _voter(vote: Json) -> str:
    return f"{vote['by']} for {vote['for']}" if "for" in vote else str(vote["by"])


def _vote(vote: Json) -> Json:
    because = vote.get("voidedBecause")
    words = {"did": _DECISIONS[vote["decision"]], "voided": _VOIDED.get(because, because)}
    return _with_times(vote) | words


def _rules(rules: Json) -> list[tuple[str, str]]:
    return [(rule.name, sentence(rule)) for rule in parse_rules(rules)]


def _calls(calls: Json, connectors: Json) -> list[Json]:
    """After a purge there are no `connectors`."""
    listed = enumerate(calls_of(connectors or []))
    unbound = {entry for entry, call in listed if call.arguments is None and not call.answered}
    shown, limit = [], HTML_LIMIT
    for call in calls:
        if limit <= 0:
            break
        details = readable(call["arguments"], limit).html if call["arguments"] else ""
        limit -= len(details) + _CALL_OVERHEAD
        tone, words = _OUTCOMES[call["outcome"]]
        was_open = call["entry"] in unbound
        told = {"details": details, "tone": tone, "words": words, "was_open": was_open}
        shown.append(_with_times(call) | told)
    return shown
