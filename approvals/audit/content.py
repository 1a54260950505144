"""What audit entries refer to. A value is given only if it has the digest that its entry holds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.db.models import Q

from approvals.models import Approval, AuditEntry, Comment, Grant, Policy, Question, Vote
from workflows.models import EMPTY_WORKSPACE, Callback, Event, WorkspaceFile
from workflows.store import branch_files, files
from workflows.validation.values import Json, digest

from . import links, trail
from .kinds import AuditKind
from .redaction import SUSPENSION_CONTENT

Record = dict[str, Json]

_FILINGS = (AuditKind.FILED, AuditKind.BLOCKED, AuditKind.UNBLOCKED)
# Fields that an entry's detail gives as they are, and their keys there.
_COPIED = {"subject": "subject", "connector": "connector", "rule": "rule", "standsFor": "for"}


class Content:
    """For entries that are genuine. Make it and use it inside one snapshot."""

    def __init__(self, page: Sequence[AuditEntry]) -> None:
        ids = {entry.approval_id for entry in page if entry.approval_id}
        approvals = Approval.objects.filter(pk__in=ids).select_related("suspension")
        self._approvals = approvals.defer(*SUSPENSION_CONTENT).in_bulk()
        self._requesters = _requesters(page)
        self._shown: dict[UUID, tuple[dict[str, str], Record]] = {}
        asked = Question.objects.filter(pk__in=_named(page, "questionId"))
        self._questions = {str(question.pk): question for question in asked}
        self._callbacks = Callback.objects.in_bulk(_named(page, "callback"))
        versions = Policy.objects.filter(pk__in=_named(page, "policyId"))
        self._rules = {str(policy.pk): policy.rules for policy in versions}

        times = {entry.at for entry in page}
        self._values: dict[Any, dict[str, Json]] = defaultdict(dict)
        if discussed := {e.approval_id for e in page if "comment" in e.detail} & {*self._approvals}:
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
        record["requestedBy"] = detail.get("requestedBy", self._requesters.get(approval.pk))
        if detail.get("shown"):
            if approval.pk not in self._shown:
                self._shown[approval.pk] = trail.shown(approval), _shown(approval)
            digests, shown = self._shown[approval.pk]
            record |= (
                {"title": approval.title, "shown": shown} if detail["shown"] == digests else {}
            )
        for part in ("answer", "comment", "arguments"):
            for known in (self._values[approval.pk], self._values[entry.run_id]):
                if detail.get(part) in known:
                    record[part] = known[detail[part]]
        return record


def files_shown(approval: Approval) -> list[WorkspaceFile] | None:
    """None unless they add up to the gate's workspace root, as when they were altered."""
    gate = approval.suspension
    if approval.workspace_root == EMPTY_WORKSPACE:
        return []
    shown = files.shown_at(gate)
    if gate.is_outside:
        root = branch_files.root_at(branch_files.roots(shown, None), 0)
    else:
        root = files.root_in(gate.run_id, branch_files.view_of(gate))
    return shown if root == gate.workspace_root == approval.workspace_root else None


def _named(page: Sequence[AuditEntry], key: str) -> set[Any]:
    return {entry.detail[key] for entry in page if key in entry.detail}


def _requesters(page: Sequence[AuditEntry]) -> dict[Any, str]:
    """Who asked for each gate, as the audit has it. Most entries that name one do not say."""
    saying = [entry for entry in page if "requestedBy" in entry.detail]
    told = {None, *(entry.approval_id for entry in saying)}
    if rest := [entry for entry in page if entry.approval_id not in told]:
        filings = AuditEntry.objects.filter(
            run__in={entry.run_id for entry in rest},
            approval__in={entry.approval_id for entry in rest},
            kind__in=_FILINGS,
        )
        saying += [entry for entry in links.checked(filings.order_by("seq")) if not entry.problem]
    return {entry.approval_id: entry.detail["requestedBy"] for entry in saying}


def _of_question(question: Question, detail: dict[str, Json]) -> Record:
    record: Record = {}
    if detail.get("shown") == trail.asked(question):
        shown = {"request": question.request, "responseSchema": question.response_schema}
        record = {"title": question.title, "shown": shown | {"initial": question.initial}}
    if detail.get("answer") == digest(question.answer):
        record["answer"] = question.answer
    return record


def _shown(approval: Approval) -> Record:
    found = files_shown(approval)
    return {
        "request": approval.request,
        "responseSchema": approval.response_schema,
        "connectors": approval.connectors,
        "review": approval.review,
        "files": None if found is None else {file.path: file.digest for file in found},
    }
