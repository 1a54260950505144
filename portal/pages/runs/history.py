"""A run's history in plain words, newest first: its audit, with what only the journal knows."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.conf import settings
from django.urls import reverse

from approvals.audit.kinds import VOTES, AuditKind
from portal.pages.runs.diagram.captions import event_excerpts
from portal.pages.runs.waits.children import label
from workflows.models import Event, Run

_MAX_EVENTS = 200
_OF_A_CHILD = (AuditKind.CHILD_STARTED, AuditKind.CHILD_ENDED)


@dataclass
class Line:
    at: datetime
    words: str
    actor: str = ""
    note: str = ""
    # The gate or question that its words lead up to.
    link: str = ""
    title: str = ""


def _words(stored: str, actor: str, detail: dict[str, object]) -> str:
    """Where a kind has no words for such an actor, or is no longer written, its name serves."""
    kind, name = AuditKind.lookup(stored), stored.replace("_", " ")
    if kind and (words := kind.by_person if actor else kind.by_system):
        return words.format_map(defaultdict(lambda: "?", detail))
    return name if actor else name.capitalize()


def history(run: Run, newest: int, count: int) -> list[Line]:
    """The `count` audit entries up to number `newest`, and what happened among them."""
    columns = ("seq", "at", "kind", "actor", "detail", "approval_id", "approval__title")
    around = run.audit.filter(seq__gt=newest - count, seq__lte=newest + 1).order_by("-seq")
    entries = list(around.values(*columns))
    following = entries.pop(0) if entries and entries[0]["seq"] > newest else None
    if not entries:
        return []

    types = (Event.Type.GRANT_DENIED, Event.Type.RUN_STALLED, Event.Type.LEASE_RECOVERED)
    among = run.events.filter(type__in=types, at__gte=entries[-1]["at"]).order_by("-seq")
    if following:
        among = among.filter(at__lte=following["at"])
    events = [] if run.is_outside or run.purged_at else event_excerpts(among[:_MAX_EVENTS])
    # An audit entry and its event are written at the same instant.
    reasons = {(e["at"], e["type"], e.get("name")): e.get("reason", "") for e in events}
    questions, problems = _question_titles(run, entries), _callback_problems(run, entries)
    children = _child_labels(run, entries)

    lines = []
    for entry in entries:
        kind, detail = entry["kind"], entry["detail"]
        actor = "" if entry["actor"] == settings.COUNTERSIGN_SYSTEM_PRINCIPAL else entry["actor"]
        if child := children.get(detail.get("suspensionId")):
            detail = detail | {"runId": child}
        if kind == AuditKind.CHILD_ENDED and detail.get("status") in ("rejected", "cancelled"):
            detail = detail | {"status": f"was {detail['status']}"}
        words = _words(kind, actor, detail)
        note = detail.get("reason") or reasons.get((entry["at"], kind, detail.get("connector")), "")
        if actor and kind in VOTES and "for" in detail:
            actor = f"{actor} for {detail['for']}"
        line = Line(entry["at"], words, actor, note)
        if entry["approval_id"] and kind != AuditKind.GRANT_DENIED:
            line.link = reverse("gate", args=[entry["approval_id"]])
            line.title = entry["approval__title"] or "a gate"
        elif question := detail.get("questionId"):
            line.link = reverse("question", args=[question])
            line.title = questions.get(question) or "a question"
        elif kind == AuditKind.CALLBACK_SET_ASIDE:
            line.note = problems.get(detail.get("callback"), "")
        elif parent := detail.get("parent"):
            line.note = f"As a child of {parent['workflow']} {parent['runId']}"
        lines.append(line)
    lines += [
        Line(event["at"], "Its worker stopped, and the run was taken back")
        for event in events
        if event["type"] == Event.Type.LEASE_RECOVERED
        and not (following and event["at"] == following["at"])
    ]
    return sorted(lines, key=lambda line: line.at, reverse=True)


def _question_titles(run: Run, entries: list[dict[str, Any]]) -> dict[str, str]:
    ids = {entry["detail"].get("questionId") for entry in entries} - {None}
    return {
        str(pk): title for pk, title in run.questions.filter(pk__in=ids).values_list("pk", "title")
    }


def _callback_problems(run: Run, entries: list[dict[str, Any]]) -> dict[int, str]:
    pks = {entry["detail"].get("callback") for entry in entries} - {None}
    return dict(run.callbacks.filter(pk__in=pks).values_list("pk", "problem"))


def _child_labels(run: Run, entries: list[dict[str, Any]]) -> dict[str, str]:
    """By suspension ID."""
    details = (entry["detail"] for entry in entries if entry["kind"] in _OF_A_CHILD)
    workflows = {detail.get("suspensionId"): detail.get("workflow") for detail in details}
    waits = run.suspensions.filter(pk__in=workflows).values_list("pk", "position")
    return {pk: label(workflows[pk], position) for pk, position in waits}
