"""How suspensions and runs end. Each function works on a run that the caller has locked."""

from workflows.models import Event, Run, Suspension
from workflows.validation.values import Json

from . import rows
from .locking import RunChange

Kind = Suspension.Kind
State = Suspension.State
Type = Event.Type

_OPENS_A_CALL = (Type.CALL_HELD, Type.CALL_STARTED)
_CLOSES_A_CALL = (Type.CALL_RELEASED, Type.CALL_COMPLETED, Type.CALL_FAILED)


def end_suspension(
    change: RunChange, suspension: Suspension, state: State, **outcome: Json
) -> None:
    """End an open one, and have a native run act on it. Replay reads `outcome` once, in place."""
    assert suspension.state == State.OPEN
    run = change.run
    suspension.state, suspension.ended_at = state.value, change.now
    rows.update(suspension, "state", "ended_at")
    if state in (State.EXPIRED, State.WITHDRAWN) and suspension.kind == Kind.GATE:
        change.note_gates_changed()
    if run.is_outside:
        return

    data = {"suspensionId": suspension.pk, "outcome": state.value, **outcome}
    change.record(Event.Type.SUSPENSION_ENDED, data, suspension.position, suspension.step_path)
    if state == State.WITHDRAWN:
        return
    if run.status == Run.Status.SUSPENDED:
        checkpoint = run.checkpoint_seq, run.checkpoint
        change.set_status(Run.Status.PENDING)
        run.is_urgent = state in (State.ANSWERED, State.REJECTED)
        run.checkpoint_seq, run.checkpoint = checkpoint  # Any other way back replays everything.
    elif run.status == Run.Status.RUNNING:
        run.needs_replay = True


def end_if_due(change: RunChange, suspension: Suspension) -> None:
    """Fire a timer, or time a gate out, if its moment has come."""
    if suspension.state == State.OPEN and suspension.due_at and suspension.due_at <= change.now:
        end_suspension(
            change, suspension, State.FIRED if suspension.kind == Kind.TIMER else State.EXPIRED
        )


def open_suspensions(run: Run) -> list[Suspension]:
    suspensions = Suspension.objects.filter(run=run, state=State.OPEN)
    return list(suspensions.defer(*Suspension.LARGE_FIELDS).order_by("created_at", "position"))


def open_calls(run: Run) -> list[Event]:
    """The `call_started` and `call_held` events that nothing has followed, oldest first."""
    if run.is_outside or run.purged_at:
        return []
    events = run.events.order_by("seq")
    calls = events.filter(type__in=_OPENS_A_CALL + _CLOSES_A_CALL)
    latest = {at: (seq, type) for at, seq, type in calls.values_list("position", "seq", "type")}
    return list(events.filter(seq__in=[s for s, type in latest.values() if type in _OPENS_A_CALL]))


def flag_unknown_outcomes(change: RunChange) -> None:
    """For an ended run that no worker has: a call with no outcome still needs an operator."""
    run = change.run
    run.due_at = None
    run.cause = Run.Cause.OUTCOME_UNKNOWN.value if open_calls(run) else ""


def end_run(
    change: RunChange,
    status: str,
    suspensions: list[Suspension],
    *,
    actor: str = "",
    error: str = "",
    cause: str = "",
    **detail: Json,
) -> None:
    """Make the run final and withdraw `suspensions`, which must be all that it has open."""
    for suspension in suspensions:
        end_suspension(change, suspension, State.WITHDRAWN)
    change.set_status(status, error, cause)
    if not change.run.is_outside:
        data = {"status": str(status), "error": error, "by": actor, **detail}
        change.record(Event.Type.RUN_ENDED, data)
    change.announce(Type.RUN_ENDED, actor, reason=detail.get("reason", ""))


def stall(change: RunChange, cause: str, reason: str, position: str = "") -> None:
    """Park the run for an operator. It keeps its gates and their answers."""
    change.set_status(Run.Status.STALLED, reason, cause)
    change.record(Event.Type.RUN_STALLED, {"cause": str(cause), "reason": reason, "at": position})
    change.announce(Type.RUN_STALLED, cause=str(cause))
