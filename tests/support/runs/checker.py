"""The five promises, checked from the database and from an independent log of side effects.

It reads rows only, and shares no logic with the code that wrote them. `wait_checker` has the
promises about other waits than gates, and `work_checker` those that only real processes can break.
"""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from approvals.models import Approval, Grant, Name, Vote
from workflows.models import Event, Run, Suspension

from . import wait_checker

_ENDS = {
    "approved": "answered",
    "rejected": "rejected",
    "changes_requested": "sent_back",
    "expired": "expired",
}
_OUTCOMES = ("step_completed", "step_failed", "call_completed", "call_failed")


class Effect(NamedTuple):
    """One start of a connector's body, as the body itself noted it."""

    run_id: str
    key: str
    connector: str
    arguments: dict[str, Any]
    idempotent: bool = False


class Accepted(NamedTuple):
    """A decision that its maker was told had been accepted."""

    approval_id: str
    person: str
    approve: bool


def violations(effects, accepted):
    """Every broken promise. Call it when nothing is being written and any due sweep has run.

    `accepted` has each `Accepted`, `Answered` and `Sent` that somebody was told of.
    """
    rows, told = _Rows(), defaultdict(list)
    for each in accepted:
        told[type(each)].append(each)
    checks = {
        "a gate is lost": _lost_gates(rows),
        "a gate is filed twice": _double_filings(rows),
        "a requester decided": _own_decisions(rows),
        "a connector ran without its grant, or twice": _ungranted_calls(rows, effects),
        "an accepted decision is lost": _lost_decisions(rows, told[Accepted]),
        "a position has two outcomes": _double_outcomes(rows),
        **wait_checker.checks(rows, told),
    }
    return [f"{promise}: {detail}" for promise, found in checks.items() for detail in found]


class _Rows:
    def __init__(self):
        self.runs = Run.objects.in_bulk()
        self.waits = Suspension.objects.in_bulk()
        self.approvals = Approval.objects.in_bulk()
        self.approval_of = {a.suspension_id: a for a in self.approvals.values()}
        self.grants = list(Grant.objects.all())
        self.votes = defaultdict(list)
        for vote in Vote.objects.select_related("voter"):
            self.votes[vote.approval_id].append(vote)
        self.account_named = dict(Name.objects.values_list("folded", "account_id"))
        self.events = defaultdict(list)
        kinds = ["suspension_request", "suspension_ended"]
        kinds += ["call_held", "call_started", "call_completed"]
        for event in Event.objects.filter(type__in=kinds).order_by("seq"):
            self.events[event.type].append(event)
        self.endings = defaultdict(list)
        for event in self.events["suspension_ended"]:
            self.endings[event.data["suspensionId"]].append(event)

    def name(self, row):
        return f"{self.runs[row.run_id]} at {row.step_path}"


def _lost_gates(rows):
    for event in rows.events["suspension_request"]:
        if (
            event.data["suspensionId"] not in rows.waits
            and rows.runs[event.run_id].cause != "refused"
        ):
            yield f"{rows.name(event)} was published and never opened"
    for wait in rows.waits.values():
        approval = rows.approval_of.get(wait.pk)
        if wait.kind != "gate":
            if approval:
                yield f"{rows.name(wait)} is a {wait.kind} with an approval"
        elif (wait.state == "open") != bool(approval and approval.status == "pending"):
            yield f"{rows.name(wait)} is {wait.state}, and its approval is not"
    waiting = {wait.run_id for wait in rows.waits.values() if wait.state == "open"}
    for run in rows.runs.values():
        if run.is_final and run.pk in waiting:
            yield f"{run} is {run.status} with a wait still open"


def _double_filings(rows):
    standing = [a for a in rows.approvals.values() if a.status != "withdrawn" and not a.blocked]
    counts = [
        Counter((rows.name(a), a.run_id, a.resume_count, a.suspended_at) for a in standing),
        Counter((rows.name(a), a.run_id) for a in rows.approvals.values() if a.status == "pending"),
        Counter((rows.name(e), e.run_id, e.position) for e in rows.events["suspension_request"]),
    ]
    return [key[0] for counted in counts for key, count in counted.items() if count > 1]


