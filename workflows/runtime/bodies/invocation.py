"""What steps and connector calls share: running a body, plain or async, within its timeout."""

import asyncio
import contextvars
import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from pathlib import PurePath
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db.transaction import TransactionManagementError

from workflows.connections.separation import discard_own
from workflows.errors import StepFailed
from workflows.runtime import results, scopes, shutdown
from workflows.runtime.branch import Branch
from workflows.runtime.current import StepContext, current_step
from workflows.runtime.interrupts import ShuttingDown
from workflows.validation.values import Json, error_text

from . import event_loop, under_way

# It has `result`, `error`, or `withheld` with the reason.
Outcome = dict[str, Json]


def idempotency_key() -> str:
    """A key for this call: the same on each retry of it, and different for every other call."""
    return current_step("idempotency_key()").idempotency_key()


def stop_if_shutting_down(branch: Branch) -> None:
    if shutdown.requested():
        branch.context.interrupt(ShuttingDown())


def invoke(
    step_context: StepContext,
    name: str,
    function: Callable[[], Any],
    timeout: float | None = None,
    on_late: Callable[[Outcome], object] | None = None,
) -> Outcome:
    """Run a body. If it outlasts `timeout`, its outcome goes to `on_late` when it does end."""
    context = step_context.branch.context
    kind = under_way.CALL if step_context.is_call else under_way.STEP
    body = step_context.body = under_way.Body(context.run.pk, kind, name, timeout)
    context.bodies.add(body)
    try:
        with context.abort_on_error(uses_database=False), context.while_waiting():
            if timeout is None:
                outcome = _run(step_context, name, function)
            else:
                outcome = _run_within(timeout, step_context, name, function, on_late)
        if step_context.misread:
            context.distrust(step_context.misread)
        return outcome
    finally:
        context.bodies.discard(body)
        if not step_context.timed_out:
            (body.await_record if step_context.is_call else body.end)()


def _run_within(
    timeout: float,
    step_context: StepContext,
    name: str,
    function: Callable[[], Any],
    on_late: Callable[[Outcome], object] | None,
) -> Outcome:
    """No thread can be made to stop, so the body gets one of its own, which can be left behind."""
    body, ended, deciding = step_context.body, Future[Outcome](), threading.Lock()
    assert body

    def run() -> None:
        try:
            outcome = _run(step_context, name, function)
        except BaseException as error:
            with deciding:
                ended.set_exception(error)
            step_context.error, outcome = error, {"error": describe_error(error)}
        else:
            with deciding:
                ended.set_result(outcome)
        try:
            if step_context.timed_out and on_late:
                on_late(outcome)
        finally:
            if step_context.timed_out:
                body.end()

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    wait([ended], min(timeout, threading.TIMEOUT_MAX))
    with deciding:
        if ended.done():
            return ended.result()
        step_context.timed_out = True
    if not step_context.is_call:
        step_context.ended = True
    body.abandon()
    message = f"{name} did not end within its timeout of {timeout:g} s."
    return {"error": {"type": "TimeoutError", "message": error_text(message), "where": ""}}


def _run(step_context: StepContext, name: str, function: Callable[[], Any]) -> Outcome:
    connections = step_context.branch.context.connections
    with connections.for_workflow_code():
        try:
            with scopes.entering(step_context):
                result = function()
                if inspect.isawaitable(result):
                    assert step_context.body
                    awaiting = _await(step_context, result)
                    result = event_loop.run(awaiting, step_context.body.on_stop)
            if inspect.isgenerator(result) or inspect.isasyncgen(result):
                raise TypeError(f"{name} returned a {type(result).__name__}, which never ran.")
            step_context.rolled_back |= connections.in_transaction()
            if step_context.rolled_back:
                raise TransactionManagementError(
                    f"{name} left a database transaction open, which was rolled back."
                )
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            step_context.error = error
            return {"error": describe_error(error)}
        finally:
            step_context.ended = True
    return results.outcome(step_context.branch, step_context.returns, name, result)


async def _await(step_context: StepContext, awaitable: Awaitable[Any]) -> Any:
    """Django's async queries run on a thread and a connection that are this body's alone."""
    async with ThreadSensitiveContext():
        try:
            result = await awaitable
        finally:
            rolled_back = await sync_to_async(discard_own)()
    step_context.rolled_back = rolled_back
    return result


def describe_error(error: BaseException) -> dict[str, str]:
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    where = f"{PurePath(frame.f_code.co_filename).name}:{line}"
    return {"type": type(error).__name__, "message": error_text(error), "where": error_text(where)}


def step_failure(data: dict[str, Json]) -> StepFailed:
    return StepFailed(data["name"], data["error"]["type"], data["error"]["message"])
