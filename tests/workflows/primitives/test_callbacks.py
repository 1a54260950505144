from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

from approvals.errors import SelfDecision
from approvals.sdk import connector
from tests.support.world import SECRET
from workflows import actions, callbacks, limits
from workflows.errors import (
    AlreadyFinal,
    InvalidAnswer,
    InvalidInput,
    RunConflict,
    SecretDetected,
)
from workflows.sdk import parallel, suspend_for, wait_for_callback

NUMBER = {"type": "integer"}


class Receipt(BaseModel):
    amount: Decimal

    @field_validator("amount")
    @classmethod
    def is_not_thirteen(cls, amount):
        if amount == 13:
            raise ValueError("unlucky")
        return amount


def send(run, data, name="bank", key="", by="bot"):
    return callbacks.send(run.pk, name, data, actor=by, key=key)[1]


def states(run):
    return list(run.callbacks.order_by("pk").values_list("state", flat=True))


def after_a_gate():
    suspend_for("first")
    return [wait_for_callback("bank", NUMBER), wait_for_callback("bank", NUMBER)]


def test_a_callback_ends_its_wait_and_no_other(world):
    run = world.start(lambda: wait_for_callback("bank"))
    assert (run.status, run.approvals.count()) == ("suspended", 0)
    send(run, "no", name="other")
    assert world.advance(run).status == "suspended"
    send(run, None)
    run = world.advance(run)
    assert (run.status, run.result, states(run)) == ("completed", None, ["early", "taken"])


def test_early_ones_are_kept_and_taken_once_in_order(world):
    run = world.start(after_a_gate)
    for number in (1, 2, 3):
        send(run, number)
    run = world.approve(run)
    assert (run.result, states(run)) == ([1, 2], ["taken", "taken", "early"])


def test_a_repeat_is_dropped_even_after_the_run_has_ended(world):
    run = world.start(after_a_gate)
    assert [send(run, 1, key="a"), send(run, 9, key="a")] == [True, False]
    run = world.approve(run)
    assert [send(run, 9, key="a"), send(run, 2, key="b")] == [False, True]
    assert world.advance(run).result == [1, 2]
    assert send(run, 2, key="b") is False
    with pytest.raises(AlreadyFinal):
        send(run, 3, key="c")


def test_an_early_one_that_does_not_fit_is_set_aside_and_frees_its_key(world):
    run = world.start(after_a_gate)
    send(run, "one", key="a")
    send(run, 2)
    run = world.approve(run)
    assert states(run) == ["set_aside", "taken"]
    assert "integer" in run.callbacks.earliest("pk").problem
    assert send(run, 1, key="a")
    assert world.advance(run).result == [2, 1]


def test_one_that_an_open_wait_refuses_is_not_kept(world):
    run = world.start(lambda: wait_for_callback("bank", NUMBER))
    with pytest.raises(InvalidAnswer, match=r"^The callback's data does not fit the schema"):
        send(run, "one", key="a")
    with pytest.raises(SecretDetected):
        send(run, SECRET)
    run.refresh_from_db()
    assert (states(run), run.barred, run.status) == ([], {}, "suspended")


def test_a_class_gives_an_instance_and_its_validators_count(world):
    def flow():
        suspend_for("first")
        return repr(wait_for_callback("bank", Receipt).amount)

    run = world.start(flow)
    send(run, {"amount": "13"})
    run = world.approve(run)
    assert states(run) == ["set_aside"]
    with pytest.raises(InvalidAnswer, match=r"^The callback's data does not fit Receipt.*unlucky"):
        send(run, {"amount": "13"})
    send(run, {"amount": "0.10"})
    assert world.advance(run).result == "Decimal('0.10')"


def test_branches_that_wait_for_one_name_each_get_their_own(world):
    def wait():
        return wait_for_callback("bank")

    run = world.start(lambda: parallel(a=wait, b=wait))
    send(run, 1)
    send(run, 2)
    assert world.advance(run).result == {"a": 1, "b": 2}


def test_a_deadline_that_has_passed_wins_before_any_sweep(world, clock):
    run = world.start(lambda: wait_for_callback("bank", timeout=60))
    clock.shift(timedelta(seconds=61))
    send(run, 1)
    run = world.advance(run)
    assert (run.status, states(run)) == ("expired", ["early"])
    assert run.error == "The callback bank did not come on main in time."


def test_it_leaves_the_requester_and_the_grants_as_they_were(world):
    @connector("payments")
    def pay():
        return "paid"

    def flow():
        suspend_for("pay?", connectors=[pay])
        wait_for_callback("bank")
        suspend_for(pay())

    run = world.approve(world.start(flow))
    send(run, 1)
    gate = world.gate(world.advance(run))
    assert (gate.request, gate.requested_by) == ("paid", "reviewer")


def test_a_person_who_sends_one_is_barred_from_later_gates(world):
    def flow():
        wait_for_callback("bank")
        suspend_for("first")
        suspend_for("second")

    run = world.start(flow)
    send(run, 1, by="second")
    run = world.approve(world.advance(run))
    with pytest.raises(SelfDecision, match="sent this run a callback"):
        world.approve(run, by=world.second)
    assert world.approve(run, by=world.third).status == "completed"


def test_the_limit_on_early_ones_is_exact_and_spares_one_that_is_awaited(world, monkeypatch):
    monkeypatch.setattr(limits, "EARLY_CALLBACKS", 2)
    run = world.start(lambda: wait_for_callback("bank"))
    send(run, 1, name="other")
    send(run, 2, name="other")
    with pytest.raises(RunConflict, match="limit of 2 callbacks"):
        send(run, 3, name="other")
    assert send(run, 4)


@pytest.mark.parametrize("name", ["", "a/b", "-", "..", " bank", 7])
def test_a_name_that_no_address_could_hold_is_refused(world, name):
    run = world.start(lambda: wait_for_callback(name))
    assert (run.status, "A callback's name" in run.error) == ("failed", True)
    with pytest.raises(InvalidInput):
        send(run, 1, name=name)


def test_waiting_for_another_name_is_a_divergence(world):
    run = world.start(world.define(lambda: wait_for_callback("bank"), "flow"))
    world.define(lambda: wait_for_callback("post"), "flow")
    actions.resume(run.pk, actor="operator")
    assert "a callback with another name" in world.advance(run).error
