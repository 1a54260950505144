"""The JSON that the API and webhooks send. Our own keys are camelCase; users' are left alone."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from django.db.models import Q, prefetch_related_objects

from approvals.models import Account, Approval, AuditEntry, Comment, Vote
from workflows.models import Event, Run, Suspension, WorkspaceFile
from workflows.values import Json

from . import links

Object = dict[str, Json]

_SUMMARISED = (
    "run_id",
    "step_path",
    "step_key",
    "is_timer",
    "request",
    "suspended_at",
    "resume_count",
    "requested_by",
    "requested_by_kind",
)


def moment(at: datetime | None) -> str | None:
    """RFC 3339 in UTC, to the millisecond."""
    if at is None:
        return None
    return at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def approval_json(approval: Approval) -> Object:
    return approvals_json([approval])[0]


def approvals_json(approvals: Iterable[Approval]) -> list[Object]:
    """At most five queries for any number. One, if they came with `APPROVAL_RELATED`."""
    approvals = list(approvals)
    prefetch_related_objects(approvals, *APPROVAL_RELATED)
    votes: dict[object, list[Object]] = defaultdict(list)
    # A gate that needs one person has a vote only once it is decided.
    if voted_on := [a.pk for a in approvals if a.decided_by_id or a.quorum > 1]:
        standing = Vote.objects.filter(approval_id__in=voted_on, void=False)
        for gate, voter, approves, comment, at in standing.values_list(
            "approval_id", "voter__username", "approves", "comment", "at"
        ):
            decision = "approve" if approves else "reject"
            votes[gate].append(
                {"by": voter, "decision": decision, "comment": comment, "at": moment(at)}
            )
    return [_approval(approval, votes[approval.pk]) for approval in approvals]


APPROVAL_RELATED = ("workflow", "run", "decided_by", "claimed_by")


def _approval(approval: Approval, votes: list[Object]) -> Object:
    return {
        "id": str(approval.pk),
        "url": links.absolute(links.gate_path(approval)),
        "workflow": approval.workflow.name,
        "runId": approval.run.run_id,
        "status": str(approval.status),
        "blocked": (approval.is_pending and approval.blocked) or None,
        "title": approval.title,
        "stepPath": approval.step_path,
        "suspensionId": approval.suspension_id,
        "suspendedAt": approval.suspended_at,
        "resumeCount": approval.resume_count,
        "request": approval.request,
        "responseSchema": approval.response_schema,
        "connectors": approval.connectors,
        "review": approval.review,
        "requestedBy": approval.requested_by or None,
        "createdBy": approval.created_by,
        "createdAt": moment(approval.created_at),
        "deadline": moment(approval.deadline),
        "claimedBy": _name(approval.claimed_by),
        "escalatedAt": moment(approval.escalated_at),
        "decidedBy": _name(approval.decided_by),
        "decidedAt": moment(approval.closed_at) if approval.decided_by_id else None,
        "withdrawnBecause": approval.withdrawn_because or None,
        "answer": approval.answer,
        "comment": approval.comment,
        "votes": votes,
    }


def _name(account: Account | None) -> str | None:
    return account.username if account else None


def summary(run: Run) -> Object:
    return summaries([run])[0]


def summaries(runs: Iterable[Run]) -> list[Object]:
    """At most two queries for any number.

    An outside run waits until its engine reports otherwise, even on a gate that is decided.
    """
    runs = list(runs)
    prefetch_related_objects(runs, "workflow")
    waits: dict[int, list[Suspension]] = defaultdict(list)
    if unfinished := [run for run in runs if not run.is_final]:
        native = Q(run__in=[r.pk for r in unfinished if not r.is_outside], state="open")
        outside = Q(run__in=[r.pk for r in unfinished if r.is_outside], superseded=False)
        current = Suspension.objects.filter(native | outside).only(*_SUMMARISED)
        for wait in current.order_by("created_at", "step_key"):
            waits[wait.run_id].append(wait)
    return [_summary(run, waits[run.pk]) for run in runs]


def _summary(run: Run, waits: list[Suspension]) -> Object:
    latest = next((wait for wait in reversed(waits) if wait.requested_by), None)
    return {
        "workflow": run.workflow.name,
        "runId": run.run_id,
        "url": links.absolute(links.run_path(run)),
        "status": str(run.status),
        "version": run.version,
        "result": run.result,
        "error": run.error or None,
        "suspended": [wait.step_path for wait in waits],
        "suspensionTimers": [wait.step_key for wait in waits if wait.is_timer],
        "suspendPayload": {wait.step_key: wait.request for wait in waits},
        "suspendedAt": {w.step_key: w.suspended_at for w in waits if w.suspended_at is not None},
        "resumeCount": {wait.step_key: wait.resume_count for wait in waits},
        "requestedBy": latest.requested_by if latest else None,
        "requestedByKind": latest.requested_by_kind if latest else None,
        "startedBy": run.started_by or None,
        "onBehalfOf": run.on_behalf_of or None,
        "createdAt": moment(run.created_at),
        "updatedAt": moment(run.reported_at or run.updated_at),
    }


def event_json(event: Event) -> Object:
    return {
        "seq": event.seq,
        "type": event.type,
        "at": moment(event.at),
        "stepPath": event.step_path,
        "workspaceRoot": event.workspace_root,
        "data": event.data,
    }


def audit_json(entry: AuditEntry) -> Object:
    return {
        "seq": entry.seq,
        "kind": entry.kind,
        "at": moment(entry.at),
        "actor": entry.actor,
        "approvalId": str(entry.approval_id) if entry.approval_id else None,
        "detail": entry.detail,
        "keyId": entry.key_id,
        "hash": entry.hash,
    }


def comment_json(comment: Comment) -> Object:
    return {"by": comment.author.username, "text": comment.text, "at": moment(comment.at)}


def file_json(file: WorkspaceFile) -> Object:
    return {"path": file.path, "size": file.size, "sha256": file.digest}
