"""What people and integrations do to a run. Whether they may is decided in `approvals.runs`."""

import uuid
from collections.abc import Mapping

from django.conf import settings
from django.db import IntegrityError
from django.utils import timezone
from django.utils.crypto import salted_hmac

from workflows.store.locking import Prefetch, RunChange, creating, locked
from workflows.store.transitions import cancel_run, flag_unknown_outcomes, open_calls
from workflows.validation.names import check_name
from workflows.validation.values import Json, digest, encode, validate_for_storage, validate_text

from . import limits
from .errors import AlreadyFinal, InvalidInput, RunConflict
from .models import Event, Run, Suspension, Workflow
from .runtime import registry
from .store import children, files, journals, queries, rows

Status = Run.Status
Type = Event.Type

_AT_A_CALL = (Run.Cause.OUTCOME_UNKNOWN, Run.Cause.CALL_HELD, Run.Cause.REPEAT_HELD)


def start(
    workflow: Workflow,
    input: Json,
    *,
    actor: str,
    run_id: str | None = None,
    on_behalf_of: str = "",
    pk: int | None = None,
) -> tuple[Run, bool]:
    """Start a run, and say whether it is new. Repeating a start with its `run_id` is safe."""
    if workflow.outside:
        raise RunConflict(f"{workflow} runs on another engine, which reports its own runs.")
    definition = registry.latest(workflow.name)
    input, uploaded = definition.parameters.separate_uploads(input)
    started = checked_input(definition, input) | {"by": actor}
    run_id = str(uuid.uuid4()) if run_id is None else validate_run_id(run_id)
    input_digest = digest(started["input"])
    run = _new_run(workflow, run_id, started["input"], input_digest)
    run.id, run.version = pk, definition.version
    run.started_by, run.on_behalf_of = actor, on_behalf_of
    same = None
    try:
        if _insert(run, started, uploaded, input=input_digest):
            return run, True
    except IntegrityError:  # Another start may have taken the ID since `pk` was reserved.
        if not (same := Run.objects.filter(workflow=workflow, run_id=run_id).first()):
            raise

    earlier = same or Run.objects.get(workflow=workflow, run_id=run_id)
    if digest(earlier.input) != input_digest:
        raise RunConflict(f"Run {run.run_id} exists with other input.")
    return earlier, False


def checked_input(definition: registry.Definition, input: Json) -> dict[str, Json]:
    """What `run_started` holds of it."""
    kept = validate_for_storage(input, "The input")
    completed = definition.parameters.with_defaults(kept)
    return {"input": kept} if completed == kept else {"input": kept, "withDefaults": completed}


def start_child(
    parent: Run,
    wait: Suspension,
    workflow: Workflow,
    run_id: str,
    started: dict[str, Json],
    written: Mapping[str, bytes],
) -> Run:
    """Start a run in the transaction that opens its locked parent's wait for it."""
    input_digest = digest(started["input"])
    run = _new_run(workflow, run_id, started["input"], input_digest)
    run.parent_id, run.parent_wait_id, run.root_id = parent.pk, wait.pk, parent.root_id or parent.pk
    run.version, run.held_since = started["version"], parent.held_since
    run.started_by, run.on_behalf_of = parent.started_by, parent.on_behalf_of
    run.bar(dict.fromkeys(parent.barred, Run.Barred.INHERITED))
    detail = {
        "input": input_digest,
        "parent": {"workflow": parent.workflow.name, "runId": parent.run_id},
        "barred": sorted(run.barred),
    }
    if not _insert(run, started | {"by": run.started_by}, written, **detail):
        raise RunConflict(f"Run {run_id} exists, and is not this run's child.")
    return run


def _new_run(workflow: Workflow, run_id: str, input: Json, input_digest: str) -> Run:
    # A run that a restore lost, and that its caller starts again, keeps its idempotency keys.
    identity = encode([workflow.name, run_id, input_digest])
    now = timezone.now()
    run = rows.new(
        Run,
        workflow_id=workflow.pk,
        run_id=run_id,
        key=salted_hmac("countersign run", identity, algorithm="sha256").hexdigest(),
        input=input,
        # As `set_status` will leave them, so that saving the run again touches no index.
        created_at=now,
        updated_at=now,
    )
    Run.workflow.field.set_cached_value(run, workflow)
    return run


def _insert(
    run: Run, started: dict[str, Json], written: Mapping[str, bytes], **detail: Json
) -> bool:
    """False if its workflow has that run ID already."""
    with creating(run) as change:
        if change:
            change.now = run.created_at
            change.set_status(Status.PENDING)
            if written:
                files.commit(run, written, "")
            change.record(Type.RUN_STARTED, started | {"baseUrl": settings.COUNTERSIGN_BASE_URL})
            detail |= {"onBehalfOf": run.on_behalf_of, "journalFormat": run.journal_format}
            change.announce(Type.RUN_STARTED, run.started_by, **detail)
    return bool(change)


def reserving(workflow: Workflow, run_id: object) -> Prefetch:
    """A read that gives `start` its `pk`. Sent with another read, it saves a round trip."""
    is_sendable = isinstance(run_id, str) and run_id.isprintable()
    return queries.spare_run_pk(workflow.pk, str(run_id) if is_sendable else "")


def validate_run_id(run_id: object) -> str:
    return str(validate_for_storage(check_name(run_id, "A run ID", slashes=True), "The run ID"))


def cancel(run_pk: int, *, actor: str, reason: str = "") -> Run:
    """End the run and its children, and withdraw their gates. No call starts after this returns."""
    reason = validate_reason(reason)
    with locked(run_pk) as change:
        run = _unfinished(change)
        cancel_run(change, actor=actor, reason=reason)
    children.tell_parent(run)
    return run


