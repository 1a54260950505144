"""Gates and timers. A suspension is refused, or else published and then admitted."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial
from typing import Any, NoReturn

from django.conf import settings

from workflows import limits, signals
from workflows.errors import Expired, Rejected, SecretDetected, Unretainable
from workflows.models import Event, Run, Suspension
from workflows.runtime.branch import Branch, LastGate
from workflows.runtime.current import current_branch
from workflows.runtime.interrupts import Stall
from workflows.schemas.validation import validate_schema
from workflows.store import queries, rows
from workflows.store.branch_files import View
from workflows.store.locking import RunChange
from workflows.validation.durations import Duration, to_seconds
from workflows.validation.names import step_key
from workflows.validation.values import Json, encode, is_same, validate_for_storage, validate_text

from . import middleware

Type = Event.Type
Kind = Suspension.Kind
State = Suspension.State

ANY_OBJECT = {"type": "object"}


def suspend_for(
    request: Json,
    response_schema: dict[str, Json] = ANY_OBJECT,
    *,
    title: str | None = None,
    connectors: Iterable[Any] | None = (),
    timeout: Duration | None = None,
    review: Any = None,
) -> Json:
    """Stop at a gate, and return its answer once there is one.

    Until then this does not return: the run is parked and holds nothing. It raises `Rejected` or
    `Expired` if the gate ends with no answer, and `Unretainable` if the request cannot be kept.
    """
    branch = current_branch("suspend_for()")
    entries = _connector_entries(connectors)
    position = branch.next_position()

    def content() -> dict[str, Json]:
        return {
            "timer": False,
            "request": validate_for_storage(request, "The request"),
            "responseSchema": validate_schema(response_schema),
            "connectors": _validate_connectors(entries),
            "title": validate_text(
                "" if title is None else title, "The title", limits.TITLE_CHARACTERS
            ),
            "review": validate_for_storage({} if review is None else _terms(review), "The review"),
            "seconds": None if timeout is None else to_seconds(timeout, "The timeout"),
        }

    presented = {
        "timer": False,
        "request": request,
        "responseSchema": response_schema,
        "connectors": entries,
    }
    published, outcome, seq = _suspend(branch, position, "a gate", presented, content)

    shown = View(published["workspaceVersion"], published.get("workspaceBranch"))
    branch.last_gate = LastGate(published["suspensionId"], shown)
    if outcome["outcome"] == State.EXPIRED:
        branch.retry_from = None
        raise Expired(f"Nobody decided the gate on {' > '.join(branch.step_path)} in time.")
    branch.advanced_by = dict.fromkeys(outcome["advancedBy"], seq)
    if "answer" not in outcome:
        branch.retry_from = None
        raise Rejected(outcome["decidedBy"], outcome["comment"])
    return outcome["answer"]


def sleep(duration: Duration) -> None:
    """Wait on a durable timer. The run holds no worker meanwhile."""
    branch = current_branch("sleep()")
    wait_for_timer(branch, branch.next_position(), duration)


def wait_for_timer(branch: Branch, position: str, duration: Duration) -> None:
    def content() -> dict[str, Json]:
        return {"timer": True, "seconds": to_seconds(duration, "The duration")}

    _suspend(branch, position, "a timer", {"timer": True}, content)


def _terms(value: Any) -> Any:
    """Connector entries and review terms say how they read as JSON. The engine reads no further."""
    return value.as_terms() if hasattr(value, "as_terms") else value


def _connector_entries(connectors: Any) -> list[Any]:
    if connectors is None:
        return []
    if isinstance(connectors, str | dict) or not isinstance(connectors, Iterable):
        return [_terms(connectors)]
    entries = [_terms(entry) for entry in connectors]
    # A set's order differs from one process to the next.
    return sorted(entries, key=repr) if isinstance(connectors, set | frozenset) else entries


def _validate_connectors(entries: list[Any]) -> Json:
    if not all(isinstance(entry, str | dict) for entry in entries):
        raise Unretainable("Each entry of connectors must be a connector, its name, or a call.")
    return validate_for_storage(entries, "The connector list")


def _suspend(
    branch: Branch,
    position: str,
    met: str,
    presented: dict[str, Any],
    content: Callable[[], dict[str, Json]],
) -> tuple[dict[str, Json], dict[str, Json], int]:
    """What was published at `position`, how it ended, and that event's number. Or it suspends."""
    position = branch.context.journal.past_reopened(position)
    entries = branch.recorded(position, met, Type.SUSPENSION_REQUEST, Type.SUSPENSION_REFUSED)
    if not entries:
        published = _publish(branch, position, _validate_or_refuse(branch, position, content))
        _admit(branch, position, published)

    published = entries[0].data()
    if entries[0].type == Type.SUSPENSION_REFUSED:
        _raise_refusal(branch, published)
    for part, value in presented.items():
        if not is_same(value, published.get(part)):
            other = met if part == "timer" else f"a gate with another {_PARTS[part]}"
            branch.diverge(position, other)

    context, is_open = branch.context, len(entries) == 1
    # A checkpoint is saved only once every wait has been admitted.
    may_be_refused = is_open and context.lease and not context.journal.forks
    if may_be_refused and published["suspensionId"] not in context.admitted:
        _admit(branch, position, published)
    if is_open or (outcome := entries[1].data())["outcome"] == State.WITHDRAWN:
        branch.suspensions.append((position, published["suspensionId"]))
        branch.suspend()
    return published, outcome, entries[1].seq


