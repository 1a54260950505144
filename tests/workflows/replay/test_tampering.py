"""Someone who can write to the database, but lacks SECRET_KEY, edits a native run's journal."""

from datetime import timedelta
from functools import partial

import pytest
from django.db.models import F
from django.utils import timezone

from approvals.audit.retention import purge_run
from approvals.gates.decisions import decide
from approvals.runs import cancel_run, resume_run, retry_run, settle_run
from tests.support.effects import failing, note, pay
from tests.support.runs import older
from tests.support.runs.audited import findings
from tests.support.runs.tampering import assert_stopped, edit, look_up, payments, refund
from workflows.errors import KeyMissing, Tampered
from workflows.models import EMPTY_WORKSPACE, Event, Run, Suspension
from workflows.runtime.executor import divergence
from workflows.sdk import parallel, sleep, step, suspend_for
from workflows.store.locking import locked
from workflows.store.transitions import end_suspension


def approved(world, function=refund):
    run = world.start(function)
    decide(world.gate(run), actor=world.reviewer, approve=True)
    run.refresh_from_db()
    return run


def events(run, type):
    return run.events.filter(type=type)


def cut_end(run):
    run.events.filter(seq=run.event_count).delete()
    edit(run, event_count=run.event_count - 1)


def cut_end_and_count_none(run):
    cut_end(run)
    edit(run, event_count=0, journal_head="", workspace_root=EMPTY_WORKSPACE)


def add_event(run):
    event = events(run, "step_completed").get()
    event.pk, event.seq, event.position = None, run.event_count + 1, "9"
    Event.objects.bulk_create([event])


def swap_events(run):
    for old, new in ((2, 0), (3, 2), (0, 3)):
        run.events.filter(seq=old).update(seq=new)


def strip_seals(run):
    run.events.update(seal="")
    edit(run, journal_head="", journal_format=3)


def set_result(run, result=9_999):
    data = events(run, "step_completed").first().data
    events(run, "step_completed").update(data=data | {"result": result})


EDITS = {
    "a step's result": (set_result, "Event 2"),
    "the input": (lambda run: events(run, "run_started").update(data={"input": {}}), "Event 1"),
    "an answer": (lambda run: events(run, "suspension_ended").update(data={}), "Event 4"),
    "no JSON": (lambda run: events(run, "step_completed").update(data=F("type")), "Event 2"),
    "a position": (lambda run: events(run, "step_completed").update(position="7"), "Event 2"),
    "a time": (lambda run: events(run, "step_completed").update(at=timezone.now()), "Event 2"),
    "a removed event": (lambda run: events(run, "step_completed").delete(), "Event 2"),
    "no events": (lambda run: run.events.all().delete(), "Event 1"),
    "a cut end": (cut_end, "end was cut off"),
    "the head of an empty journal": (cut_end_and_count_none, "end was cut off"),
    "an added event": (add_event, "Event 5"),
    "swapped events": (swap_events, "Event 2"),
    "no seals, as if older": (strip_seals, "Event 1"),
    "the format": (partial(edit, journal_format=1), "the run's own record"),
    "the starter": (partial(edit, started_by="viewer"), "the run's own record"),
    "whom it is for": (partial(edit, on_behalf_of="viewer"), "the run's own record"),
    "the run's ID": (partial(edit, run_id="another"), "the run's own record"),
    "the run's key": (partial(edit, key="0" * 64), "the run's own record"),
    "the version": (partial(edit, version=2), "the run's own record"),
    "the workspace": (partial(edit, workspace_root="0" * 64), "workspace was put back"),
}


@pytest.mark.parametrize("what", EDITS)
def test_an_edit_stops_the_run_before_its_call(world, log, what):
    run, (change, said) = approved(world), EDITS[what]
    world.define(refund, version=2)
    change(run)
    assert_stopped(world.advance(run), log, said)
    assert cancel_run(run, actor=world.operator).status == "cancelled"


def long_refund():
    """Long enough that the process keeps the events that it has checked."""
    for _ in range(20):
        look_up()
    suspend_for("Go on?")
    return refund()


def checked_once(world):
    run = world.approve(world.start(long_refund))
    decide(world.gate(run), actor=world.second, approve=True)
    run.refresh_from_db()
    return run


LATER_EDITS = {
    "an early result": (lambda run: run.events.filter(seq=2).update(data={}), "Event 2 "),
    "an early removal": (lambda run: run.events.filter(seq=2).delete(), "Event 2 "),
    **{what: EDITS[what] for what in ("a cut end", "the starter")},
}


@pytest.mark.parametrize("what", LATER_EDITS)
def test_an_edit_shows_in_a_journal_that_was_checked_before(world, log, what):
    run, (change, said) = checked_once(world), LATER_EDITS[what]
    change(run)
    assert_stopped(world.advance(run), log, said)


