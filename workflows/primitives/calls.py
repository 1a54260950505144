"""Guarded calls: side effects that start only once a guard has durably agreed.

The engine knows which gate last resumed a branch. What that gate allows is the guard's business.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, Protocol

from workflows.errors import CallHeld, GrantDenied, NotInWorkflow, Unretainable
from workflows.models import Event, Run
from workflows.replay.fingerprints import Fingerprint
from workflows.runtime import invocation, outcomes, scopes
from workflows.runtime.context import Branch, StepContext, current_branch
from workflows.runtime.interrupts import Stall
from workflows.store.locking import Prefetch, RunChange
from workflows.validation.values import Json, validate_for_storage

Type = Event.Type


class GrantRequest(Protocol):
    """One call's request for a grant. Its `reads` are loaded with the run's lock."""

    reads: tuple[Prefetch, ...]

    def spend(self, change: RunChange, key: str) -> str:
        """Use up a grant and return the idempotency key. Raises `GrantDenied` or `CallHeld`."""


class Guard(Protocol):
    def request_grant(
        self, suspension_id: str, name: str, arguments: dict[str, Json]
    ) -> GrantRequest: ...

    def allow_retry(self, change: RunChange, suspension_id: str, key: str) -> None:
        """The idempotent call under `key` raised, so the same call may be made again."""


def guarded_call(
    guard: Guard, name: str, arguments: dict[str, Any], body: Callable[[], Any], idempotent: bool
) -> Json:
    branch = _calling_branch(name)
    fingerprint = Fingerprint(branch.context.derive, arguments)
    position = branch.next_position()

    met = f"a call to {name}"
    entries = branch.recorded(position, met, Type.CALL_STARTED, Type.GRANT_DENIED)
    if entries:
        start = entries[0].data()
        if start["name"] != name:
            branch.diverge(position, met)
        if not fingerprint.matches(start):
            branch.diverge(position, "it with other arguments")
    else:
        identity = {"name": name, **fingerprint.to_record(), "idempotent": idempotent}
        start = _start(guard, branch, position, identity, arguments)
    if "reason" in start:
        branch.retry_from = None
        raise GrantDenied(start["reason"])

    if len(entries) > 1:
        end = entries[1].data()
    else:
        if entries:
            _allow_repeat(branch, position, name, idempotent and start["idempotent"])
        end = _perform(guard, branch, position, start, body)
    if "error" in end:
        branch.retry_from = None
        raise invocation.step_failure(end)
    return end.get("result")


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


def _start(
    guard: Guard, branch: Branch, position: str, start: dict[str, Json], arguments: dict[str, Any]
) -> dict[str, Json]:
    """Commit either the spent grant or the denial, and return what was journaled."""
    invocation.stop_if_shutting_down(branch)
    context, name = branch.context, start["name"]
    request = held = None
    with context.abort_on_error(uses_database=False):
        try:
            start["arguments"] = validate_for_storage(arguments, f"An argument of {name}")
            if not branch.last_gate:
                raise GrantDenied(f"{name} has no grant: no gate was approved on this branch.")
            start["suspensionId"] = branch.last_gate.suspension_id
            request = guard.request_grant(start["suspensionId"], name, start["arguments"])
        except (GrantDenied, Unretainable) as denial:
            start["reason"] = str(denial)

    with context.commit(*(request.reads if request else ())) as change:
        if request:
            try:
                key = context.derive("idempotency", position)
                start["idempotencyKey"] = request.spend(change, key)
            except GrantDenied as denial:
                start["reason"] = str(denial)
            except CallHeld as hold:
                held = Stall(Run.Cause.CALL_HELD, str(hold), position)
                start |= {"idempotencyKey": key, "grant": hold.grant}
        if held:
            change.record(Type.CALL_HELD, start, position, branch.step_path)
        elif "reason" in start:
            outcomes.record_denial(change, branch, start, position)
        else:
            change.record(Type.CALL_STARTED, start, position, branch.step_path)
            change.run.crashes = 0
    if held:
        context.interrupt(held)
    return start


def _allow_repeat(branch: Branch, position: str, name: str, idempotent: bool) -> None:
    """The call began on a worker that never said how it ended."""
    context = branch.context
    if not context.lease:
        branch.suspend()
    if not idempotent:
        _stall_unknown(branch, position, f"the worker stopped while it was calling {name}.")
    invocation.stop_if_shutting_down(branch)
    with context.commit():  # The fence: no call starts after a cancel has returned.
        pass


def _stall_unknown(branch: Branch, position: str, why: str) -> NoReturn:
    reason = f"Outcome unknown: {why} Find out whether the call took effect, then settle the run."
    branch.context.interrupt(Stall(Run.Cause.OUTCOME_UNKNOWN, reason, position))


def _perform(
    guard: Guard, branch: Branch, position: str, start: dict[str, Json], body: Callable[[], Any]
) -> dict[str, Json]:
    assert branch.last_gate
    name, key = start["name"], start["idempotencyKey"]
    step_context = StepContext(branch, lambda: key, branch.last_gate.shown, is_call=True)
    end = {"name": name} | invocation.invoke(step_context, name, body)
    if step_context.rolled_back and not start["idempotent"]:
        _stall_unknown(branch, position, end["error"]["message"])
    type, also = Type.CALL_COMPLETED, None
    if "error" in end:
        type = Type.CALL_FAILED
        if start["idempotent"]:
            also = partial(guard.allow_retry, suspension_id=start["suspensionId"], key=key)
    outcomes.record_outcome(step_context, position, type, end, also)
    return end
