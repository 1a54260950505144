"""Guarded calls: side effects that start only once a guard has durably agreed.

The engine knows which gate last resumed a branch. What that gate allows is the guard's business.
"""

from workflows.errors import (
    CallHeld,
    CallRefused,
    GrantDenied,
    NotInWorkflow,
    Tampered,
    Unretainable,
)
from workflows.models import EMPTY_WORKSPACE, Event, Run
from workflows.primitives import attempts
from workflows.replay.fingerprints import Fingerprint
from workflows.runtime import results, scopes
from workflows.runtime.bodies import invocation, outcomes
from workflows.runtime.branch import Branch
from workflows.runtime.current import StepContext, current_branch
from workflows.runtime.interrupts import Stall
from workflows.store.sealed_files import Workspace
from workflows.validation.values import Json

from .bodies import CallBody, stall_unknown
from .protocol import GrantRequest, GuardedCall

Type = Event.Type


def guarded_call(call: GuardedCall) -> Json:
    branch = _calling_branch(call.name)
    fingerprint = Fingerprint(branch.context.derive, call.arguments)
    start: dict[str, Json] = {}  # How the latest attempt began.

    def attempt(_: str, position: str, backoff: int | None) -> dict[str, Json]:
        nonlocal start
        met = f"a call to {call.name}"
        entries = branch.recorded(position, met, Type.CALL_STARTED, Type.GRANT_DENIED)
        if not entries:
            _stay_held(branch, position, call.name)
            with CallBody(call, branch, position, backoff) as body:
                start = _start(body, fingerprint, start)
                return start if "reason" in start else body.run(start)
        start = entries[0].data()
        if start["name"] != call.name:
            branch.diverge(position, met)
        if not fingerprint.matches(start):
            branch.diverge(position, "it with other arguments")
        if "reason" in start or len(entries) > 1:
            return entries[-1].data()
        with CallBody(call, branch, position, backoff, is_repeat=True) as body:
            _start_again(body, start)
            return body.run(start)

    position, end = attempts.until_final(branch, call.retries, attempt)
    if "reason" in end:
        branch.retry_from = None
        raise GrantDenied(end["reason"])
    if "error" in end:
        may_repeat = call.idempotent and start["idempotent"] and "settledBy" not in end
        branch.retry_from = [position] if may_repeat else None
        raise invocation.step_failure(end)
    return results.read_result(branch, position, call.returns, end) if "result" in end else None


def _calling_branch(name: str) -> Branch:
    current = scopes.current()
    if isinstance(current, StepContext):
        reason = f"{name} was called inside a step. Call it from the workflow, after its gate."
        if (name, reason) not in current.denied:
            current.denied.append((name, reason))
        raise GrantDenied(reason)
    try:
        return current_branch(name)
    except NotInWorkflow:
        where = "on another thread or event loop" if current else "outside any run"
        raise GrantDenied(f"{name} was called {where}, so it has no grant.") from None


def _stay_held(branch: Branch, position: str, name: str) -> None:
    """The run may have stopped for something else, and the guard's reason have ended since."""
    if position in branch.context.journal.held_repeats:
        why = f"This call to {name} is held as a repeat until an operator settles or releases it."
        branch.context.interrupt(Stall(Run.Cause.REPEAT_HELD, why, position))


def _start(body: CallBody, fingerprint: Fingerprint, failed: dict[str, Json]) -> dict[str, Json]:
    """Commit either the spent grant or the denial, and return what was journaled.

    A call that is refused journals nothing at its position, so a resume meets it as new.
    """
    call, branch, position, context = body.call, body.branch, body.position, body.branch.context
    invocation.stop_if_shutting_down(branch)
    start = {"name": call.name, **fingerprint.to_record(), "idempotent": call.idempotent}
    request = held = refused = None
    with context.abort_on_error(uses_database=False):
        try:
            request = _request(call, branch, start, failed)
        except (GrantDenied, Unretainable) as denial:
            start["reason"] = str(denial)

    _require_shown_files(branch)
    with context.commit(*(request.reads if request else ()), starts_a_call=True) as change:
        if request:
            try:
                key = context.derive("idempotency", position)
                start["idempotencyKey"] = request.spend(change, key)
                start["authority"] = request.authority
            except CallRefused as refusal:
                refused = Stall(Run.Cause.POLICY, str(refusal), position)
            except Tampered as found:
                refused = Stall(found.code, str(found), position)
            except GrantDenied as denial:
                start["reason"] = str(denial)
            except CallHeld as hold:
                held = Stall(hold.cause, str(hold), position)
                start = hold.detail | start | {"idempotencyKey": key, "grant": hold.grant}
            start["arguments"] = request.arguments
        if held:
            change.record(Type.CALL_HELD, start, position, branch.step_path)
        elif "reason" in start:
            outcomes.record_denial(change, branch, start, position)
        elif not refused:
            body.begin(change, Type.CALL_STARTED, start)
            change.run.crashes = 0
    if stall := held or refused:
        context.interrupt(stall)
    return start


def _require_shown_files(branch: Branch) -> None:
    """A file that failed its check only once the call read it would leave the outcome unknown."""
    context, gate = branch.context, branch.last_gate
    has_files = context.run.workspace_root != EMPTY_WORKSPACE
    if gate and has_files and gate.suspension_id not in context.intact_gates:
        with context.abort_on_error():
            Workspace(context.run).require_shown(gate.shown, context.intact_files)
        context.intact_gates.add(gate.suspension_id)


def _request(
    call: GuardedCall, branch: Branch, start: dict[str, Json], failed: dict[str, Json]
) -> GrantRequest:
    """`failed` is how the attempt before this one began, if there was one."""
    name, run = call.name, branch.context.run
    start["arguments"] = call.guard.write_arguments()
    if not branch.last_gate:
        raise GrantDenied(f"{name} has no grant: no gate was approved on this branch.")
    start["suspensionId"] = branch.last_gate.suspension_id
    if not failed.get("idempotencyKey"):
        return call.guard.request_grant(run, start["suspensionId"], name, start["arguments"])
    if not call.idempotent:
        raise GrantDenied(f"{name} is no longer idempotent, so it cannot be called again.")
    return call.guard.request_retry(run.workflow_id, failed["idempotencyKey"], failed["arguments"])


def _start_again(body: CallBody, start: dict[str, Json]) -> None:
    """The call began on a worker that has not said how it ended."""
    call, branch = body.call, body.branch
    if not branch.context.lease:
        branch.suspend()
    if not (call.idempotent and start["idempotent"]):
        why = f"the worker stopped, or stopped waiting, while it was calling {call.name}."
        stall_unknown(branch, body.position, why)
    invocation.stop_if_shutting_down(branch)
    _require_shown_files(branch)
    # No call starts after a cancel has returned.
    with branch.context.commit(starts_a_call=True) as change:
        body.begin(change, Type.CALL_REPEATED, {"name": call.name})
