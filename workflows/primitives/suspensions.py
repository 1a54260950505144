"""What every kind of wait goes through. It is refused, or else published and then admitted."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple, NoReturn

from django.conf import settings

from workflows import limits, seals, signals
from workflows.errors import InvalidInput, SecretDetected, Tampered, Unretainable
from workflows.inputs import typed
from workflows.models import Event, Run, Suspension
from workflows.runtime.branch import Branch, Denials, LastGate, OpenWait
from workflows.runtime.current import current_branch
from workflows.runtime.interrupts import Stall
from workflows.store import queries, rows
from workflows.store.locking import RunChange
from workflows.validation.durations import Duration, to_seconds
from workflows.validation.names import step_key
from workflows.validation.values import Json, encode

from . import middleware

Type = Event.Type
Kind = Suspension.Kind
State = Suspension.State
Data = dict[str, Json]


@dataclass(slots=True)
class Request:
    """What a kind of wait gives to `wait`."""

    kind: Kind
    # What to publish. It is called once for a position, and raises to refuse the wait.
    content: Callable[[], Data]
    # The parts of that content which each replay must present again, by their words in `_PARTS`.
    presented: dict[str, Any]
    # Called in the transaction that opens the wait. It may end it.
    on_open: Callable[[RunChange, Suspension, Data], None] | None = None


class Ended(NamedTuple):
    position: str
    published: Data
    outcome: Data
    seq: int


_PARTS = {
    "request": "request",
    "responseSchema": "schema",
    "connectors": "connector list",
    "title": "name",
}


def sleep(duration: Duration) -> None:
    """Wait on a durable timer. The run holds no worker meanwhile."""
    branch = current_branch("sleep()")
    wait_for_timer(branch, branch.next_position(), duration)


def wait_for_timer(branch: Branch, position: str, duration: Duration) -> None:
    def content() -> Data:
        return {"seconds": to_seconds(duration, "The duration")}

    wait(branch, position, Request(Kind.TIMER, content, {}))


def wait(branch: Branch, position: str, request: Request) -> Ended:
    """Return once the wait at `position` has ended. Until then, the branch suspends."""
    position, met = branch.context.journal.past_reopened(position), f"a {request.kind}"
    entries = branch.recorded(position, met, Type.SUSPENSION_REQUEST, Type.SUSPENSION_REFUSED)
    if not entries:
        published = _publish(branch, position, _validate_or_refuse(branch, position, request))
        _admit(branch, position, published, request)

    published = entries[0].data()
    if entries[0].type == Type.SUSPENSION_REFUSED:
        _raise_refusal(branch, published)
    require_same(branch, position, published, request)

    context, is_open = branch.context, len(entries) == 1
    # A checkpoint is saved only once every wait has been admitted.
    may_be_refused = is_open and context.lease and not context.journal.forks
    if may_be_refused and published["suspensionId"] not in context.admitted:
        if context.run.is_sealed_from_start and not published.get("screened"):
            # It opened as it was published. Opening it again would move its deadline.
            context.distrust(Tampered(f"The wait {published['suspensionId']} was removed."))
        _admit(branch, position, published, request)
    if is_open or (outcome := entries[1].data())["outcome"] == State.WITHDRAWN:
        branch.suspend_at(OpenWait(position, published["suspensionId"], request.kind))
    if outcome["suspensionId"] != published["suspensionId"]:
        context.distrust(seals.altered(f"The position of the wait {outcome['suspensionId']}"))
    if "rule" not in outcome:
        branch.denials = Denials()
    # Files came with the answer, perhaps after this pass read the run.
    if outcome.get("workspaceVersion", 0) > context.run.workspace_version:
        context.run.workspace_version = outcome["workspaceVersion"]
        context.run.workspace_root = outcome["workspaceRoot"]
    return Ended(position, published, outcome, entries[1].seq)


def require_same(branch: Branch, position: str, published: Data, request: Request) -> None:
    met = f"a {request.kind}"
    if Suspension.kind_of(published) != request.kind:
        branch.diverge(position, met)
    for part, value in request.presented.items():
        if not typed.matches(value, published.get(part)):
            branch.diverge(position, f"{met} with another {_PARTS[part]}")


def _validate_or_refuse(branch: Branch, position: str, request: Request) -> Data:
    kind = request.kind
    with branch.context.abort_on_error(uses_database=False):
        try:
            if branch.context.journal.open_suspensions >= limits.OPEN_WAITS:
                raise Unretainable(f"The run is at the limit of {limits.OPEN_WAITS:,} open waits.")
            named = {} if kind in (Kind.GATE, Kind.TIMER) else {"kind": kind.value}
            return {"timer": kind == Kind.TIMER, **named, **request.content()}
        except (Unretainable, InvalidInput) as error:
            refusal = {"reason": str(error), "code": error.code}
    branch.defer_event(Type.SUSPENSION_REFUSED, refusal, position)
    _raise_refusal(branch, refusal)


def _raise_refusal(branch: Branch, refusal: Data) -> NoReturn:
    branch.retry_from = None
    kind = SecretDetected if refusal["code"] == SecretDetected.code else Unretainable
    raise kind(refusal["reason"])


def _publish(branch: Branch, position: str, content: Data) -> Data:
    context, path = branch.context, encode(branch.step_path)
    journal = context.journal
    published = {
        "suspensionId": context.derive("suspension", position),
        **content,
        "resumeCount": journal.suspensions_on[path],
        "advancedBy": branch.advancers.names,
        "workspaceVersion": context.run.workspace_version,
        "workspaceBranch": branch.prefix,
        "workspaceRoot": content.get("workspaceRoot") or context.root_for(branch.prefix),
    }
    if settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE:
        published["screened"] = True  # So it may be refused, and never open.
    journal.suspensions_on[path] += 1
    journal.open_suspensions += 1
    branch.defer_event(Type.SUSPENSION_REQUEST, published, position)
    return published


def _admit(branch: Branch, position: str, published: Data, request: Request) -> NoReturn:
    context = branch.context
    if settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE:
        context.flush()
        if reason := middleware.refusal(context, branch.step_path, published):
            context.interrupt(Stall(Run.Cause.REFUSED, reason, position))
    if request.kind == Kind.GATE and not context.deferred_reads:
        about = {
            "requested_by": published["advancedBy"][-1],
            "workflow_id": context.run.workflow_id,
        }
        replies: Any = signals.gate_opening.send(Run, **about)
        context.deferred_reads = tuple(read for _, reads in replies for read in reads)
    context.defer(partial(_open, branch.step_path, position, published, request, branch.last_gate))
    branch.suspend_at(OpenWait(position, published["suspensionId"], request.kind))


def _open(
    step_path: list[str],
    position: str,
    published: Data,
    request: Request,
    follows: LastGate | None,
    change: RunChange,
) -> None:
    seconds = published.get("seconds")
    suspension = rows.new(
        Suspension,
        id=published["suspensionId"],
        run_id=change.run.pk,
        position=position,
        step_path=step_path,
        step_key=step_key(step_path),
        kind=request.kind.value,
        state=State.OPEN.value,
        suspended_at=int(change.now.timestamp() * 1000),
        resume_count=published["resumeCount"],
        due_at=None if seconds is None else change.now + timedelta(seconds=seconds),
        created_at=change.now,
        title=published.get("title", ""),
        request=published.get("request"),
        response_schema=published.get("responseSchema", {}),
        connectors=published.get("connectors", []),
        review=published.get("review", {}),
        terms=published.get("terms", {}),
        workspace_root=published["workspaceRoot"],
        workspace_version=published["workspaceVersion"],
        branch_files_only="workspaceBranch" in published,
        requested_by=published["advancedBy"][-1],
        advanced_by=published["advancedBy"],
    )
    suspension.seal = seals.make(seals.of_wait(suspension))
    if suspension.kind not in Suspension.UNATTENDED:
        if follows:
            queries.supersede(follows.suspension_id)
        change.note_gates_changed(opened=suspension)
    rows.insert(suspension)
    if request.on_open:
        request.on_open(change, suspension, published)