def why_not_resume(run: Run) -> str:
    """Empty if the run can be resumed."""
    if run.is_outside:
        return "An outside run is resumed by its own engine."
    if run.status not in (Status.STALLED, Status.SUSPENDED):
        return f"The run is {run.status}. Only a stalled or suspended one can be resumed."
    if run.cause in _AT_A_CALL:
        return "The run would stall at the same call again. Settle that call instead."
    return ""


def resume(run_pk: int, *, actor: str, reason: str = "") -> Run:
    """Replay a stalled or parked run again. This ends no wait and allows no call."""
    reason = validate_reason(reason)
    with locked(run_pk) as change:
        run = _unfinished(change)
        if refusal := why_not_resume(run):
            raise RunConflict(refusal)
        if run.status == Status.STALLED and run.cause not in Run.IN_DOUBT:
            change.record(Type.RUN_RESUMED, {"by": actor, "reason": reason})
        requeue(change)
        change.announce(Type.RUN_RESUMED, actor, reason=reason)
    return run


def unsettled_call(run: Run) -> Event | None:
    """The `call_started` or `call_held` event that `end_call` would end."""
    if run.is_final and run.cause == Run.Cause.OUTCOME_UNKNOWN:
        return next(iter(open_calls(run)), None)
    if run.status != Status.STALLED or run.cause in Run.IN_DOUBT or not (calls := open_calls(run)):
        return None
    stalled_at = run.events.filter(type=Type.RUN_STALLED).latest("seq").data["at"]
    return next((call for call in calls if call.position == stalled_at), calls[-1])


def end_call(
    change: RunChange, call: Event, *, actor: str, done: bool, result: Json, comment: str
) -> None:
    """Journal how an operator says that `call` ended. The run never makes it again."""
    run, place = change.run, (call.position, call.step_path)
    journals.checked(run)  # What is sealed here must not come from an edited event.
    if call.type == Type.CALL_HELD:
        change.record(Type.CALL_STARTED, call.data, *place)
    data = {"name": call.data["name"], "settledBy": actor, "comment": comment}
    if done:
        change.record(Type.CALL_COMPLETED, data | {"result": result}, *place)
    else:
        error = {"type": "Settled", "message": comment}
        change.record(Type.CALL_FAILED, data | {"error": error}, *place)
    if run.is_final:
        run.lease_token = ""  # So a worker that thaws finds this outcome before it gives its own.
        flag_unknown_outcomes(change)
    else:
        requeue(change)


def release_call(change: RunChange, call: Event, *, actor: str, comment: str) -> None:
    """Journal that a held call was not made, and have the run come to it again."""
    journals.checked(change.run)
    data = {"name": call.data["name"], "releasedBy": actor, "comment": comment}
    change.record(Type.CALL_RELEASED, data, call.position, call.step_path)
    requeue(change)


def retry(run_pk: int, *, actor: str, reason: str = "") -> Run:
    """Run a failed run again from its failed step or idempotent call. Nothing else repeats."""
    reason = validate_reason(reason)
    with locked(run_pk) as change:
        run = change.run
        if run.status == Status.STALLED and run.cause in _AT_A_CALL:
            raise RunConflict("The run is stalled, not failed. Settle that call instead.")
        if not _failed_with_journal(run):
            raise RunConflict("Only a failed native run that still has its journal can be retried.")
        if run.parent_id:
            raise RunConflict("Its parent has been told that it failed. Retry the parent instead.")
        reopened = retry_from(run)
        if reopened is None:
            raise RunConflict(
                "This run failed at a connector call that cannot be repeated, a gate or a limit, "
                "or went on after its step failed. A retry cannot undo that. Start a new run."
            )
        _reopen(change, reopened, actor, reason)
    return run


def retry_child(change: RunChange) -> None:
    """Its parent has been retried. A child whose journal has been purged stays failed."""
    if (reopened := _failed_at(change.run)) is not None:
        _reopen(change, reopened, "", "Its parent was retried.")


def _reopen(change: RunChange, reopened: list[str], actor: str, reason: str) -> None:
    journals.checked(change.run)
    change.record(Type.RUN_RETRIED, {"by": actor, "reason": reason, "reopened": reopened})
    requeue(change)
    change.announce(Type.RUN_RETRIED, actor, reason=reason)


def retry_from(run: Run) -> list[str] | None:
    """The positions that `retry` would set aside, or None if the run cannot be retried."""
    return None if run.parent_id else _failed_at(run)


def _failed_at(run: Run) -> list[str] | None:
    if not _failed_with_journal(run):
        return None
    ending: dict[str, list[str]] = run.events.filter(type=Type.RUN_ENDED).latest("seq").data
    return ending.get("retryFrom")


def _failed_with_journal(run: Run) -> bool:
    return run.status == Status.FAILED and not run.is_outside and not run.purged_at


def validate_reason(reason: str) -> str:
    return validate_text(reason, "The comment", limits.COMMENT_CHARACTERS).strip()


def validate_evidence(comment: str, what: str = "how you found out what happened") -> str:
    if kept := validate_reason(comment):
        return kept
    raise InvalidInput(f"Say in a comment {what}.")


def _unfinished(change: RunChange) -> Run:
    if change.run.is_final:
        raise AlreadyFinal(f"The run is already {change.run.status}.")
    return change.run


def requeue(change: RunChange) -> None:
    change.set_status(Status.PENDING)
    change.run.crashes, change.run.is_urgent = 0, True
