"""Words for the nodes that a page shows, in a fixed number of queries."""

import json
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import pydantic_core
from django.db.models import Count, Q, QuerySet, TextField
from django.db.models.functions import Cast, Left
from django.urls import reverse
from django.utils import timezone

from approvals.gates.eligibility import standing_votes
from approvals.models import Approval, AuditEntry
from portal.web import links
from workflows.models import Event, Run, Suspension
from workflows.validation.values import Json

from .nodes import Node, State

# An event may hold megabytes. Its name and error come first, and fit in this.
_EXCERPT_CHARACTERS = 6_000
_NOTE_CHARACTERS = 300
_VALUE_CHARACTERS = 90
Row = dict[str, Any]


def event_excerpts(events: QuerySet[Event]) -> list[Row]:
    """Each event's `seq`, `type` and `at`, with as much of its data as its start holds."""
    head = Left(Cast("data", TextField()), _EXCERPT_CHARACTERS)
    return [
        pydantic_core.from_json(text, allow_partial="trailing-strings")
        | {"seq": seq, "type": type, "at": at}
        for seq, type, at, text in events.values_list("seq", "type", "at", head)
    ]


def caption(run: Run, nodes: list[Node]) -> None:
    seqs = {seq for node in nodes for seq in node.events[:1] + node.events[-1:]}
    events = {event["seq"]: event for event in event_excerpts(run.events.filter(seq__in=seqs))}
    waits = _waits(run, [node.suspension_id for node in nodes if node.suspension_id])
    audited = run.audit.filter(seq__in=[node.audit_seq for node in nodes if node.audit_seq])
    entries = {entry.seq: entry for entry in audited}
    address = links.run_path(run)
    soon = timezone.now() + timedelta(seconds=2)

    for node in nodes:
        if node.events:
            node.link = f"{address}/events/{node.events[0]}"
            _from_events(node, events[node.events[0]], events[node.events[-1]])
        if node.audit_seq:
            _from_audit(node, entries[node.audit_seq])
        if wait := waits.get(node.suspension_id):
            (_timer if wait["kind"] == Suspension.Kind.TIMER else _gate)(node, wait, run)
        if node.due and node.due <= soon:
            node.due, node.due_words = None, f"{node.due_words} at any moment"
        node.note = _clipped(node.note, _NOTE_CHARACTERS)


def _waits(run: Run, ids: Iterable[str]) -> dict[str, Row]:
    gate = ("id", "title", "blocked", "review", "comment", "escalated_at", "withdrawn_because")
    rows = run.suspensions.filter(pk__in=ids).values(
        *("id", "kind", "state", "step_path", "title", "created_at", "ended_at", "due_at"),
        *(f"approval__{column}" for column in (*gate, "decided_by__username")),
    )
    cast = Q(approval__votes__void=False, approval__votes__approves=True)
    waits = {row["id"]: row for row in rows.annotate(votes=Count("approval__votes", cast))}
    # On an open gate a vote lapses with its voter's right to decide, before anything voids it.
    if voted_on := [pk for pk, row in waits.items() if row["votes"] and row["state"] == "open"]:
        gates = list(run.approvals.filter(suspension__in=voted_on).defer(*Approval.LARGE_FIELDS))
        standing = standing_votes(gates)
        for approval in gates:
            waits[approval.suspension_id]["votes"] = len(standing[approval.pk])
    return waits


def _from_events(node: Node, first: Row, last: Row) -> None:
    node.name, node.at = first.get("name", ""), last["at"]
    if node.kind == "step":
        attempts = len(node.events)
        node.outcome = "Done" if last["type"] == Event.Type.STEP_COMPLETED else "Failed"
        if attempts > 1:
            node.outcome += f" on attempt {attempts:,}"
        node.note = _failure(last)
        node.value = _preview(last.get("result"))
    elif node.kind == "call":
        node.outcome, node.note = _call_outcome(node, last), _failure(last)
        node.value = _arguments(first)
    elif node.kind == "denial":
        node.outcome, node.note = "Not made", first.get("reason", "")
        node.value = _arguments(first)
    elif node.kind == "clock":
        node.name = "Read the time"
    elif node.kind == "refusal":
        node.name, node.outcome, node.note = "A wait", "Refused", first["reason"]
    else:
        node.name, node.outcome = "A wait", "Not admitted"


