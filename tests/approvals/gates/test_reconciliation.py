import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from approvals.accounts.profile import create_account
from approvals.errors import AlreadyClosed, Blocked, NameTaken
from approvals.gates.decisions import decide
from approvals.gates.reconciliation import reconcile_run
from approvals.models import Approval
from approvals.models.gates import new_id
from approvals.runs import cancel_run, resume_run
from approvals.sdk import Review
from approvals.sweep import sweep
from tests.support.racing import race
from tests.support.world import YES_OR_NO
from workflows import signals
from workflows.db import transactions
from workflows.sdk import Expired, parallel, sleep, suspend_for


def ask():
    return suspend_for({"refund": 10}, YES_OR_NO)


@pytest.fixture
def broken_filing():
    """Reconciliation fails, after it has written, for each run whose ID is in this set."""
    broken = set()

    def fail(change, **_):
        if change.run.run_id in broken:
            transactions.execute("UPDATE workflows_run SET status = NULL", ())
            raise RuntimeError("filing is broken")

    signals.gates_changed.connect(fail)
    yield broken
    signals.gates_changed.disconnect(fail)


def test_every_gate_gets_one_approval_and_timers_none(world):
    run = world.start(lambda: parallel(a=ask, b=ask, c=lambda: suspend_for(3), d=lambda: sleep(9)))
    filed = {key: gate.pk for key, gate in world.gates(run).items()}
    reconcile_run(run.pk)
    reconcile_run(run.pk)
    assert {a.step_key: a.pk for a in Approval.objects.all()} == filed and set(filed) == set("abc")


def test_an_approval_captures_its_suspension(world, clock):
    def flow():
        sleep(1)
        suspend_for({"n": 1}, YES_OR_NO, title="Pay?", connectors=["pay"])

    run = world.start(flow)
    clock.shift(2)
    world.sweep()
    gate = world.gate(run)
    assert (gate.step_path, gate.resume_count, gate.title) == (["main"], 1, "Pay?")
    assert gate.suspended_at == gate.suspension.suspended_at
    assert (gate.request, gate.response_schema, gate.connectors) == ({"n": 1}, YES_OR_NO, ["pay"])
    assert (gate.requested_by, gate.created_by) == ("requester", "system")


def test_when_filing_fails_the_wait_stands_and_the_sweep_repairs_it(world, broken_filing):
    broken_filing.add("r")
    run = world.start(ask, run_id="r")
    assert (run.status, run.unreconciled, run.approvals.count()) == ("suspended", True, 0)
    assert run.audit_length == run.audit.count()
    sweep()
    assert world.approve(run).result == {"approved": True}


def test_a_gate_that_could_not_be_withdrawn_still_cannot_be_decided(world, broken_filing):
    run = world.start(ask, run_id="r")
    gate = world.gate(run)
    broken_filing.add("r")
    cancel_run(run, actor=world.operator)
    with pytest.raises(AlreadyClosed, match="cancelled"):
        decide(gate, actor=world.reviewer, approve=True)


def test_racing_reconcilers_file_once(transactional_db, world, broken_filing):
    broken_filing.add("r")
    run = world.start(lambda: parallel(a=ask, b=ask), run_id="r")
    race(*[sweep] * 4)
    assert run.approvals.count() == 2


def test_the_database_allows_one_open_approval_a_step(world):
    gate = world.gate(world.start(ask))
    wait = gate.suspension
    wait.pk = "another"
    wait.save()
    gate.pk, gate.suspension = new_id(), wait
    with pytest.raises(IntegrityError), transaction.atomic():
        gate.save(force_insert=True)


def test_a_decided_gate_is_not_filed_again(world):
    run = world.start(ask)
    decide(world.gate(run), actor=world.reviewer, approve=True)
    reconcile_run(run.pk)
    assert [approval.status for approval in run.approvals.all()] == ["approved"]


def test_the_requester_is_whoever_last_advanced_that_branch(world):
    run = world.start(lambda: [parallel(a=lambda: [ask(), ask()], b=ask), parallel(child=ask)])
    world.reject(run, "a")
    assert {k: g.requested_by for k, g in world.gates(run).items()} == {
        "a": "reviewer",
        "b": "requester",
    }
    world.approve(run, "b", by=world.third)
    world.approve(run, "a", by=world.second)
    after = world.gate(run, "child")
    assert after.requested_by == "second"
    assert sorted(bar.name for bar in after.bars.all()) == ["requester", "second", "third"]


def test_timers_timeouts_and_operators_leave_the_requester_as_it_was(world, clock):
    def flow():
        ask()
        sleep(5)
        try:
            suspend_for("?", timeout=5)
        except Expired:
            ask()

    run = world.approve(world.start(flow))
    for _ in range(2):
        resume_run(run, actor=world.operator)
        clock.shift(6)
        world.sweep()
    assert (world.gate(run).resume_count, world.gate(run).requested_by) == (3, "reviewer")


def test_the_system_principal_comes_from_one_setting_and_is_no_account(world, settings):
    settings.COUNTERSIGN_SYSTEM_PRINCIPAL = "filer"
    assert world.gate(world.start(ask)).created_by == "filer"
    with pytest.raises(NameTaken, match="system principal"):
        create_account("Filer", actor="test")


def test_an_unknown_excluded_name_blocks_the_gate_until_it_has_an_account(world):
    run = world.start(lambda: suspend_for("?", review=Review(exclude=["Author"])))
    gate = world.gate(run)
    assert "Author" in gate.blocked
    for approve in (True, False):
        with pytest.raises(Blocked):
            decide(gate, actor=world.reviewer, approve=approve)
    type(world.reviewer).objects.create_user("author")
    sweep()
    assert world.gate(run).pk == gate.pk
    assert world.approve(run).status == "completed"


@pytest.mark.parametrize(
    "terms", [{"connectors": [{"connector": 7}]}, {"review": {"qourum": 2}}], ids=str
)
def test_terms_that_cannot_be_understood_block_the_gate(world, terms):
    assert "terms" in world.gate(world.start(lambda: suspend_for("?", **terms))).blocked


def test_a_cancel_withdraws_every_open_gate(world):
    run = world.start(lambda: parallel(a=ask, b=ask))
    opened_earlier = world.gate(run, "a")
    cancel_run(run, actor=world.operator)
    assert [approval.status for approval in run.approvals.all()] == ["withdrawn"] * 2
    with pytest.raises(AlreadyClosed, match="cancelled"):
        decide(opened_earlier, actor=world.reviewer, approve=True)


def test_one_bad_run_does_not_stop_the_sweep(world, clock):
    bad, good = (world.start(lambda: sleep(5)) for _ in range(2))
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE workflows_suspension SET step_path = '{' WHERE run_id = %s", [bad.pk]
        )
    clock.shift(6)
    world.sweep()
    assert (world.advance(bad).status, world.advance(good).status) == ("suspended", "completed")


def test_an_idle_sweep_does_nothing_for_parked_runs(world):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            sweep()
        return len(captured)

    sweep()  # The first one makes its row.
    with_none = queries()
    for _ in range(3):
        world.start(lambda: suspend_for("?", timeout=3600, review=Review(sla=3600)))
    assert queries() == with_none
