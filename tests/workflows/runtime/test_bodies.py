"""Steps with a timeout, and async ones."""

import asyncio
import contextvars
import math
import threading
from concurrent.futures import Future
from datetime import timedelta

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.db import connection

from tests.support.effects import WorkerDied, dies, note, pay
from workflows.sdk import NotInWorkflow, StepFailed, idempotency_key, step, suspend_for, workspace


@pytest.fixture
def never():
    """Set only once the test is over."""
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.parametrize("timeout", [0, -1, True, "5", math.nan, math.inf, timedelta(0)])
def test_a_timeout_that_makes_no_sense_is_refused_when_declared(timeout):
    with pytest.raises(ValueError, match="timeout"):
        step(timeout=timeout)


def test_a_timeout_fails_the_step_and_replay_raises_the_same(world, never):
    @step(timeout=timedelta(milliseconds=20))
    def hangs():
        workspace.write("half.txt", "done")
        never.wait()

    def flow():
        with pytest.raises(StepFailed) as failure:
            hangs()
        suspend_for([failure.value.error_type, failure.value.message])
        return "went on"

    run = world.start(flow)
    message = "hangs did not end within its timeout of 0.02 s."
    assert world.gate(run).request == ["TimeoutError", message]
    assert (world.approve(run).result, run.files.count()) == ("went on", 0)


def test_each_attempt_has_its_own_timeout_and_one_key(world, clock, log, never):
    @step(timeout=0.5, retries=1)
    def slow_at_first():
        log.append(idempotency_key())
        return len(log) > 1 or never.wait()

    run = world.start(lambda: slow_at_first())
    clock.shift(2)
    world.sweep()
    assert (world.advance(run).result, len(log), len(set(log))) == (True, 2, 1)


def test_a_step_that_outlives_its_timeout_can_do_nothing_more_in_the_run(world, log):
    may_go, refusal = threading.Event(), Future()

    @step(timeout=0.02)
    def late():
        may_go.wait()
        try:
            refusal.set_result(note("late"))
        except NotInWorkflow as error:
            refusal.set_result(error)

    run = world.start(lambda: late())
    may_go.set()
    assert "has ended" in str(refusal.result(60))
    assert (world.advance(run).status, log, world.events(run, "step_completed")) == (
        "failed",
        [],
        [],
    )


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("timeout", [None, 60])
def test_every_kind_of_step_has_files_a_key_and_the_workflow_s_context(world, timeout, is_async):
    tenant = contextvars.ContextVar("tenant")

    def plain():
        workspace.write("second.txt", workspace.read("first.txt") + tenant.get())
        return [note("inner"), bool(idempotency_key())]

    async def awaiting():
        await asyncio.sleep(0)
        return plain()

    def flow():
        tenant.set(" for A")
        step(lambda: workspace.write("first.txt", "plan"))()
        result = step(awaiting if is_async else plain, timeout=timeout)()
        return [*result, step(lambda: workspace.read("second.txt"))()]

    run = world.start(flow)
    assert (run.result, len(world.events(run, "step_completed"))) == (
        ["inner", True, "plan for A"],
        3,
    )


def test_a_crash_in_a_step_with_a_timeout_is_not_a_failure(world):
    @step(timeout=60)
    def crashes():
        raise WorkerDied

    dies(world.start, lambda: crashes())


@pytest.mark.parametrize("error", [ValueError("no"), SystemExit(3), asyncio.CancelledError()])
def test_whatever_an_async_step_raises_fails_it_and_not_the_next(world, error):
    @step
    async def raises():
        raise error

    @step
    async def works():
        return "worked"

    assert type(error).__name__ in world.start(lambda: raises()).error
    assert world.start(lambda: works()).result == "worked"


def test_an_async_step_is_cancelled_at_its_timeout(world):
    cancelled = threading.Event()

    @step(timeout=0.02)
    async def hangs():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    assert "TimeoutError" in world.start(lambda: hangs()).error
    assert cancelled.wait(60)


def test_async_steps_share_one_loop_and_may_await_each_other(world):
    @step
    async def inner():
        return id(asyncio.get_running_loop())

    @step
    async def outer():
        return await inner()

    wrapped = step(lambda: inner())  # As a plain decorator leaves an async function.
    run = world.start(lambda: [inner(), outer(), wrapped()])
    assert (len(set(run.result)), len(world.events(run, "step_completed"))) == (1, 3)


def test_an_async_step_has_no_grant(world, log):
    @step
    async def sneaks():
        pay(10)

    run = world.approve(world.start(lambda: [suspend_for("?", connectors=[pay]), sneaks()]))
    assert (run.cause, log) == ("grant_denied", [])


def test_an_async_step_s_queries_have_a_connection_of_their_own(transactional_db, world):
    @step
    async def creates(name, leaves_it_open):
        if leaves_it_open:
            await sync_to_async(lambda: connection.cursor().execute("BEGIN"))()
        return (await Group.objects.acreate(name=name)).name

    assert "transaction open" in world.start(lambda: creates("lost", True)).error
    assert world.start(lambda: creates("kept", False)).result == "kept"
    assert [*Group.objects.filter(name__in=["lost", "kept"]).values_list("name")] == [("kept",)]