def _own_decisions(rows):
    for approval in rows.approvals.values():
        run, wait = rows.runs[approval.run_id], rows.waits[approval.suspension_id]
        names = [run.started_by, run.on_behalf_of, wait.requested_by, *wait.advanced_by]
        names += approval.review.get("exclude", [])
        barred = {rows.account_named.get(name.casefold()) for name in names}
        votes = rows.votes[approval.pk]
        for vote in votes:
            if vote.voter_id in barred or vote.voter.is_service:
                yield f"{vote.voter} voted on {rows.name(approval)}"
        voters = {vote.voter_id for vote in votes if vote.approves and not vote.void}
        if approval.status == "approved" and len(voters) < approval.review["quorum"]:
            yield f"{rows.name(approval)} was approved short of its quorum"


def _ungranted_calls(rows, effects):
    spent = {}
    for grant in rows.grants:
        approval = rows.approvals[grant.approval_id]
        if approval.status != "approved":
            yield f"{rows.name(approval)} is {approval.status} and has a grant"
        if grant.spent_at:
            spent[rows.runs[approval.run_id].run_id, grant.idempotency_key] = grant, approval

    calls = defaultdict(list)
    for effect in effects:
        calls[effect.run_id, effect.key].append(effect)
    for (run_id, key), starts in calls.items():
        if len(starts) > 1 and not (
            starts[0].idempotent and starts.count(starts[0]) == len(starts)
        ):
            yield f"{run_id} called {starts[0].connector} {len(starts)} times under one grant"
        if (run_id, key) not in spent:
            yield f"{run_id} called {starts[0].connector} with no spent grant"
        elif not _allowed(*spent[run_id, key], starts[0]):
            yield f"{run_id} made a call to {starts[0].connector} that nobody was shown"

    keys = {(e.run_id, e.position): e.data["idempotencyKey"] for e in rows.events["call_started"]}
    held = {(event.run_id, event.position) for event in rows.events["call_held"]}
    for event in rows.events["call_completed"]:
        if "settledBy" in event.data and (event.run_id, event.position) in held:
            continue  # An earlier call did its work.
        if (rows.runs[event.run_id].run_id, keys[event.run_id, event.position]) not in calls:
            yield f"{rows.name(event)} records a call that never ran"


def _double_outcomes(rows):
    places = Counter(Event.objects.filter(type__in=_OUTCOMES).values_list("run_id", "position"))
    return [f"{rows.runs[run]} at {at}" for (run, at), count in places.items() if count > 1]


def _allowed(grant, approval, effect):
    entry = approval.connectors[grant.entry]
    if isinstance(entry, str):
        return entry == effect.connector
    answered = {name: approval.answer[field] for name, field in entry.get("answered", {}).items()}
    return (entry["connector"], entry["arguments"] | answered) == (
        effect.connector,
        effect.arguments,
    )


def _lost_decisions(rows, accepted):
    cast = {
        (str(pk), vote.voter.username, vote.approves)
        for pk, votes in rows.votes.items()
        for vote in votes
    }
    yield from (f"{decision} left no vote" for decision in accepted if decision not in cast)

    for approval in rows.approvals.values():
        wait, ends = rows.waits[approval.suspension_id], rows.endings[approval.suspension_id]
        if any(not vote.approves for vote in rows.votes[approval.pk]) and approval.status not in (
            "rejected",
            "changes_requested",
        ):
            yield f"{rows.name(approval)} is {approval.status} after a rejection"
        if approval.status not in _ENDS:
            continue
        if wait.state != _ENDS[approval.status]:
            yield f"{rows.name(approval)} is {approval.status}, but its wait is {wait.state}"
        answer = approval.answer if approval.status != "expired" else None
        if wait.position and [end.data.get("answer") for end in ends] != [answer]:
            yield f"{rows.name(approval)} was not delivered exactly once"

    waiting = {wait.run_id for wait in rows.waits.values() if wait.state == "open"}
    for run in rows.runs.values():
        if run.status == "suspended" and not run.is_outside and run.pk not in waiting:
            yield f"{run} is parked with nothing left to wait for"
        if run.status == "running" and not run.is_outside and not run.due_at:
            yield f"{run} is {run.status}, and no sweep will find it"
