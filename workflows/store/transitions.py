"""How suspensions and runs end. Each function works on a run that the caller has locked."""

from collections.abc import Mapping

from django.db.models import Max

from workflows import positions, seals
from workflows.errors import Tampered
from workflows.models import Event, Run, Suspension
from workflows.signals import WaitEvent
from workflows.validation.values import Json, error_text

from . import files, rows
from .locking import RunChange, locked

Kind = Suspension.Kind
State = Suspension.State
Type = Event.Type

_BY_A_PERSON = (State.ANSWERED, State.REJECTED, State.SENT_BACK)
_OPENS_A_CALL = (Type.CALL_HELD, Type.CALL_STARTED)
_CLOSES_A_CALL = (Type.CALL_RELEASED, Type.CALL_COMPLETED, Type.CALL_FAILED)


def end_suspension(
    change: RunChange, suspension: Suspension, state: State, **outcome: Json
) -> None:
    """End an open one, and have a native run act on it. Replay reads `outcome` once, in place."""
    assert suspension.state == State.OPEN
    run, kind = change.run, suspension.kind
    if kind == Kind.CHILD and state == State.WITHDRAWN:
        # First, since a child that is ending holds its own lock while it writes to this row.
        _cancel_child(change, suspension)
    suspension.state, suspension.ended_at = state.value, change.now
    rows.update(suspension, "state", "ended_at")
    if state in (State.EXPIRED, State.WITHDRAWN):
        if kind not in Suspension.UNATTENDED:
            change.note_gates_changed()
        elif kind == Kind.CALLBACK:
            event = WaitEvent(f"callback_{state}")
            change.announce(event, name=suspension.title, suspensionId=suspension.pk)
    if run.is_outside:
        return

    data = {"suspensionId": suspension.pk, "outcome": state.value, **outcome}
    change.record(Event.Type.SUSPENSION_ENDED, data, suspension.position, suspension.step_path)
    if state == State.WITHDRAWN:
        return
    if run.status == Run.Status.SUSPENDED:
        checkpoint = run.checkpoint_seq, run.checkpoint
        change.set_status(Run.Status.PENDING)
        is_attended = kind not in Suspension.UNATTENDED and "rule" not in outcome
        run.is_urgent = state in _BY_A_PERSON and is_attended
        run.checkpoint_seq, run.checkpoint = checkpoint  # Any other way back replays everything.
    elif run.status == Run.Status.RUNNING:
        run.needs_replay = True


def end_with_answer(
    change: RunChange,
    suspension: Suspension,
    answer: Json,
    written: Mapping[str, bytes],
    **outcome: Json,
) -> dict[str, Json]:
    """Files that come with it are written as if by the branch that waits.

    Returns the workspace's version and root, if any came.
    """
    run, workspace = change.run, dict[str, Json]()
    if written:
        files.commit(run, written, positions.branch_of(suspension.position))
        workspace = {"workspaceVersion": run.workspace_version, "workspaceRoot": run.workspace_root}
    end_suspension(change, suspension, State.ANSWERED, answer=answer, **outcome, **workspace)
    return workspace


def require_sealed(wait: Suspension) -> None:
    seals.require(wait.seal, seals.of_wait(wait), f"The deadline or the kind of the wait {wait.pk}")


def end_if_due(change: RunChange, suspension: Suspension) -> None:
    """Fire a timer, or time a wait out, if its moment has come. A child has no deadline.

    Every answer comes through here first, so this raises `Tampered` if a deadline was moved.
    """
    if suspension.state == State.OPEN and not change.run.is_outside:
        require_sealed(suspension)
    is_due = suspension.due_at and suspension.due_at <= change.now
    if is_due and suspension.state == State.OPEN and suspension.kind != Kind.CHILD:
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
    if wait := change.run.parent_wait_id:  # See `children`.
        Suspension.objects.filter(pk=wait, state=State.OPEN).update(due_at=change.now)


def cancel_run(change: RunChange, *, actor: str, reason: str) -> None:
    run = change.run
    if run.cause in Run.IN_DOUBT:  # An event that was added must not stand in the way.
        run.event_count = max(run.event_count, run.events.aggregate(at=Max("seq"))["at"] or 0)
    token, until, had_worker = run.lease_token, run.due_at, run.has_worker
    end_run(change, Run.Status.CANCELLED, open_suspensions(run), actor=actor, reason=reason)
    run.lease_token = token  # See `lease_fence`.
    if had_worker and open_calls(run):
        run.due_at = until
    else:
        flag_unknown_outcomes(change)


def _cancel_child(change: RunChange, wait: Suspension) -> None:
    with locked(wait.child_runs.values_list("pk", flat=True).get()) as its_change:
        if not its_change.run.is_final:
            cancel_run(its_change, actor="", reason="Its parent no longer waits for it.")
    note_child_ended(change, wait, its_change.run)


def note_child_ended(change: RunChange, wait: Suspension, child: Run, **received: Json) -> None:
    """Its answerers and senders stay barred in its parent."""
    run = change.run
    barred = sorted(child.barred.keys() - run.barred.keys())
    run.bar(dict.fromkeys(barred, Run.Barred.INHERITED))
    change.announce(
        WaitEvent.CHILD_ENDED,
        workflow=child.workflow.name,
        runId=child.run_id,
        suspensionId=wait.pk,
        status=child.status,
        barred=barred,
        **received,
    )


def stall(change: RunChange, cause: str, reason: str, position: str = "") -> None:
    """Park the run for an operator. It keeps its gates and their answers."""
    change.set_status(Run.Status.STALLED, reason, cause)
    if cause in Run.IN_DOUBT:
        return change.announce(Type.RUN_STALLED, cause=str(cause), reason=reason)
    change.record(Event.Type.RUN_STALLED, {"cause": str(cause), "reason": reason, "at": position})
    change.announce(Type.RUN_STALLED, cause=str(cause))


def stall_if_parked(change: RunChange, found: Tampered) -> None:
    """For a check that failed with no executor. Any other run fails it again when it goes on."""
    if change.run.status == Run.Status.SUSPENDED and not change.run.is_outside:
        stall(change, found.code, error_text(found))