_PARTS = {"request": "request", "responseSchema": "schema", "connectors": "connector list"}


def _validate_or_refuse(
    branch: Branch, position: str, content: Callable[[], dict[str, Json]]
) -> dict[str, Json]:
    with branch.context.abort_on_error(uses_database=False):
        try:
            if branch.context.journal.open_suspensions >= limits.OPEN_WAITS:
                raise Unretainable(f"The run is at the limit of {limits.OPEN_WAITS:,} open waits.")
            return content()
        except Unretainable as error:
            refusal = {"reason": str(error), "code": error.code}
    branch.defer_event(Type.SUSPENSION_REFUSED, refusal, position)
    _raise_refusal(branch, refusal)


def _raise_refusal(branch: Branch, refusal: dict[str, Json]) -> NoReturn:
    branch.retry_from = None
    kind = SecretDetected if refusal["code"] == SecretDetected.code else Unretainable
    raise kind(refusal["reason"])


def _publish(branch: Branch, position: str, content: dict[str, Json]) -> dict[str, Json]:
    context, path = branch.context, encode(branch.step_path)
    journal = context.journal
    published = {
        "suspensionId": context.derive("suspension", position),
        **content,
        "resumeCount": journal.suspensions_on[path],
        "advancedBy": sorted(branch.advanced_by, key=branch.advanced_by.__getitem__),
        "workspaceVersion": context.run.workspace_version,
        "workspaceBranch": branch.prefix,
        "workspaceRoot": context.root_for(branch.prefix),
    }
    journal.suspensions_on[path] += 1
    journal.open_suspensions += 1
    branch.defer_event(Type.SUSPENSION_REQUEST, published, position)
    return published


def _admit(branch: Branch, position: str, published: dict[str, Json]) -> NoReturn:
    context = branch.context
    if settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE:
        context.flush()
        if reason := middleware.refusal(context, branch.step_path, published):
            context.interrupt(Stall(Run.Cause.REFUSED, reason, position))
    if not (published["timer"] or context.deferred_reads):
        replies: Any = signals.gate_opening.send(Run, requested_by=published["advancedBy"][-1])
        context.deferred_reads = tuple(read for _, read in replies)
    context.defer(partial(_open, branch.step_path, position, published, branch.last_gate))
    branch.suspensions.append((position, published["suspensionId"]))
    branch.suspend()


def _open(
    step_path: list[str],
    position: str,
    published: dict[str, Json],
    follows: LastGate | None,
    change: RunChange,
) -> None:
    seconds = published["seconds"]
    suspension = rows.new(
        Suspension,
        id=published["suspensionId"],
        run_id=change.run.pk,
        position=position,
        step_path=step_path,
        step_key=step_key(step_path),
        kind=(Kind.TIMER if published["timer"] else Kind.GATE).value,
        state=State.OPEN.value,
        suspended_at=int(change.now.timestamp() * 1000),
        resume_count=published["resumeCount"],
        due_at=None if seconds is None else change.now + timedelta(seconds=seconds),
        created_at=change.now,
        workspace_root=published["workspaceRoot"],
        workspace_version=published["workspaceVersion"],
        branch_files_only="workspaceBranch" in published,
        requested_by=published["advancedBy"][-1],
        advanced_by=published["advancedBy"],
    )
    if suspension.kind == Kind.GATE:
        suspension.title, suspension.review = published["title"], published["review"]
        suspension.request = published["request"]
        suspension.response_schema = published["responseSchema"]
        suspension.connectors = published["connectors"]
        if follows:
            queries.supersede(follows.suspension_id)
        change.note_gates_changed(opened=suspension)
    rows.insert(suspension)
