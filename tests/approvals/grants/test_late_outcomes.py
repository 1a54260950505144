"""A worker that knows how a call ended records it, however late and whatever came between."""

from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from django.db import DatabaseError, connection
from django.utils import timezone

from approvals.audit.retention import purge_run
from approvals.audit.verify import Verifier
from approvals.grants.settling import unsettled_calls
from approvals.runs import cancel_run, settle_run
from approvals.sdk import connector
from approvals.stuck.detection import find_stuck
from approvals.sweep import sweep
from tests.support.effects import WorkerDied, dies, failing, note, pay
from workflows.errors import RunConflict
from workflows.models import Run, Worker
from workflows.primitives.calls import bodies, late_outcomes
from workflows.runtime import leases, presence, scopes
from workflows.runtime.bodies import outcomes, under_way
from workflows.runtime.executor import execute
from workflows.sdk import parallel, suspend_for


def gated(send, *arguments):
    def flow():
        suspend_for({}, connectors=[send])
        return send(*arguments)

    return flow


def ends(world, run):
    return [e.type for e in world.events(run) if e.type.startswith("call_")][1:]


def take_over(clock):
    """From inside a body: its lease expires, and another worker does what it can."""
    clock.shift(31)
    with scopes.entering(None):
        sweep()
        execute(Run.objects.get().pk)


@pytest.mark.parametrize("error", [None, ValueError("declined")])
def test_an_outcome_after_the_timeout_settles_the_call(world, slow_bank, error):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    assert (run.status, run.cause) == ("stalled", "outcome_unknown")
    assert "did not end within its timeout of 0.2 s" in run.error
    bank.answer(error)
    assert world.advance(run).status == ("suspended" if error else "completed")
    assert (run.result, run.files.count()) == ((None, 0) if error else ("wired", 1))
    outcome = run.audit.get(kind="call_ended_late").detail["outcome"]
    assert (outcome, list(Verifier().check_all())) == ("failed" if error else "done", [])


def test_a_late_outcome_takes_a_cancelled_run_off_stuck(world, slow_bank):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    cancel_run(run, actor=world.operator)
    assert [found.reason for found in find_stuck(None)] == ["unknown_call"]
    bank.answer()
    assert (find_stuck(None), ends(world, run)) == ([], ["call_completed"])


def test_a_process_is_worth_keeping_while_it_has_an_outcome_to_record(
    world, slow_bank, monkeypatch
):
    bank, board, seen = slow_bank(), under_way.Board(), []
    monkeypatch.setattr(under_way, "board", board)
    world.approve(world.start(bank.transfer))
    monkeypatch.setattr(outcomes, "outwait_outage", lambda *_: seen.extend(board.entries()))
    bank.answer()
    assert sorted(entry.give_up_at > 0 for entry in seen) == [False, True]
    assert board.entries() == []


def test_a_call_that_ended_in_time_is_not_given_up_while_the_database_is_away(world, monkeypatch):
    board, seen, wait = under_way.Board(), [], outcomes.outwait_outage
    monkeypatch.setattr(under_way, "board", board)
    monkeypatch.setattr(
        outcomes, "outwait_outage", lambda *it: seen.extend(board.entries()) or wait(*it)
    )
    run = world.approve(world.start(gated(connector("send", timeout=60)(lambda: "sent"))))
    assert (run.result, [entry.give_up_at for entry in seen], board.entries()) == ("sent", [0], [])


def test_an_executor_does_not_stall_at_a_call_that_has_just_ended(world, slow_bank, monkeypatch):
    bank, stall = slow_bank(), bodies.stall_unknown
    monkeypatch.setattr(bodies, "stall_unknown", lambda *at: bank.answer() or stall(*at))
    run = world.approve(world.start(bank.transfer))
    assert (run.result, world.events(run, "run_stalled")) == ("wired", [])


