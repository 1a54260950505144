"""What people and integrations do to a run. Whether they may is decided in `approvals.runs`."""

import uuid

from . import limits, registry
from .changes import Change, creating, locked
from .endings import end_run, open_waits
from .errors import AlreadyFinal, InvalidInput, RunConflict
from .models import Event, Run, Workflow
from .names import check_name
from .values import Json, digest, retain, retain_text

Status = Run.Status
Type = Event.Type


def start(
    workflow: Workflow,
    input: Json,
    *,
    actor: str,
    run_id: str | None = None,
    on_behalf_of: str = "",
) -> tuple[Run, bool]:
    """Start a run, and say whether it is new. Repeating a start with its `run_id` is safe."""
    if workflow.outside:
        raise RunConflict(f"{workflow} runs on another engine, which reports its own runs.")
    definition = registry.latest(workflow.name)
    kept = retain(input, "The input")
    started = {"input": kept, "by": actor}
    if (completed := definition.parameters.with_defaults(kept)) != kept:
        started["withDefaults"] = completed
    run = Run(
        workflow=workflow,
        run_id=str(uuid.uuid4()) if run_id is None else retain_run_id(run_id),
        version=definition.version,
        input=kept,
        started_by=actor,
        on_behalf_of=on_behalf_of,
    )
    with creating(run) as change:
        if change:
            change.set_status(Status.PENDING)
            change.record(Type.RUN_STARTED, started)
            change.announce("run_started", actor, input=digest(kept), onBehalfOf=on_behalf_of)
            return run, True

    earlier = Run.objects.get(workflow=workflow, run_id=run.run_id)
    same_people = (earlier.started_by, earlier.on_behalf_of) == (actor, on_behalf_of)
    if not same_people or digest(earlier.input) != digest(kept):
        raise RunConflict(f"Run {run.run_id} exists with other input, or for someone else.")
    return earlier, False


def retain_run_id(run_id: object) -> str:
    return str(retain(check_name(run_id, "A run ID"), "The run ID"))


def cancel(run_pk: int, *, actor: str, reason: str = "") -> Run:
    """End the run and withdraw its gates. No call starts after this returns."""
    reason = _retain_reason(reason)
    with locked(run_pk) as change:
        run = _unfinished(change)
        token = run.lease_token
        end_run(change, Status.CANCELLED, open_waits(run), actor=actor, reason=reason)
        run.lease_token = token  # See Lease.fenced.
    return run


def resume(run_pk: int, *, actor: str, reason: str = "") -> Run:
    """Replay a stalled or parked run again. This ends no wait and allows no call."""
    reason = _retain_reason(reason)
    with locked(run_pk) as change:
        run = _unfinished(change)
        if run.is_outside:
            raise RunConflict("An outside run is resumed by its own engine.")
        if run.status == Status.STALLED:
            change.record(Type.RUN_RESUMED, {"by": actor, "reason": reason})
        if run.status != Status.RUNNING:
            _offer_again(change)
        change.announce("run_resumed", actor, reason=reason)
    return run


def settle(
    run_pk: int,
    *,
    actor: str,
    done: bool,
    result: Json = None,
    comment: str,
    call_seq: int | None = None,
) -> Run:
    """Say how a call with an unknown outcome ended. The run goes on and never makes it again.

    `call_seq` is the `call_started` event that the caller means, should there be another by now.
    """
    comment = _retain_reason(comment)
    if not comment:
        raise InvalidInput("Say in a comment how you found out what happened.")
    kept = retain(result, "The result")
    with locked(run_pk) as change:
        run = _unfinished(change)
        call = unsettled_call(run)
        if call is None:
            raise RunConflict("This run is not stalled on a call whose outcome is unknown.")
        if call_seq not in (None, call.seq):
            raise RunConflict("That call has been settled. The run has since stalled on another.")
        name = call.data["name"]
        data = {"name": name, "settledBy": actor, "comment": comment}
        if done:
            type, data = Type.CALL_COMPLETED, data | {"result": kept}
        else:
            type, data = Type.CALL_FAILED, data | {"error": {"type": "Settled", "message": comment}}
        change.record(type, data, call.position, call.step_path)
        _offer_again(change)
        outcome = "done" if done else "failed"
        change.announce("call_settled", actor, connector=name, outcome=outcome, reason=comment)
    return run


def unsettled_call(run: Run) -> Event | None:
    """The `call_started` event that `settle` would end."""
    if run.status != Status.STALLED or run.is_outside:
        return None
    ended = run.events.filter(type__in=[Type.CALL_COMPLETED, Type.CALL_FAILED]).values("position")
    calls = list(
        run.events.filter(type=Type.CALL_STARTED).exclude(position__in=ended).order_by("seq")
    )
    stalled_at = run.events.filter(type=Type.RUN_STALLED).latest("seq").data["at"]
    return next(
        (call for call in calls if call.position == stalled_at), calls[-1] if calls else None
    )


def retry(run_pk: int, *, actor: str, reason: str = "") -> Run:
    """Run a failed run again from its failed step. Finished steps and calls are not repeated."""
    reason = _retain_reason(reason)
    with locked(run_pk) as change:
        run = change.run
        if not _failed_with_journal(run):
            raise RunConflict("Only a failed native run that still has its journal can be retried.")
        reopened = retry_from(run)
        if reopened is None:
            raise RunConflict(
                "This run failed at a connector call, a gate or a limit, or went on after its step "
                "failed. A retry cannot undo that. Start a new run."
            )
        change.record(Type.RUN_RETRIED, {"by": actor, "reason": reason, "reopened": reopened})
        _offer_again(change)
        change.announce("run_retried", actor, reason=reason)
    return run


def retry_from(run: Run) -> list[str] | None:
    """The positions that `retry` would set aside, or None if the run cannot be retried."""
    if not _failed_with_journal(run):
        return None
    ending: dict[str, list[str]] = run.events.filter(type=Type.RUN_ENDED).latest("seq").data
    return ending.get("retryFrom")


def _failed_with_journal(run: Run) -> bool:
    return run.status == Status.FAILED and not run.is_outside and not run.purged_at


def _retain_reason(reason: str) -> str:
    return retain_text(reason, "The comment", limits.COMMENT_CHARACTERS).strip()


def _unfinished(change: Change) -> Run:
    if change.run.is_final:
        raise AlreadyFinal(f"The run is already {change.run.status}.")
    return change.run


def _offer_again(change: Change) -> None:
    change.run.crashes = 0
    change.set_status(Run.Status.PENDING)
