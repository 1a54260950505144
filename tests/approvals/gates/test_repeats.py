"""Finding the other gates that have the same call, and what became of it there."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.audit.retention import purge_run
from approvals.gates.decisions import decide
from approvals.gates.repeats import repeats_of
from approvals.grants import contradictions
from approvals.grants.settling import settle
from approvals.models import FurtherCall
from approvals.sdk import answered, connector
from tests.support.effects import WorkerDied, dies, failing, pay
from tests.support.runs.outside_engine import Engine, suspended
from tests.support.web.pages import AMOUNT, ask, credit, refund
from workflows.sdk import suspend_for
from workflows.store.locking import locked


def outcomes(gate, answer=None):
    gate.refresh_from_db()
    return [(repeat.gate.run, repeat.outcome) for repeat in repeats_of(gate, answer)]


def calling(world, send):
    """A run at its gate, and the gate of another that would make the same call."""

    def sending():
        suspend_for({}, connectors=[send.call()])
        return send()

    return world.start(sending), world.gate(world.start(sending))


def test_two_open_gates_name_each_other_and_then_how_the_call_went(world):
    first, second = world.start(refund), world.start(refund)
    gate, earlier = world.gate(second), world.gate(first)
    assert (outcomes(gate), outcomes(earlier)) == ([(first, "open")], [(second, "open")])
    decide(earlier, actor=world.reviewer, approve=True)
    assert outcomes(gate) == [(first, "not_made")]
    world.advance(first)
    assert outcomes(gate) == [(first, "done")]
    world.approve(second)
    assert outcomes(earlier) == [(second, "done")]


def test_other_arguments_connectors_and_workflows_and_closed_gates_are_no_repeat(world, clock):
    gate = ask(world, connectors=[pay.call(10)])
    world.approve(ask(world, connectors=[pay.call(11), pay.call(10, "USD")]).run)
    world.approve(ask(world, connectors=[pay.call(10)], name="elsewhere").run)
    ask(world, connectors=[{"connector": "other", "arguments": {"amount": 10, "currency": "EUR"}}])
    world.reject(ask(world, connectors=[pay.call(10)]).run)
    ask(world, connectors=[pay.call(10)], timeout=60)
    ask(world, connectors=[pay.call(1), pay.call(10)], timeout=60)
    clock.shift(120)
    assert outcomes(gate) == []


def test_any_call_of_an_open_gate_is_found_until_it_closes(world):
    several = ask(world, connectors=["mail", pay.call(1), pay.call(2), pay.call(2)])
    gate = ask(world, connectors=[pay.call(3), pay.call(2.0)])
    (repeat,) = repeats_of(gate)
    assert (repeat.gate, repeat.entry, repeat.connector) == (several, 1, "pay")
    world.reject(several.run)
    assert outcomes(gate) == [] and not FurtherCall.objects.filter(approval=several)


def test_arguments_from_the_answer_are_compared_once_there_is_one(world):
    paid = world.approve(world.start(credit), answer={"amount": 40})
    gate = world.gate(world.start(credit))
    assert outcomes(gate) == outcomes(gate, {"amount": 41}) == []
    assert outcomes(gate, {"amount": 40}) == [(paid, "done")]


def test_a_whole_answer_is_compared_although_the_call_adds_defaults(world):
    def whole():
        return pay(**suspend_for({}, AMOUNT, connectors=[pay.call(answered())]))

    paid = world.approve(world.start(whole), answer={"amount": 40})
    assert outcomes(world.gate(world.start(whole)), {"amount": 40}) == [(paid, "done")]


def test_an_amount_is_the_same_with_or_without_its_last_zeros(world):
    paid = world.approve(ask(world, connectors=[pay.call([Decimal("1250.00")])]).run)
    assert outcomes(ask(world, connectors=[pay.call([Decimal("125.0")])])) == []
    assert outcomes(ask(world, connectors=[pay.call([Decimal(1250)])])) == [(paid, "retired")]


def test_a_bare_name_counts_by_the_call_that_was_made(world):
    def paying(exact: bool):
        suspend_for({}, connectors=[pay.call(Decimal("7.0")) if exact else pay])
        return pay(Decimal("7.00"))

    bare, exact = world.start(paying, exact=False), world.gate(world.start(paying, exact=True))
    assert outcomes(exact) == []
    world.approve(bare)
    assert outcomes(exact) == [(bare, "done")]
    assert outcomes(world.gate(world.start(paying, exact=False))) == []


def test_a_grant_that_was_never_spent_is_retired_by_the_next_gate_or_the_end(world):
    def twice():
        suspend_for("Manager", connectors=[pay.call(7)])
        suspend_for("Finance", connectors=[pay.call(7)])

    run = world.approve(world.start(twice))
    (repeat,) = repeats_of(world.gate(run))
    assert repeat.outcome == "retired" and not repeat.may_take_effect
    world.approve(run, by=world.second)
    assert outcomes(world.gate(world.start(twice))) == [(run, "retired")] * 2


def test_a_call_is_under_way_while_its_body_runs(world):
    seen = []

    @connector("send")
    def send():
        seen.extend(outcomes(gate))

    run, gate = calling(world, send)
    world.approve(run)
    assert seen == [(run, "under_way")]


@pytest.mark.parametrize(("done", "outcome"), [(True, "done"), (False, "failed")])
def test_a_call_whose_worker_died_is_unknown_until_it_is_settled(world, clock, done, outcome):
    run, gate = calling(world, failing(WorkerDied()))
    dies(world.approve, run)
    clock.shift(3_600)
    assert outcomes(gate) == [(run, "unknown")]
    world.sweep()
    assert outcomes(gate) == [(run, "unknown")]
    settle(run.pk, actor="operator", done=done, result="sent", comment="Asked the bank.")
    assert outcomes(gate) == [(run, outcome)]


def test_a_workers_word_counts_over_an_operators(world, clock):
    run, gate = calling(world, failing(WorkerDied()))
    dies(world.approve, run)
    clock.shift(3_600)
    world.sweep()
    settle(run.pk, actor="operator", done=False, comment="Found nothing.")
    with locked(run.pk) as change:
        contradictions.record(change, run.approvals.get().grants.get().idempotency_key, "done")
    assert outcomes(gate) == [(run, "done")]


def test_a_call_that_is_retried_ends_as_its_last_attempt_does(world, clock):
    errors = [ValueError("busy")]

    @connector("send", idempotent=True, retries=1)
    def send():
        if errors:
            raise errors.pop()

    run, gate = calling(world, send)
    world.approve(run)
    assert outcomes(gate) == [(run, "under_way")]
    clock.shift(3_600)
    world.sweep()
    assert outcomes(gate) == [(run, "done")]


def test_an_outside_engine_says_only_that_it_redeemed_the_grant(world):
    engine, call = Engine(world), {"connector": "pay", "arguments": {"n": 1}}
    summary = suspended({"gate": {"connectors": [call]}})
    (first,), (gate,) = engine.report(summary, "one"), engine.report(summary, "two")
    engine.redeem(decide(first, actor=world.reviewer, approve=True), arguments={"n": 1})
    assert outcomes(gate) == [(first.run, "redeemed")]


def test_a_purged_run_still_tells_how_its_call_ended(world):
    send = failing(ValueError("no"))
    failed, gate = calling(world, send)
    done, spare = calling(world, send)
    world.reject(spare.run)
    for run in (failed, done):
        world.approve(run)
        tomorrow = timezone.now() + timedelta(days=1)
        assert purge_run(run.pk, before=tomorrow, actor="test", forget=lambda run: None)
    assert outcomes(gate) == [(done, "done"), (failed, "failed")]


def test_a_call_that_every_run_makes_takes_no_more_queries_or_rows(world):
    def measure():
        for _ in range(13):
            world.approve(world.start(refund))
        with CaptureQueriesContext(connection) as captured:
            return len(repeats_of(gate)), len(captured)

    gate = world.gate(world.start(refund))
    assert measure() == measure() == (12, 6)