def test_a_journal_that_was_checked_before_still_needs_its_key(world, log, settings):
    run = checked_once(world)
    settings.SECRET_KEY = "a-new-key"
    assert (world.advance(run).cause, payments(log)) == ("key_missing", [])


def test_another_runs_true_event_does_not_fit(world, log):
    run, other = approved(world), approved(world)
    theirs = events(other, "step_completed").values("data", "at", "seal").get()
    events(run, "step_completed").update(**theirs)
    assert_stopped(world.advance(run), log, "Event 2")


def test_later_writes_and_a_resume_make_no_edit_good_but_the_true_record_does(world, log):
    run = world.start(refund)
    set_result(run)
    run = world.approve(run)
    resume_run(run, actor=world.operator)
    assert_stopped(world.advance(run), log, "Event 2")
    assert divergence(run) == run.error

    set_result(run, 10)
    resume_run(run, actor=world.operator)
    assert (world.advance(run).result, payments(log), findings()) == (10, [10], [])


def test_a_cancelled_run_cannot_be_set_going_again(world, log):
    run = approved(world)
    cancel_run(run, actor=world.operator)
    edit(run, status="pending")
    assert_stopped(world.advance(run), log, "The run's status")


def test_a_cancel_cannot_be_undone_while_a_step_runs(world, log):
    @step
    def meanwhile():
        run = Run.objects.get()
        cancel_run(run, actor=world.operator)
        edit(run, status="running")

    def careful():
        suspend_for("Refund?", connectors=[pay])
        meanwhile()
        pay(10)

    assert_stopped(world.advance(approved(world, careful)), log, "The run's status")


def test_an_ended_runs_steps_and_result_are_findings_and_a_purge_is_none(world):
    run = world.advance(approved(world))
    edit(run, result=11)
    assert findings() == [f"Run refund/{run}: the run's result was changed in the database."]
    edit(run, result=10)
    set_result(run)
    assert findings() == [f"Run refund/{run}: event 2 of the journal was changed in the database."]

    set_result(run, 10)
    later = timezone.now() + timedelta(days=1)
    assert purge_run(run.pk, before=later, actor="test", forget=lambda run: None)
    assert findings() == []


def test_a_new_run_that_an_upgrade_is_made_to_seal_again_is_a_finding(world):
    set_result(approved(world))
    older.upgrade()
    assert "passed off as an older one" in " ".join(findings())


def test_an_operator_seals_nothing_that_comes_from_an_edited_event(world):
    @step
    def broken():
        raise ValueError

    failed = world.start(lambda: [look_up(), broken()])
    events(failed, "run_ended").update(data={"status": "failed", "retryFrom": ["0", "1"]})
    with pytest.raises(Tampered):
        retry_run(failed, actor=world.operator)


def test_a_call_is_not_settled_from_an_edited_event(world, log):
    send = failing(TimeoutError())
    run = world.approve(world.start(lambda: [suspend_for("Send?", connectors=[send]), send()]))
    assert run.cause == "outcome_unknown"
    events(run, "call_started").update(position="5")
    with pytest.raises(Tampered):
        settle_run(run, actor=world.operator, done=False, result=None, comment="Not sent.")


def test_an_end_that_is_journaled_at_another_waits_position_stops_the_run(world, log):
    run = world.start(lambda: parallel(a=lambda: sleep(1), b=lambda: [sleep(900), note("late")]))
    short, long = run.suspensions.order_by("position")
    short.position = long.position
    with locked(run.pk) as change:
        end_suspension(change, short, Suspension.State.FIRED)
    assert_stopped(world.advance(run), log, "The position of the wait")
    assert not log


def test_a_run_waits_for_a_missing_key_and_goes_on_once_it_is_supplied(world, log, settings, clock):
    ready, waiting, old = approved(world), world.start(refund), settings.SECRET_KEY
    sleeping = world.start(lambda: sleep(60))
    settings.SECRET_KEY = "a-new-key"
    clock.shift(61)
    world.sweep()
    world.sweep()
    for run in (ready, sleeping):
        run.refresh_from_db()
        assert (run.status, run.cause, log) == ("stalled", "key_missing", [])
        assert "COUNTERSIGN_RETIRED_KEYS" in run.error
    with pytest.raises(KeyMissing):
        world.approve(waiting)
    assert len(findings()) == 1

    settings.COUNTERSIGN_RETIRED_KEYS = [old]
    world.sweep()
    world.approve(waiting)
    assert set(Run.objects.values_list("status", flat=True)) == {"completed"}
    assert (payments(log), findings()) == ([10, 10], [])
