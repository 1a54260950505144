"""The limits on a journal's bytes, on fan-out and on nesting."""

import pytest

from approvals.sdk import connector
from tests.support.effects import note
from workflows import limits
from workflows.sdk import Unretainable, now, parallel, step, suspend_for

TEXT = "é " * 4_000  # 12,000 bytes.


@step
def large():
    return TEXT


@pytest.fixture
def small_journal(monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 30_000)


def test_a_run_fails_once_its_journal_is_past_the_limit(world, small_journal):
    run = world.start(lambda: [large() for _ in range(10)] and None)
    assert run.status == "failed" and "limit of 30,000 bytes" in run.error
    assert len(world.events(run, "step_completed")) == 3


@pytest.mark.parametrize("width", [3, 40])
def test_answers_and_earlier_passes_count(world, small_journal, monkeypatch, width):
    run = world.start(lambda: parallel({str(n): lambda: suspend_for(1, {}) for n in range(width)}))
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 30_000 + 400 * width)
    statuses = [world.approve(run, key, answer=TEXT).status for key in "012"]
    assert statuses == ["suspended", "suspended", "failed"] and "bytes" in run.error
    assert not world.gates(run)


def test_a_calls_outcome_is_recorded_even_past_the_limit(world, small_journal):
    @connector("fetch")
    def fetch():
        return TEXT * 5

    run = world.start(lambda: [suspend_for("?", connectors=["fetch"]), fetch(), now()])
    assert "bytes" in world.approve(run).error and run.cause == ""
    assert world.events(run, "call_completed")[0].data["result"] == TEXT * 5


def test_too_many_branches_are_refused_before_any_begins(world, log):
    run = world.start(lambda: parallel(dict.fromkeys(map(str, range(100_000)), lambda: note(1))))
    assert "100,000 branches, and the limit is 50,000" in run.error
    assert not log and run.event_count == 2


def test_the_limit_on_branches_is_exact(world, monkeypatch):
    monkeypatch.setattr(limits, "BRANCHES", 2)
    assert world.start(lambda: parallel(a=int, b=int)).status == "completed"
    assert "the limit is 2" in world.start(lambda: parallel(a=int, b=int, c=int)).error


@pytest.mark.parametrize("concurrency", [1, 2])
def test_nesting_is_accepted_up_to_its_limit(world, concurrency):
    def nest(levels):
        if not levels:
            return note(1)
        return parallel(a=lambda: nest(levels - 1), concurrency=concurrency)["a"]

    assert world.start(lambda: nest(limits.PARALLEL_DEPTH)).result == 1
    assert "limit of 100 levels" in world.start(lambda: nest(10**6)).error


def test_a_parallel_that_began_under_a_higher_limit_goes_on(world, monkeypatch):
    run = world.start(lambda: parallel(a=lambda: suspend_for("?"), b=lambda: 2))
    monkeypatch.setattr(limits, "BRANCHES", 1)
    assert world.approve(run).result == {"a": {}, "b": 2}


def test_a_refusal_that_the_workflow_caught_replays(world):
    def flow():
        try:
            parallel({"": lambda: 1})
        except Unretainable:
            return [parallel(a=lambda: 1), suspend_for("?")]

    assert world.approve(world.start(flow)).result == [{"a": 1}, {}]
