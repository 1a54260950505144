"""A connector's options: retries, a timeout, and being async. And what a lost reply does."""

import asyncio

import pytest

from approvals.audit.verify import Verifier
from approvals.models import Grant
from approvals.runs import retry_run, settle_run
from approvals.sdk import connector
from tests.support.effects import failing
from workflows.errors import RunConflict
from workflows.sdk import StepFailed, idempotency_key, parallel, suspend_for


def approved(world, send):
    def flow():
        suspend_for({}, connectors=[send])
        return send()

    return world.approve(world.start(flow))


def flaky(log, failures, **options):
    @connector("send", idempotent=True, **options)
    def send():
        log.append(idempotency_key())
        if log.count(log[-1]) <= failures:
            raise TimeoutError("no reply")
        return "sent"

    return send


def after(world, clock, run, seconds):
    clock.shift(seconds)
    world.sweep()
    run.refresh_from_db()
    return run


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"retries": 1}, "send has retries but is not idempotent"),
        ({"retries": -1, "idempotent": True}, "retries must be a whole number"),
        ({"retries": True, "idempotent": True}, "retries must be a whole number"),
        ({"idempotent": "no"}, "idempotent must be True or False"),
        ({"timeout": 0}, "timeout must be longer than 0"),
        ({"timeout": "5"}, "timeout must be a timedelta or a number"),
    ],
)
def test_options_that_make_no_sense_are_refused_at_once(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        connector("send", **options)


def test_retries_back_off_on_timers_under_one_key_and_one_grant(world, clock, log):
    run = approved(world, flaky(log, failures=2, retries=2))
    assert (run.status, len(log)) == ("suspended", 1)
    assert (after(world, clock, run, 1).status, len(log)) == ("suspended", 2)
    assert (after(world, clock, run, 1).status, len(log)) == ("suspended", 2)
    assert (after(world, clock, run, 1).result, len(log), len(set(log))) == ("sent", 3, 1)
    uses = run.audit.filter(kind__startswith="grant_").order_by("seq")
    assert [entry.kind for entry in uses] == ["grant_spent", "grant_retried", "grant_retried"]
    assert list(Verifier().check_all()) == []


def test_a_retry_keeps_its_grant_from_a_sibling_that_makes_the_same_call(world, clock, log):
    send = flaky(log, failures=1, retries=1)

    def flow():
        suspend_for({}, connectors=[send, send])
        return parallel(a=send, b=send, c=lambda: suspend_for({}) and None)

    run = world.approve(world.start(flow))
    assert len(set(log)) == 2
    run = world.approve(after(world, clock, run, 1), by=world.second)
    assert (run.status, log[:2]) == ("completed", log[2:])


def test_an_operators_retry_repeats_a_failed_idempotent_call_under_its_key(world, clock, log):
    run = after(world, clock, approved(world, flaky(log, failures=3, retries=1)), 1)
    assert (run.status, run.cause, len(log)) == ("failed", "retryable", 2)
    retry_run(run, actor=world.operator)
    assert after(world, clock, world.advance(run), 1).result == "sent"
    assert (len(log), len(set(log)), Grant.objects.get().retryable) == (4, 1, False)
    assert list(Verifier().check_all()) == []


def test_a_connector_that_is_no_longer_idempotent_is_not_retried(world, clock, log):
    send = flaky(log, failures=1, retries=1)
    run = approved(world, send)
    send.idempotent = False
    assert "no longer idempotent" in after(world, clock, run, 1).error
    assert len(log) == 1


def test_a_timeout_fails_an_idempotent_call_and_its_late_result_is_only_kept(
    world, clock, slow_bank
):
    bank = slow_bank(idempotent=True, retries=1)
    run = world.approve(world.start(bank.transfer))
    assert world.events(run, "call_failed")[0].data["error"]["type"] == "TimeoutError"
    bank.answer()
    assert (after(world, clock, run, 1).result, len(set(bank.keys))) == ("wired again", 1)
    assert [event.data["result"] for event in world.events(run, "call_ended_late")] == ["wired"]


def test_a_lost_reply_is_an_unknown_outcome_that_can_be_settled_at_once(world, log):
    run = approved(world, failing(ConnectionResetError("reset by peer")))
    assert (run.status, run.cause) == ("stalled", "outcome_unknown")
    assert "the reply to send was lost (ConnectionResetError: reset by peer)" in run.error
    assert [event.type for event in world.events(run)[-2:]] == ["call_unknown", "run_stalled"]
    settle_run(run, actor=world.operator, done=False, comment="Not at the bank")
    assert (world.advance(run).status, len(log)) == ("failed", 1)
    with pytest.raises(RunConflict, match="cannot be repeated"):
        retry_run(run, actor=world.operator)


def test_a_refused_connection_fails_whatever_the_workflow_was_handling(world):
    send = failing(ConnectionRefusedError())

    def flow():
        suspend_for({}, connectors=[send])
        try:
            raise TimeoutError
        except TimeoutError:
            with pytest.raises(StepFailed):
                send()

    assert world.approve(world.start(flow)).status == "completed"


def test_an_async_connector_gives_the_workflow_its_result(world):
    @connector("send")
    async def send():
        await asyncio.sleep(0)
        return len(idempotency_key())

    assert approved(world, send).result == 32
