"""Steps and the clock: calls whose results are kept, so that replay does not repeat them."""

from collections.abc import Callable
from datetime import datetime
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, overload

from django.utils import timezone

from . import activities
from .controller import Activity, Branch, current_branch, scope
from .errors import NotInWorkflow, ResultRefused
from .fingerprints import fingerprint
from .models import Event
from .registry import require_plain_function
from .values import Json
from .waits import wait_for_timer

P = ParamSpec("P")
R = TypeVar("R")
Type = Event.Type

_LONGEST_BACKOFF_SECONDS = 300


@overload
def step(function: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def step(*, retries: int = 0) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def step(function: Any = None, /, *, retries: int = 0) -> Any:
    """Make a function a step: it runs at least once, and its JSON result is kept.

    Retries wait 1, 2, 4... seconds on a timer. Outside a workflow, or inside another step, it is
    an ordinary function.
    """
    if type(retries) is not int or retries < 0:
        raise ValueError("retries must be a whole number from 0.")
    if function is None:
        return partial(step, retries=retries)
    require_plain_function(function, "step")
    name = function.__name__

    @wraps(function)
    def durable(*args: Any, **kwargs: Any) -> Any:
        current = scope.get()
        if current is None and activities.workflow_code_is_running():
            raise NotInWorkflow(
                f"The step {name} was called on another thread, where replay would repeat it. "
                "Start threads inside a step."
            )
        if not isinstance(current, Branch):
            return function(*args, **kwargs)
        body = partial(function, *args, **kwargs)
        return _run_step(current_branch("A step"), name, body, retries)

    return durable


def _run_step(branch: Branch, name: str, body: partial[Any], retries: int) -> Json:
    arguments = fingerprint(branch, (body.args, body.keywords))
    first = position = branch.next_position()
    attempts = failures = 0
    while True:
        meeting = f"the step {name}"
        if entries := branch.recorded(position, meeting, Type.STEP_COMPLETED, Type.STEP_FAILED):
            data = entries[0].data()
            if data["name"] != name:
                branch.diverge(position, meeting)
            if data["argumentsDigest"] != arguments:
                branch.diverge(position, "it with other arguments")
        else:
            identity = {"name": name, "argumentsDigest": arguments}
            backoff = min(2**failures, _LONGEST_BACKOFF_SECONDS) if failures < retries else None
            data = _attempt(branch, first, position, identity, body, backoff)

        if "result" in data:
            return data["result"]
        if position in branch.controller.journal.reopened:
            failures = 0
        elif "retryIn" in data:
            wait_for_timer(branch, f"{position}/backoff", data["retryIn"])
            failures += 1
        else:
            branch.retry_from = [position]
            if "withheld" in data:
                raise ResultRefused(name, "Unretainable", data["withheld"])
            raise activities.failure(data)
        attempts += 1
        position = f"{first}#{attempts}"


def _attempt(
    branch: Branch,
    first: str,
    position: str,
    identity: dict[str, Json],
    body: Callable[[], Any],
    backoff: int | None,
) -> dict[str, Json]:
    controller = branch.controller
    activities.stop_if_shutting_down(branch)
    controller.flush()
    key = controller.derive("idempotency", first)
    activity = Activity(controller.run.pk, key, controller.workspace_version)
    data = identity | activities.perform(branch, activity, identity["name"], body)
    if "error" in data and backoff:
        data["retryIn"] = backoff
    type = Type.STEP_COMPLETED if "result" in data else Type.STEP_FAILED
    activities.keep_outcome(branch, activity, position, type, data)
    return data


def now() -> datetime:
    """The time in UTC. In a workflow function it is journaled, so replay reads the same."""
    if not isinstance(scope.get(), Branch):
        return timezone.now()
    branch = current_branch("now()")
    position = branch.next_position()
    if entries := branch.recorded(position, "now()", Type.CLOCK_READ):
        return datetime.fromisoformat(entries[0].data()["now"])
    moment = timezone.now()
    branch.defer_event(Type.CLOCK_READ, {"now": moment.isoformat()}, position)
    return moment
