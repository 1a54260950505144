"""Bodies that outlast their timeouts, and may take effect without anyone seeing it."""

import asyncio
import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.audit.retention import purge_run
from approvals.audit.verify import Verifier
from approvals.runs import cancel_run, retry_run, settle_run
from approvals.sdk import connector
from approvals.stuck.detection import find_stuck
from portal.web.links import run_path
from tests.support.processes import wait_for
from workflows.errors import RunConflict
from workflows.runtime.bodies import event_loop, under_way
from workflows.sdk import step

from .test_late_outcomes import ends, gated


@pytest.fixture
def board(monkeypatch):
    monkeypatch.setattr(under_way, "board", under_way.Board())
    return under_way.board


def test_an_async_call_runs_on_after_its_timeout_and_its_outcome_is_recorded(world, board):
    paid = asyncio.Event()

    @connector("send", timeout=0.2)
    async def send():
        await paid.wait()
        return "sent"

    run = world.approve(world.start(gated(send)))
    try:
        with pytest.raises(RunConflict, match="may still be running"):
            settle_run(run, actor=world.operator, done=False, comment="Not at the bank")
    finally:
        event_loop.call_unless_blocked(paid.set)
        wait_for(lambda: not board.entries(), "the outcome to be recorded")
    assert world.advance(run).result == "sent"


def test_a_cancelled_async_step_is_under_way_for_as_long_as_its_thread_is(world, monkeypatch):
    cancelled, may_end, ended = threading.Event(), threading.Event(), threading.Event()
    monkeypatch.setattr(under_way.Body, "end", lambda _: ended.set())

    @step(timeout=0.5)
    async def fetch():
        try:
            await asyncio.to_thread(may_end.wait, 60)
        finally:
            cancelled.set()

    world.start(lambda: fetch())
    try:
        assert cancelled.wait(60) and not ended.wait(0.5)
    finally:
        may_end.set()
    assert ended.wait(60)


def test_a_lost_reply_contradicts_a_call_that_was_settled_as_failed(
    world, client, slow_bank, elsewhere
):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    elsewhere()
    settle_run(run, actor=world.operator, done=False, comment="Not at the bank")
    world.advance(run)
    bank.answer(ConnectionResetError())
    assert "was still running and may have taken effect" in find_stuck(None)[0].why
    assert run.audit.get(kind="call_contradicted").detail["outcome"] == "unknown"
    assert (world.approve(run, by=world.second).cause, len(bank.keys)) == ("repeat_held", 1)
    client.force_login(world.operator)
    assert "Settled as failed, but may have been made" in client.get(run_path(run)).text
    assert list(Verifier().check_all()) == []


@pytest.mark.parametrize("is_purged", [False, True])
@pytest.mark.parametrize("done", [False, True])
def test_a_lost_reply_contradicts_only_a_failure_even_after_a_purge(
    world, slow_bank, elsewhere, done, is_purged
):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    elsewhere()
    cancel_run(run, actor=world.operator)
    settle_run(run, actor=world.operator, done=done, comment="Asked the bank")
    if is_purged:
        assert purge_run(run.pk, before=timezone.now() + timedelta(1), actor="test", forget=id)
    bank.answer(TimeoutError())
    assert ends(world, run).count("call_contradicted") == len(find_stuck(None)) == (not done)
    assert list(Verifier().check_all()) == []


def test_an_operator_is_told_to_wait_and_then_to_look(world, client, slow_bank):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    client.force_login(world.operator)
    for path in ("/stuck", run_path(run), settle := f"{run_path(run)}/settle"):
        page = client.get(path).text
        assert "Wait " in page and "Check in the other system" not in page
    with pytest.raises(RunConflict, match="Settle that call instead"):
        retry_run(run, actor=world.operator)
    bank.answer(TimeoutError())
    page = client.get(settle).text
    assert "Check in the other system first" in page and "may still be processing" in page
