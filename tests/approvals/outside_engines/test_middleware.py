"""Suspension middleware sees each reported gate before it is filed."""

from types import SimpleNamespace

import pytest
from django.db import connection

from approvals.audit.verify import Verifier
from approvals.errors import Blocked
from approvals.gates.decisions import decide
from approvals.gates.reconciliation import reconcile_run
from approvals.models import Approval, Notice
from tests.support.policies import set_policy
from tests.support.runs.outside_engine import suspended
from tests.support.world import SECRET
from workflows.sdk import RefuseWait

guard = SimpleNamespace()


def middleware(wait):
    guard.seen.append(wait)
    guard.then(wait)
    if guard.error and wait.step_path != ["fine"]:
        raise guard.error


@pytest.fixture(autouse=True)
def installed(settings):
    settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE = [f"{__name__}.middleware"]
    guard.seen, guard.error, guard.then = [], RefuseWait("Not on Fridays."), lambda wait: None


def test_it_sees_a_gate_once_as_it_is_filed_and_no_timer(engine):
    guard.error, guard.then = None, lambda wait: wait.connectors.clear()
    summary = suspended(suspended=[["gate"], ["nap"]], suspensionTimers=["nap"])
    (gate,) = engine.report(summary)
    assert engine.report(summary) == [gate]
    (wait,) = guard.seen
    assert (wait.workflow, wait.run_id, wait.kind) == ("outside", "run-1", "gate")
    assert (wait.suspension_id, wait.request) == (gate.suspension_id, {"amount": 10})
    assert wait.is_outside and (gate.connectors, gate.blocked) == (["pay"], "")
    assert [entry.kind for entry in engine.run().audit.order_by("seq")].count("run_reported") == 1


@pytest.mark.parametrize(
    "error", [RefuseWait("Not on Fridays."), KeyError("Fridays"), SystemExit("Fridays")]
)
def test_a_refusal_or_a_failure_blocks_only_that_gate(engine, world, error):
    guard.error = error
    refused, fine = engine.report(suspended({"gate": {"amount": 10}, "fine": {}}))
    assert "Fridays" in refused.blocked and refused.request == {"amount": 10}
    assert not fine.blocked
    with pytest.raises(Blocked):
        decide(refused, actor=world.reviewer, approve=True)
    assert not Notice.objects.filter(approval=refused, kind=Notice.Kind.FILED).exists()


@pytest.mark.parametrize("asks_again", ["a report", "an operator"])
def test_it_stays_blocked_until_it_is_asked_again_and_agrees(engine, world, asks_again):
    (gate,) = engine.report(suspended())

    def ask():
        if asks_again == "a report":
            engine.report(suspended())
        else:
            reconcile_run(gate.run_id, actor="operator")
        return Approval.objects.get()

    assert ask().blocked and len(guard.seen) == 2
    guard.error = None
    world.sweep()
    assert Approval.objects.get().blocked
    assert not ask().blocked and not ask().blocked and len(guard.seen) == 3
    assert decide(gate, actor=world.reviewer, approve=True).status == "approved"
    assert not Verifier().check_runs([gate.run_id])


def test_naming_the_requester_does_not_lift_a_refusal(engine, world):
    engine.report(suspended(requestedBy="stranger"))
    world.person("stranger")
    world.sweep()
    assert "Fridays" in Approval.objects.get().blocked


def test_corrected_content_is_put_to_it_and_refused_content_is_not(engine):
    engine.report(suspended({"gate": {"note": SECRET}}))
    assert guard.seen == []
    (gate,) = engine.report(suspended({"gate": {"note": "none"}}))
    assert "Fridays" in gate.blocked


def test_a_gate_that_is_withdrawn_and_listed_again_is_put_to_it_again(engine):
    guard.error = None
    engine.report(suspended())
    engine.report(suspended({"fine": {}}))
    guard.error = RefuseWait("Not on Fridays.")
    again, _ = engine.report(suspended({"gate": {"amount": 10, "connectors": ["pay"]}, "fine": {}}))
    assert again.is_pending and "Fridays" in again.blocked


def test_no_rule_allows_a_gate_that_it_refuses(engine):
    set_policy(engine.workflow, [{"name": "all", "when": "call.connector == 'pay'", "allow": {}}])
    calls = [{"connector": "pay", "arguments": {"amount": 1}}]
    (gate,) = engine.report(suspended({"gate": {"connectors": calls}}))
    assert gate.is_pending and not gate.grants.exists()


def test_it_runs_outside_any_transaction_and_a_report_that_overtakes_it_files_once(
    transactional_db, engine
):
    def overtake(wait):
        assert not connection.in_atomic_block
        guard.then = lambda wait: None
        engine.report(suspended())

    guard.error, guard.then = None, overtake
    (gate,) = engine.report(suspended())
    assert (gate.blocked, Approval.objects.count(), len(guard.seen)) == ("", 1, 2)