def test_an_outcome_is_recorded_after_the_lease_was_lost(world, clock):
    @connector("send")
    def send():
        take_over(clock)
        assert Run.objects.get().cause == "outcome_unknown"
        return "sent"

    run = world.approve(world.start(gated(send)))
    assert (run.status, world.advance(run).result) == ("pending", "sent")


def test_a_repeat_that_ends_first_is_the_outcome(world, clock, log):
    @connector("send", idempotent=True)
    def send():
        log.append(mine := len(log))
        if mine == 0:
            take_over(clock)
        return mine

    run = world.approve(world.start(gated(send)))
    assert run.result == 1
    assert ends(world, run) == ["call_repeated", "call_completed", "call_ended_late"]


def test_a_repeat_that_ends_second_yields_to_the_first_outcome(world, log):
    made = []

    @connector("send", idempotent=True)
    def send():
        if len(made) == 1:
            raise WorkerDied
        with scopes.entering(None):
            made[0]._report_end({"result": "first"})
        return "second"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies.CallBody, "__enter__", lambda body: made.append(body) or body)
        run = world.start(gated(send))
        dies(world.approve, run)
        Run.objects.update(due_at=timezone.now())
        assert world.advance(run).result == "first"
    assert ends(world, run) == ["call_repeated", "call_completed", "call_ended_late"]


def test_it_did_not_take_effect_is_refused_until_the_body_has_ended(world, slow_bank):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    with pytest.raises(RunConflict, match=r"may still be running.*kill that process"):
        settle_run(run, actor=world.operator, done=False, comment="Not at the bank")
    bank.answer(TimeoutError())
    settle_run(run, actor=world.operator, done=False, comment="Not at the bank")
    assert ends(world, run) == ["call_unknown", "call_failed"]


@pytest.mark.parametrize("ended_by", [BrokenPipeError(), WorkerDied(), None], ids=repr)
def test_another_process_knows_a_running_body_from_the_journal(
    world, slow_bank, elsewhere, ended_by
):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    Worker.objects.create(name="host:7", slots=1, processes=[{"key": presence.key(), "pid": 9}])
    elsewhere()
    assert "in process 9 of the worker host:7" in unsettled_calls(run)[0].why_not_failed
    if ended_by:
        bank.answer(ended_by)
    else:
        Worker.objects.all().delete()
    assert unsettled_calls(run)[0].why_not_failed == ""


@pytest.fixture
def as_a_worker(monkeypatch):
    monkeypatch.setattr(bodies, "pool", SimpleNamespace(is_open=True))


def test_a_worker_says_so_when_a_body_is_cut_short(world, as_a_worker):
    run = world.start(gated(failing(WorkerDied())))
    dies(world.approve, run)
    assert world.events(run, "call_unknown")[0].data["error"]["message"] == "It was cut short."


@pytest.mark.parametrize("committed", [False, True])
def test_a_worker_says_so_when_a_body_never_began(world, as_a_worker, monkeypatch, log, committed):
    run, fenced = world.start(gated(pay, 1)), leases.Lease.fenced

    @contextmanager
    def losing_the_reply(*arguments):
        with fenced(*arguments) as change:
            yield change
            if not committed:
                raise DatabaseError
        raise DatabaseError

    monkeypatch.setattr(leases.Lease, "fenced", losing_the_reply)
    with pytest.raises(DatabaseError):
        world.approve(run)
    notes = [event.data["error"]["message"] for event in world.events(run, "call_unknown")]
    assert (notes, log) == (["It never began."] * committed, [])


def test_only_the_call_at_which_a_run_stalled_lets_it_go_on(world, slow_bank):
    banks = {"a": slow_bank(), "b": slow_bank()}

    def flow():
        suspend_for({}, connectors=["wire", "wire"])
        return parallel({n: partial(bank.wire, n) for n, bank in banks.items()}, concurrency=2)

    run = world.approve(world.start(flow))
    stalled_at = banks.pop(unsettled_calls(run)[0].arguments["amount"])
    (other,) = banks.values()
    other.answer()
    run.refresh_from_db()
    assert run.status == "stalled"
    stalled_at.answer()
    run.refresh_from_db()
    assert run.status == "pending"


