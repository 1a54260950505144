"""The picture says of each branch only what the journal records."""

from contextlib import suppress

import pytest
from django.utils import timezone

from approvals.audit.retention import purge_run
from approvals.gates.decisions import decide
from approvals.runs import cancel_run, retry_run
from portal.web.links import run_path
from tests.support.effects import pay
from tests.support.runs import older
from tests.support.web.pages import words
from workflows.models import Run
from workflows.sdk import Rejected, StepFailed, parallel, step, suspend_for


@step
def fine():
    return None


@step
def broken():
    raise OSError("The registry is down.")


def raises():
    fine()
    raise ValueError("No such region.")


def catches():
    with suppress(StepFailed):
        broken()


def pays():
    with suppress(Rejected):
        suspend_for("?", connectors=[pay])
        pay(1)


def mixed():
    return bool(parallel(eu=raises, us=catches, uk=pays, return_exceptions=True))


@pytest.fixture
def read(world, visit):
    return lambda run: words(visit(world.viewer).get(run_path(run)))


def test_a_branch_that_raised_has_stopped_and_one_that_caught_an_error_is_done(world, read):
    run = world.start(mixed)
    text = read(run)
    for expected in ("eu Stopped", "ValueError: No such region.", "us Done", "uk Waiting"):
        assert expected in text
    assert "uk Done" in read(world.reject(run))


def test_each_end_is_recorded_once_however_often_the_run_replays(world):
    run = world.start(lambda: parallel(a=catches, b=pays, c=pays))
    world.approve(run, "b")
    ends = world.events(world.approve(run, "c"), "branch_ended")
    assert [event.step_path for event in ends] == [["a"], ["b"], ["c"]]


def test_a_branch_s_end_shows_while_its_sibling_is_in_a_step(world, read):
    looks = step(lambda: read(Run.objects.get()))
    text = world.start(lambda: parallel(a=catches, b=looks)).result["b"]
    assert "a Done" in text and "b Not finished" in text


@pytest.mark.parametrize("then", ["waits for a worker", "is cancelled", "stalls"])
def test_approved_branches_that_never_paid_are_not_done(world, read, log, then):
    run = world.start(lambda: parallel(dict.fromkeys("abcd", pays)))
    for gate in world.gates(run).values():
        decide(gate, actor=world.reviewer, approve=True)
    if then == "is cancelled":
        cancel_run(run, actor=world.operator)
    elif then == "stalls":
        world.define(lambda: fine())
        world.advance(run)
    assert "4 branches side by side 4 not finished" in read(run) and log == []


def test_a_nested_branch_s_error_that_was_caught_stops_only_that_branch(world, read):
    def outer():
        with suppress(ValueError):
            parallel(fr=raises)

    text = read(world.start(lambda: parallel(eu=outer, uk=pays)))
    assert "eu Done" in text and "fr Stopped" in text


def test_a_retried_branch_is_not_finished_until_it_ends_again(world, read):
    run = world.start(lambda: parallel(a=fine, b=broken))
    retry_run(run, actor=world.operator)
    assert "a Done" in read(run) and "b Not finished" in read(run)
    assert "b Stopped" in read(world.advance(run))


def test_a_journal_of_the_first_release_claims_no_end_before_its_join(world, read):
    run = world.start(mixed)
    run.events.filter(type="branch_ended").delete()
    for seq, event in enumerate(world.events(run), 1):
        run.events.filter(pk=event.pk).update(seq=seq)
    Run.objects.update(event_count=run.events.count())
    older.upgrade(1)
    for expected in ("eu End not recorded", "us End not recorded", "uk Waiting"):
        assert expected in read(run)
    text = read(world.approve(run))
    assert "eu Stopped" in text and "us Done" in text


def test_a_purged_run_claims_no_end_for_its_branches(world, read):
    run = world.start(lambda: parallel(a=lambda: suspend_for("?") or raises(), b=pays))
    decide(world.gate(run, "b"), actor=world.reviewer, approve=False)
    world.approve(run, "a")
    assert purge_run(run.pk, before=timezone.now(), actor="operator", forget=lambda run: None)
    assert "a End not recorded" in read(run) and "b End not recorded" in read(run)
