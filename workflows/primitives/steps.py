"""Steps and the clock: calls whose results are kept, so that replay does not repeat them."""

import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import datetime
from functools import partial, wraps
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from django.utils import timezone

from workflows.errors import ResultRefused
from workflows.inputs.annotations import Annotation
from workflows.models import Event
from workflows.replay.fingerprints import Fingerprint
from workflows.replay.step_identity import Globals, StepIdentity
from workflows.runtime import results, scopes
from workflows.runtime.bodies import invocation, outcomes
from workflows.runtime.branch import Branch
from workflows.runtime.current import StepContext, current_branch, require_plain_call
from workflows.runtime.registry import require_no_generator
from workflows.store.branch_files import View
from workflows.validation.durations import Duration, to_timeout
from workflows.validation.names import check_name
from workflows.validation.values import Json

from . import attempts

P = ParamSpec("P")
R = TypeVar("R")
Type = Event.Type

_OUTCOMES = Type.STEP_COMPLETED, Type.STEP_FAILED


@dataclass(slots=True)
class Implementation:
    """What a step or connector runs. The pytest fixture's `stub` replaces it."""

    function: Callable[..., Any]


class _Decorator(Protocol):
    """A workflow calls an async step plainly, and gets its result."""

    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Callable[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Callable[P, R]: ...


@overload
def step(function: Callable[P, Coroutine[Any, Any, R]], /) -> Callable[P, R]: ...
@overload
def step(function: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def step(
    *, name: str | None = None, retries: int = 0, timeout: Duration | None = None
) -> _Decorator: ...
def step(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    retries: int = 0,
    timeout: Duration | None = None,
) -> Any:
    """Make a function, plain or async, a step: it runs at least once, and its result is kept.

    Replay knows it by `name`, or else by its module and qualified name. Retries wait 1, 2, 4...
    seconds on a timer. An attempt that outlasts `timeout` fails. Outside a workflow, or inside
    another step, it is an ordinary function.
    """
    attempts.check_retries(retries)
    seconds = to_timeout(timeout)
    if name is not None:
        check_name(name, "A step's name")
    if function is None:
        return partial(step, name=name, retries=retries, timeout=timeout)
    if not callable(function):
        raise TypeError('step takes a function. To name one, write @step(name="name").')
    require_no_generator(function, "step")

    @wraps(function)
    def durable(*args: Any, **kwargs: Any) -> Any:
        body = implementation.function
        if isinstance(branch := scopes.executing(), Branch):
            caller = sys._getframe(1).f_globals
            call = _Call(identity, body, returns, args, kwargs, caller, seconds)
            return _run_step(branch, call, retries)
        require_plain_call(f"The step {identity.name}")
        return body(*args, **kwargs)

    identity, returns = StepIdentity(function, name, durable), Annotation(function)
    implementation = vars(durable)["implementation"] = Implementation(function)
    return durable


@dataclass(slots=True)
class _Call:
    identity: StepIdentity
    function: Callable[..., Any]
    returns: Annotation
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    caller: Globals
    timeout: float | None


def _run_step(branch: Branch, call: _Call, retries: int) -> Any:
    arguments = Fingerprint(branch.context.derive, (call.args, call.kwargs))

    def attempt(first: str, position: str, backoff: int | None) -> dict[str, Json]:
        entries = branch.recorded(position, call.identity.description, *_OUTCOMES)
        if not entries:
            return _attempt(branch, first, position, call, arguments, backoff)
        data = entries[0].data()
        _require_same_step(branch, position, call, data)
        if not arguments.matches(data):
            branch.diverge(position, "it with other arguments")
        return data

    position, data = attempts.until_final(branch, retries, attempt)
    if "result" in data:
        return results.read_result(branch, position, call.returns, data)
    branch.retry_from = [position]
    if "withheld" in data:
        raise ResultRefused(data["name"], "Unretainable", data["withheld"])
    raise invocation.step_failure(data)


def _require_same_step(branch: Branch, position: str, call: _Call, data: dict[str, Json]) -> None:
    context, identity = branch.context, call.identity
    met = identity.description
    if identity.matches(data):
        # A failure that was retried gave the workflow nothing, and its cause may have been these.
        if "bindings" not in data or position in context.journal.reopened:
            return
        other = identity.other_bindings(context.derive, call.args, call.caller, data)
        if not other:
            return
        met = f"it with another value for {', '.join(other)}"
    known_as = data.get("identity", data["name"])
    branch.diverge(position, met, f'If it is the same step, give it name="{known_as}".')


def _attempt(
    branch: Branch,
    first: str,
    position: str,
    call: _Call,
    arguments: Fingerprint,
    backoff: int | None,
) -> dict[str, Json]:
    context, identity = branch.context, call.identity
    invocation.stop_if_shutting_down(branch)
    context.flush()
    key = partial(context.derive, "idempotency", first)
    view = View(context.run.workspace_version, branch.prefix)
    step_context = StepContext(branch, key, view, returns=call.returns)
    before = identity.state(call.args) if identity.has_bindings else None
    body = partial(call.function, *call.args, **call.kwargs)
    outcome = invocation.invoke(step_context, identity.name, body, call.timeout)
    data: dict[str, Json] = identity.recorded | outcome | arguments.to_record()
    if before is not None:
        # Replay skips a body, and so its changes, which later steps would otherwise be known by.
        changed = context.changed_by_steps
        changed |= identity.changed_since(before, call.args)
        if not context.bodies:  # What a sibling's body is changing is not known yet.
            data |= identity.record_bindings(context.derive, call.args, call.caller, changed)
    if "error" in data and backoff:
        data["retryIn"] = backoff
    type = Type.STEP_COMPLETED if "result" in data else Type.STEP_FAILED
    outcomes.record_outcome(step_context, position, type, data)
    return data


def now() -> datetime:
    """The time in UTC. In a workflow function it is journaled, so replay reads the same."""
    if not isinstance(scopes.current(), Branch):
        return timezone.now()
    branch = current_branch("now()")
    position = branch.next_position()
    if entries := branch.recorded(position, "now()", Type.CLOCK_READ):
        return datetime.fromisoformat(entries[0].data()["now"])
    moment = timezone.now()
    branch.defer_event(Type.CLOCK_READ, {"now": moment.isoformat()}, position)
    return moment
