import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from approvals.runs import retry_run
from tests.support.effects import WorkerDied, dies, failing, note, pay
from tests.support.world import SECRET
from workflows import limits
from workflows.errors import RunConflict
from workflows.models import Run
from workflows.sdk import (
    StepFailed,
    Unretainable,
    idempotency_key,
    now,
    parallel,
    step,
    suspend_for,
    workflow,
)
from workflows.validation import values


def test_a_finished_step_is_not_repeated_across_later_gates(world, log):
    run = world.start(lambda: [note("mail"), suspend_for(1), suspend_for(2)])
    world.approve(run)
    assert world.approve(run, by=world.second).status == "completed"
    assert log == ["mail"]


def test_a_value_reads_the_same_at_first_and_on_replay(world):
    readings = []

    @step
    def awkward():
        return {"z": (1, 1.0, -0.0, 1e22), "a": 2**70, "nul": "\0é😀", "m": {"y": 1, "b": 2}}

    def twice():
        value = awkward()
        readings.append(repr((value, now())))
        value["z"].append("changed by the workflow")
        suspend_for("?")
        return awkward()

    run = world.approve(world.start(twice))
    assert readings[0] == readings[1]
    assert json.dumps(run.result) == json.dumps(awkward())


def test_a_failure_reads_the_same_at_first_and_on_replay(world):
    readings = []

    @step
    def broken():
        raise KeyError("sku\0\ud800")

    def twice():
        try:
            broken()
        except StepFailed as error:
            readings.append((str(error), error.error_type, error.__cause__, error.__context__))
        suspend_for("?")

    assert world.approve(world.start(twice)).status == "completed"
    assert readings[0] == readings[1] and readings[0][1] == "KeyError"


def test_what_is_retained_is_never_screened_again(world, monkeypatch):
    run = world.start(lambda: bool([note("harmless today"), suspend_for("harmless today")]))
    stricter = lambda data: "new-rule" if b"harmless" in data else None  # noqa: E731
    monkeypatch.setattr(values, "find_secret", stricter)
    assert world.approve(run).status == "completed"


def test_retries_wait_on_timers_under_one_key(world, clock):
    keys = []

    @step(retries=2)
    def flaky():
        keys.append(idempotency_key())
        if len(keys) < 3:
            raise OSError("busy")

    run = world.start(lambda: [flaky(), flaky()])
    for tries, seconds in ((1, 1), (2, 2)):
        assert (world.advance(run).status, run.lease_token, len(keys)) == ("suspended", "", tries)
        clock.shift(seconds)
        world.sweep()
    assert world.advance(run).status == "completed" and not run.approvals.exists()
    assert keys[0] == keys[1] == keys[2] != keys[3]


def test_a_step_out_of_retries_fails_the_run(world, clock, log):
    @step(retries=1)
    def broken():
        log.append("tried")
        sys.exit("gone")

    run = world.start(lambda: broken())
    clock.shift(2)
    world.sweep()
    assert (world.advance(run).status, len(log)) == ("failed", 2)
    assert run.error == "StepFailed: broken failed: SystemExit: gone"


def test_secrets_in_results_and_errors_are_never_stored(world):
    @step
    def leaks():
        return {"note": SECRET}

    @step
    def complains(token):
        raise ValueError(f"bad token {token}")

    def careless():
        with pytest.raises(Unretainable):
            leaks()
        with pytest.raises(StepFailed, match="withheld"):
            complains(SECRET)
        return SECRET

    run = world.start(careless)
    assert run.status == "failed" and "result holds a secret" in run.error
    assert SECRET not in json.dumps([run.result, [event.data for event in world.events(run)]])


class Line(BaseModel):
    count: int


@dataclass
class Order:
    total: Decimal