def test_a_late_outcome_that_agrees_is_kept(world, slow_bank):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    settle_run(run, actor=world.operator, done=True, result="seen", comment="At the bank")
    bank.answer()
    assert (world.advance(run).result, find_stuck(None)) == ("seen", [])
    assert world.events(run, "call_ended_late")[0].data["result"] == "wired"


@pytest.mark.parametrize("done", [True, False])
def test_after_a_purge_only_the_fact_is_kept(world, slow_bank, elsewhere, done):
    bank = slow_bank()
    run = world.approve(world.start(bank.transfer))
    elsewhere()
    cancel_run(run, actor=world.operator)
    settle_run(run, actor=world.operator, done=done, comment="Asked the bank")
    assert purge_run(run.pk, before=timezone.now() + timedelta(1), actor="test", forget=id)
    bank.answer()
    last = run.audit.latest("seq")
    assert (last.kind, len(find_stuck(None))) == (
        ("call_ended_late", 0) if done else ("call_contradicted", 1)
    )
    assert list(Verifier().check_all()) == []


@pytest.mark.parametrize("committed", [False, True])
def test_a_note_after_a_purge_is_recorded_once(world, slow_bank, monkeypatch, committed):
    bank, locked, tries = slow_bank(idempotent=True), late_outcomes.locked, []
    run = world.approve(world.start(bank.transfer))
    cancel_run(run, actor=world.operator)
    world.sweep()
    assert purge_run(run.pk, before=timezone.now() + timedelta(1), actor="test", forget=id)

    @contextmanager
    def losing_the_first_reply(pk):
        tries.append(pk)
        with locked(pk) as change:
            yield change
            if len(tries) == 1 and not committed:
                raise DatabaseError
        if len(tries) == 1:
            raise DatabaseError

    monkeypatch.setattr(late_outcomes, "locked", losing_the_first_reply)
    monkeypatch.setattr(outcomes, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(connection, "close", lambda: None)  # It holds the test's transaction.
    bank.answer()
    assert (len(tries), ends(world, run)) == (2, ["call_failed", "call_contradicted"])
    assert run.audit.filter(kind="call_contradicted").count() == 1
    assert list(Verifier().check_all()) == []


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("kind", ["step", "call"])
def test_an_outcome_outwaits_any_error_of_a_dead_socket(
    world, clock, monkeypatch, log, kind, committed
):
    append, fenced, outage = leases.Lease.append, leases.Lease.fenced, []

    def breaking(*arguments, **options):
        if committed:
            append(*arguments, **options)
        outage.extend(range(10))
        raise DatabaseError("server closed the connection unexpectedly")

    def failing_meanwhile(*arguments, **options):
        if outage:
            clock.shift(outage.pop() * 60)
            raise DatabaseError("no connection to the server")
        return fenced(*arguments, **options)

    run = world.start(gated(pay, 7) if kind == "call" else noting)
    monkeypatch.setattr(outcomes, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(connection, "close", lambda: None)  # It holds the test's transaction.
    monkeypatch.setattr(leases.Lease, "append", breaking)
    monkeypatch.setattr(leases.Lease, "fenced", failing_meanwhile)
    assert (world.approve(run).result, len(log)) == (7, 1)
    assert len(world.events(run, f"{kind}_completed")) == 1


def noting():
    suspend_for({})
    return note(7)


if connection.vendor == "postgresql":

    def test_an_old_report_counts_until_a_restarted_database_could_have_had_a_new_one(db, clock):
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_postmaster_start_time()")
            clock.move_to(started := cursor.fetchone()[0])
        key = presence.new_key()
        Worker.objects.create(
            slots=1, seen_at=started - timedelta(hours=1), processes=[{"key": key}]
        )
        assert presence.is_alive(key)
        clock.shift(16)
        assert not presence.is_alive(key)