def _call_outcome(node: Node, last: Row) -> str:
    if last["type"] == Event.Type.CALL_HELD:
        return "Held as a repeat" if last.get("contradictions") else "Held after a restore"
    if last["type"] == Event.Type.CALL_CONTRADICTED:
        if last.get("outcome") == "unknown":
            return "Settled as failed, but may have been made"
        return f"{'Failed' if 'error' in last else 'Made'}, but the run was told otherwise"
    if last["type"] == Event.Type.CALL_RELEASED:
        return f"Released by {last['releasedBy']}, not yet made"
    if last["type"] in (Event.Type.CALL_STARTED, Event.Type.CALL_REPEATED):
        return "Calling" if node.state == State.UNDER_WAY else "Outcome unknown"
    done = last["type"] == Event.Type.CALL_COMPLETED
    if "settledBy" in last:
        return f"Settled as {'done' if done else 'failed'} by {last['settledBy']}"
    return "Made" if done else "Failed"


def _from_audit(node: Node, entry: AuditEntry) -> None:
    node.name, node.at = entry.detail.get("connector", ""), entry.at
    node.outcome = "Grant used" if node.kind == "call" else "Not allowed"
    node.note = entry.detail.get("reason", "")


def _timer(node: Node, wait: Row, run: Run) -> None:
    is_backoff = node.kind in ("step", "call")
    if node.state == State.WAITING and wait["due_at"]:
        node.due = wait["due_at"]
        node.due_words = "Tries again" if is_backoff else "Ends"
    if is_backoff:
        return
    node.at = wait["ended_at"] or wait["created_at"]
    node.outcome = {State.WAITING: "Waiting", State.DONE: "Ended"}.get(node.state, "Withdrawn")
    if run.is_outside or not wait["due_at"]:
        node.name = " > ".join(wait["step_path"])
    else:
        node.name = f"Wait {_duration((wait['due_at'] - wait['created_at']).total_seconds())}"


def _gate(node: Node, wait: Row, run: Run) -> None:
    approval = {key.removeprefix("approval__"): wait[key] for key in wait if "__" in key}
    node.name = approval["title"] or wait["title"] or " > ".join(wait["step_path"] or ["Gate"])
    node.at = wait["ended_at"] or wait["created_at"]
    if approval["id"]:
        node.link = reverse("gate", args=[approval["id"]])
    if node.state == State.WAITING:
        if wait["due_at"]:
            node.due, node.due_words = wait["due_at"], "Expires"
        if not approval["id"]:
            node.outcome = "Not filed yet"
        elif approval["blocked"]:
            node.outcome, node.note = "Blocked", approval["blocked"]
        else:
            node.outcome = "Overdue" if approval["escalated_at"] else "Waiting"
            if (quorum := approval["review"].get("quorum", 1)) > 1:
                node.outcome += f", {wait['votes']} of {quorum} approved"
    elif decider := approval["decided_by__username"]:
        others = wait["votes"] - 1 if node.state == State.DONE else 0
        node.outcome = f"{'Approved' if node.state == State.DONE else 'Rejected'} by {decider}"
        node.outcome += f" and {others} more" if others > 0 else ""
        node.note = approval["comment"]
    else:
        node.outcome, node.note = wait["state"].capitalize(), approval["withdrawn_because"] or ""


def _failure(event: Row) -> str:
    if error := event.get("error"):
        return f"{error.get('type', '')}: {error.get('message', '')}"
    return str(event.get("withheld", ""))


def _arguments(event: Row) -> str:
    pairs = (f"{name}: {_preview(v) or 'null'}" for name, v in event.get("arguments", {}).items())
    return _clipped(", ".join(pairs), _VALUE_CHARACTERS)


def _preview(value: Json) -> str:
    text = "" if value is None else json.dumps(value, ensure_ascii=False)
    return _clipped(text, _VALUE_CHARACTERS)


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "\N{HORIZONTAL ELLIPSIS}"


def _duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    unit, size = next((unit for unit in units if seconds >= unit[1]), ("second", 1))
    count = round(seconds / size, 1)
    return f"{count:,g} {unit}{'' if count == 1 else 's'}"