@pytest.mark.parametrize(
    "make",
    [
        lambda n: date(2026, 1, n),
        lambda n: Order(Decimal(n)),
        lambda n: {n, "a", "b"},
        lambda n: {1: n, "mixed keys": object()},
        lambda n: Line(count=n),
        lambda n: [Line, Order][n - 1],
        lambda n: bytes([255, n]),
        lambda n: n * 10**5000,
    ],
    ids=["date", "dataclass", "set", "dict", "model", "class", "bytes", "huge"],
)
def test_arguments_need_not_be_json_and_still_count_by_value(world, make):
    use = step(lambda value: None)
    same, changed = (world.start(lambda: [use(make(1)), suspend_for("?")]) for _ in range(2))
    assert world.approve(same).status == "completed"
    world.define(lambda: [use(make(2)), suspend_for("?")])
    assert world.approve(changed).status == "stalled"


def test_outside_a_run_or_inside_a_step_a_step_is_a_plain_function(world, log):
    assert note("plain") == "plain"
    run = world.start(lambda: step(lambda: note("inner"))())
    assert len(world.events(run, "step_completed")) == 1


def test_an_async_workflow_and_a_generator_step_are_refused_when_declared():
    async def later(): ...

    def lazy():
        yield

    with pytest.raises(TypeError, match="not async"):
        workflow("later")(later)
    with pytest.raises(TypeError, match="not a generator"):
        step(lazy)


def test_a_run_fails_at_the_limit_on_events_whatever_it_catches(world, monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 50)

    def endless():
        for _ in range(1000):
            try:
                now()
            except Exception:
                continue

    run = world.start(lambda: parallel(a=lambda: suspend_for("?"), b=endless))
    assert run.status == "failed" and "limit of 50 events" in run.error
    assert 45 <= run.event_count <= 50 and not world.gates(run)


def test_a_retry_goes_on_from_the_failed_step_and_never_pays_again(world, log):
    outage = [OSError("down")]

    @step
    def confirm():
        if outage:
            raise outage.pop()
        return "confirmed"

    def refund():
        suspend_for("?", connectors=["pay"])
        pay(10)
        return parallel(confirm=confirm, sibling=lambda: suspend_for("and?"))

    run = world.approve(world.start(refund))
    assert (run.status, world.gates(run)) == ("failed", {})
    retry_run(run, actor=world.operator, reason="It is back")
    assert world.gate(world.advance(run)).resume_count == 1
    assert world.approve(run, by=world.second).result == {"confirm": "confirmed", "sibling": {}}
    assert log == [("paid", 10, "EUR")]


def test_a_run_that_failed_at_a_call_cannot_be_retried(world, log):
    send = failing(OSError("timeout"))
    run = world.approve(world.start(lambda: [suspend_for("?", connectors=[send]), send()]))
    with pytest.raises(RunConflict, match="connector call"):
        retry_run(run, actor=world.operator)
    assert (world.advance(run).status, len(log)) == ("failed", 1)


def test_a_retry_reopens_a_gate_that_an_earlier_pass_withdrew(world, clock):
    outage, deaths = [OSError("down")], [WorkerDied()]

    @step
    def confirm():
        if outage:
            raise outage.pop()

    def flow():
        try:
            parallel(a=lambda: suspend_for({}), b=confirm)
        finally:
            if deaths:
                raise deaths.pop()  # Between the join's commit and the run's end.

    dies(world.start, flow)
    clock.shift(31)
    world.sweep()
    run = retry_run(Run.objects.get(), actor=world.operator)
    assert world.approve(world.advance(run), "a").status == "completed"


def test_a_run_that_went_on_after_its_step_failed_cannot_be_retried(world):
    def flow():
        try:
            step(lambda: 1 / 0)()
        finally:
            note("cleaned up")

    with pytest.raises(RunConflict, match="went on"):
        retry_run(world.start(flow), actor=world.operator)


def test_threads_may_call_steps_only_from_inside_a_step(world, log):
    def on_a_thread():
        with ThreadPoolExecutor(1) as pool:
            return list(pool.map(note, ["mail"]))

    assert "another thread" in world.start(on_a_thread).error and log == []
    assert world.start(lambda: step(on_a_thread)()).result == ["mail"]
