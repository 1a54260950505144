"""The checker itself can fail."""

import os
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from queue import SimpleQueue
from threading import current_thread
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.db.models import F

from approvals.models import Approval, Grant, Vote
from approvals.runs import settle_run
from approvals.sdk import connector
from tests.support.effects import pay
from tests.support.runs.checker import Accepted, Effect, violations
from tests.support.runs.work_checker import Body, Fault, WorkChecker
from workflows.models import Event, Run, Suspension
from workflows.runtime import presence
from workflows.sdk import StepFailed, suspend_for


@pytest.fixture
def history(world):
    run = world.start(lambda: [suspend_for(1, connectors=[pay.call(5)]), pay(5), suspend_for(2)])
    accepted = [Accepted(str(world.gate(run).pk), "reviewer", True)]
    world.approve(run)
    key = Grant.objects.get().idempotency_key
    return [Effect(run.run_id, key, "pay", {"amount": 5, "currency": "EUR"})], accepted


DAMAGE = {
    "gate is lost": lambda w, effects: Approval.objects.filter(status="pending").update(
        status="withdrawn"
    ),
    "filed twice": lambda w, effects: Approval.objects.update(resume_count=0, suspended_at=1),
    "requester decided": lambda w, effects: Vote.objects.update(voter=w.requester),
    "times under one grant": lambda w, effects: effects.append(effects[0]),
    "no spent grant": lambda w, effects: effects.append(effects[0]._replace(key="other")),
    "nobody was shown": lambda w, effects: effects[0].arguments.update(amount=6),
    "never ran": lambda w, effects: effects.clear(),
    "left no vote": lambda w, effects: Vote.objects.all().delete(),
    "not delivered": lambda w, effects: Event.objects.filter(type="suspension_ended").delete(),
    "nothing left to wait for": lambda w, effects: Suspension.objects.update(state="answered"),
    "two outcomes": lambda w, effects: Event.objects.filter(type="run_started").update(
        type="call_failed", position=Event.objects.get(type="call_completed").position
    ),
    "no sweep will find it": lambda w, effects: Run.objects.update(status="running"),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_damage_is_reported(world, history, said):
    assert violations(*history) == []
    DAMAGE[said](world, history[0])
    assert any(said in violation for violation in violations(*history))


WORKER, RUNNER, LEASE = 1, 2, 5


@pytest.fixture
def paid_twice(world, monkeypatch):
    """A call is settled as failed while its worker is cut off, is made again, and then lands."""
    began, answer = SimpleQueue(), SimpleQueue()

    def wire_slowly():
        began.put(current_thread())
        answer.get()

    slow = connector("wire", timeout=0.001)(wire_slowly)
    again = connector("wire")(lambda: None)

    def flow():
        suspend_for(1, connectors=["wire"])
        with suppress(StepFailed):
            return slow()
        suspend_for(2, connectors=["wire"])
        again()

    run = world.approve(world.start(flow))
    thread = began.get()
    monkeypatch.setitem(presence._own_keys, os.getpid(), presence.new_key())
    settle_run(run, actor=world.operator, done=False, comment="Nothing at the bank")
    assert world.approve(world.advance(run), by=world.second).status == "completed"
    answer.put(None)
    thread.join()

    at = Event.objects.get(type="call_failed").at.timestamp()
    first, repeat = (event.data["idempotencyKey"] for event in world.events(run, "call_started"))

    def body(kind, key, began, ended):
        facts = (kind, "wire", key, {"run": "run"}, WORKER, RUNNER)
        return Body(*facts, at + began, at + ended, at + ended, "done")

    return SimpleNamespace(
        at=at,
        bodies=[body("call", first, -9, 9), body("call", repeat, 1, 2), body("step", "s", 50, 60)],
        faults=[Fault("frozen", WORKER, at - 8, at + 8), Fault("crashed", None, at - 7, at - 6)],
        connections={"worker": 20},
    )


def checked(seen):
    return WorkChecker(seen.bodies, seen.faults, seen.connections, LEASE)


def late_report():
    return Event.objects.filter(type="call_contradicted")


def report_before_the_repeat(seen):
    Event.objects.filter(seq__gt=Event.objects.get(type="call_failed").seq).exclude(
        type="call_contradicted"
    ).update(seq=F("seq") + 100)


def lose_the_reply_unflagged(seen):
    seen.bodies[0].outcome = "lost"
    late_report().update(type="call_unknown")
    Grant.objects.update(contradicted_at=None)


def step_again(seen, after, *fault):
    seen.bodies.append(replace(seen.bodies[2], began=seen.at + after, worker=3, pid=4))
    if fault:
        seen.faults.append(Fault(*fault, seen.at + 51, seen.at + 54))


WORK_DAMAGE = [
    ("made twice: wire in run had been made", lambda seen: seen.faults.pop()),
    ("made twice: wire in run had been made", lambda seen: seen.faults.pop(0)),
    ("its repeat was not held", report_before_the_repeat),
    ("settled while it was running", lambda seen: seen.faults.clear()),
    (
        "did not know how it ended",
        lambda seen: Event.objects.filter(type="call_failed").update(data={"error": {}}),
    ),
    ("an outcome is lost", lambda seen: late_report().delete()),
    ("an outcome is lost", lambda seen: late_report().update(type="call_unknown")),
    ("dispute is not flagged", lambda seen: Grant.objects.update(contradicted_at=None)),
    ("dispute is not flagged", lose_the_reply_unflagged),
    ("twice at once", lambda seen: step_again(seen, 55)),
    ("twice at once", lambda seen: step_again(seen, 55, "blocked", RUNNER)),
    ("twice at once", lambda seen: step_again(seen, 55, "refusing", None)),
    ("twice at once", lambda seen: step_again(seen, 55, "killed", 99)),
    ("again after its end", lambda seen: step_again(seen, 65)),
    ("too many connections", lambda seen: seen.connections.update(worker=21)),
    ("is stalled", lambda seen: Run.objects.update(status="stalled")),
    ("a call with no outcome", lambda seen: Event.objects.filter(type="call_completed").delete()),
]


def test_damage_to_slow_work_is_reported(paid_twice):
    assert checked(paid_twice).violations == []
    for said, damage in WORK_DAMAGE:
        with transaction.atomic():
            damage(seen := deepcopy(paid_twice))
            assert any(said in violation for violation in checked(seen).violations), said
            transaction.set_rollback(True)


def test_what_a_fault_explains_is_counted(paid_twice):
    assert checked(paid_twice).counts["paid twice by a worker that was cut off: disputed"] == 1
    late_report().delete()
    paid_twice.faults.append(Fault("killed", RUNNER, paid_twice.at + 10, paid_twice.at + 10))
    step_again(paid_twice, 55, "frozen", WORKER)
    checker = checked(paid_twice)
    assert checker.violations == []
    assert checker.counts == {
        "paid twice by a worker that was cut off: its process was killed": 1,
        "settled as failed while its worker was cut off": 1,
        "outcomes that died with their process": 1,
        "steps repeated after a freeze or a database crash": 1,
    }
