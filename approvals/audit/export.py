"""The audit as records for an auditor: its entries, what they refer to, and the chains' heads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from approvals.access import Access
from approvals.models import Approval, AuditEntry, Comment, Grant, Policy, Question, Vote
from workflows import paging
from workflows.models import Callback, Event
from workflows.store import files
from workflows.validation.values import Json, digest

from . import trail
from .kinds import AuditKind
from .redaction import SUSPENSION_CONTENT

Record = dict[str, Json]

# Entries read at once. With the content that they refer to, each may come to megabytes.
_PAGE = 200
_HEADS_A_PAGE = 2_000
# Fields that an entry's detail gives as they are, and their keys there.
_COPIED = {"subject": "subject", "connector": "connector", "rule": "rule", "standsFor": "for"}


def records(
    access: Access | None, start: datetime | None = None, end: datetime | None = None
) -> Iterator[Record]:
    """The entries from `start` up to but not including `end`, oldest first, and then the heads.

    Only a superuser sees account changes, and an `access` of None sees everything.
    No transaction or cursor stays open between pages, so a slow reader holds nothing up.
    """
    now = timezone.now()
    period = Q(at__lt=end) if end and end <= now else Q(at__lte=now)
    if start:
        period &= Q(at__gte=start)
    visible = access.where("view", "run__workflow_id") if access else Q()
    entries = AuditEntry.objects.filter(visible, period).order_by("at", "pk")
    entries = entries.annotate(workflow=F("run__workflow__name"), run_name=F("run__run_id"))

    for page in paging.pages(entries, _PAGE):
        content = _Content(page)
        for entry in page:
            yield _record("entry", entry) | content.of(entry) | {"detail": entry.detail}

    later = AuditEntry.objects.filter(period, run=OuterRef("run"), seq=OuterRef("seq") + 1)
    last_of_runs = entries.filter(~Exists(later), run__isnull=False).defer("detail")
    for page in paging.pages(last_of_runs, _HEADS_A_PAGE):
        yield from map(_head, page)
    yield from map(_head, entries.filter(run=None).order_by("-seq")[:1])


def _record(record: str, entry: Any) -> Record:
    return {
        "record": record,
        "at": entry.at.astimezone(UTC).isoformat(timespec="microseconds"),
        "workflow": entry.workflow,
        "runId": entry.run_name,
        "seq": entry.seq,
        "kind": entry.kind,
        "actor": entry.actor,
        "approvalId": str(entry.approval_id) if entry.approval_id else None,
        "keyId": entry.key_id,
        "hash": entry.hash,
    }


def _head(entry: Any) -> Record:
    """The hash, and never the seal: with that, the chain could be cut back to here unnoticed."""
    head = {"workflow": entry.workflow, "runId": entry.run_name, "seq": entry.seq}
    return {"record": "head", **head, "hash": entry.hash, "detail": head | {"hash": entry.hash}}


class _Content:
    """What a page of entries refer to. A value is given only if it has the digest in the entry."""

    def __init__(self, page: Sequence[AuditEntry]) -> None:
        ids = {entry.approval_id for entry in page if entry.approval_id}
        approvals = Approval.objects.filter(pk__in=ids).select_related("suspension")
        self._approvals = approvals.defer(*SUSPENSION_CONTENT).in_bulk()
        asked = Question.objects.filter(pk__in=_named(page, "questionId"))
        self._questions = {str(question.pk): question for question in asked}
        self._callbacks = Callback.objects.in_bulk(_named(page, "callback"))
        versions = Policy.objects.filter(pk__in=_named(page, "policyId"))
        self._rules = {str(policy.pk): policy.rules for policy in versions}

        times = {entry.at for entry in page}
        self._values: dict[Any, dict[str, Json]] = defaultdict(dict)
        if discussed := {e.approval_id for e in page if "comment" in e.detail} - {None}:
            then = Q(approval__in=discussed, at__in=times)
            self._index(Vote.objects.filter(then).values_list("approval_id", "comment"))
            self._index(Comment.objects.filter(then).values_list("approval_id", "text"))
            for gate in (self._approvals[pk] for pk in discussed):
                self._index([(gate.pk, gate.answer), (gate.pk, gate.comment)])
            changes = Vote.objects.filter(approval__in=discussed).values_list("approval", "change")
            for pk, change in changes:
                self._index((pk, answer) for answer in (change or {}).values())
        if calls := [e for e in page if e.kind in (AuditKind.GRANT_SPENT, AuditKind.GRANT_RETRIED)]:
            grants = Grant.objects.filter(approval__in={e.approval_id for e in calls})
            grants = grants.filter(spent_at__in=times)
            self._index(grants.values_list("approval_id", "arguments"))
            # Where a grant allowed any arguments, only the journal has those that were used.
            started = Event.objects.filter(
                run__in={e.run_id for e in calls}, type=Event.Type.CALL_STARTED, at__in=times
            )
            journaled = started.values_list("run_id", "data")
            self._index((run_pk, data.get("arguments")) for run_pk, data in journaled)

    def _index(self, owned: Iterable[tuple[object, Json]]) -> None:
        for owner, value in owned:
            self._values[owner][digest(value)] = value

    def of(self, entry: AuditEntry) -> Record:
        detail = entry.detail
        record = {field: detail[key] for field, key in _COPIED.items() if key in detail}
        if (rules := self._rules.get(detail.get("policyId"))) is not None:
            return record | (
                {"shown": {"rules": rules}} if digest(rules) == detail["rules"] else {}
            )
        if question := self._questions.get(detail.get("questionId")):
            return _of_question(question, detail)
        if (sent := self._callbacks.get(detail.get("callback"))) and "data" in detail:
            return {"answer": sent.data} if detail["data"] == digest(sent.data) else {}
        approval = self._approvals.get(entry.approval_id) if entry.approval_id else None
        if approval is None:
            return record
        record["requestedBy"] = detail.get("requestedBy", approval.requested_by)
        if detail.get("shown") and detail["shown"] == trail.shown(approval):
            record |= {"title": approval.title, "shown": _shown(approval)}
        known = self._values[approval.pk] | self._values[entry.run_id]
        return record | {
            p: known[detail[p]]
            for p in ("answer", "comment", "arguments")
            if detail.get(p) in known
        }


def _named(page: Sequence[AuditEntry], key: str) -> set[Any]:
    return {entry.detail[key] for entry in page if key in entry.detail}


def _of_question(question: Question, detail: dict[str, Json]) -> Record:
    record: Record = {}
    if detail.get("shown") == trail.asked(question):
        shown = {"request": question.request, "responseSchema": question.response_schema}
        record = {"title": question.title, "shown": shown | {"initial": question.initial}}
    if detail.get("answer") == digest(question.answer):
        record["answer"] = question.answer
    return record


def _shown(approval: Approval) -> Record:
    return {
        "request": approval.request,
        "responseSchema": approval.response_schema,
        "connectors": approval.connectors,
        "review": approval.review,
        "files": {file.path: file.digest for file in files.shown_at(approval.suspension)},
    }
