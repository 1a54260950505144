"""Callbacks and child runs, with each party on its own connection."""

from functools import partial

import pytest

from approvals.gates.decisions import decide
from tests.support.locks import held
from tests.support.racing import race
from tests.support.runs.audited import findings
from workflows import actions, callbacks
from workflows.runtime.executor import execute
from workflows.sdk import child_run, parallel, suspend_for, wait_for_callback
from workflows.store import children, lock_limits

ROUNDS = 6

pytestmark = pytest.mark.usefixtures("transactional_db")


def child():
    return suspend_for("child")


def family():
    return parallel({name: lambda: child_run(child) for name in "abc"})


def about_to_end(world):
    world.define(child)
    run = world.start(family)
    started = [world.advance(one) for one in run.children.all()]
    for one in started:
        decide(world.gate(one), actor=world.reviewer, approve=True)
    return run, [partial(execute, one.pk) for one in started]


def test_children_that_end_together_are_each_collected_once(world):
    for _ in range(ROUNDS):
        run, endings = about_to_end(world)
        race(*endings, world.sweep)
        world.sweep()
        assert world.advance(run).result == {"a": {}, "b": {}, "c": {}}
        assert run.audit.filter(kind="child_ended").count() == 3
    assert findings() == []


def test_a_child_leaves_a_locked_parent_to_the_sweep(world, monkeypatch):
    monkeypatch.setattr(lock_limits, "EXECUTOR_WAIT_SECONDS", 0.02)
    run, endings = about_to_end(world)
    with monkeypatch.context() as untold:
        untold.setattr(children, "tell_parent", lambda child: None)
        ended = [ending() for ending in endings]
    with held(run):
        children.tell_parent(ended[0])
    world.sweep()
    assert world.advance(run).status == "completed"


def test_a_cancel_and_children_that_are_ending_do_not_deadlock(world):
    for _ in range(ROUNDS):
        run, endings = about_to_end(world)
        race(partial(actions.cancel, run.pk, actor="operator"), *endings)
        assert world.advance(run).status == "cancelled"
        assert all(one.is_final for one in run.children.all())
        assert run.audit.filter(kind="child_ended").count() == 3
    assert findings() == []


def test_a_callback_and_its_repeat_that_race_the_waits_opening_give_one_value(world):
    def flow():
        suspend_for("first")
        return wait_for_callback("bank")

    for _ in range(ROUNDS):
        run = world.start(flow)
        decide(world.gate(run), actor=world.reviewer, approve=True)
        send = partial(callbacks.send, run.pk, "bank", "sent", actor="bot", key="k")
        _, *sent = race(partial(execute, run.pk), send, send)
        assert sorted(is_new for _, is_new in sent) == [False, True]
        assert (world.advance(run).result, run.callbacks.get().state) == ("sent", "taken")
