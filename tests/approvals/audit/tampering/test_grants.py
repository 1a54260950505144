"""No call begins on a decision or a grant that is not as the audit has it."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.audit import trail
from approvals.gates.decisions import decide
from approvals.models import Approval, AuditEntry, Grant
from approvals.runs import cancel_run, resume_run
from approvals.sdk import connector
from tests.support import tables
from tests.support.payments import requiring
from tests.support.runs.audited import findings
from workflows.errors import Tampered
from workflows.models import Run, Suspension
from workflows.runtime.executor import execute
from workflows.sdk import sleep, suspend_for
from workflows.validation.values import digest

from .support import add_grant, change, copy_of, sql

MORE = {"amount": 900}

EDITS = [
    ("answer", change(Approval, answer=MORE)),
    ("connectors", change(Approval, connectors=["pay"])),
    ("request", change(Approval, request={})),
    ("approvers", change(Approval, approvers=[{"name": "reviewer", "groups": ["cfo"]}])),
    ("requester", change(Approval, requested_by="viewer")),
    ("status", change(Approval, status="rejected")),
    ("grants", change(Grant, arguments=MORE)),
    ("grants", change(Grant, arguments=MORE, digest=digest(MORE))),
    ("grants", change(Grant, arguments=None, digest="")),
    ("grants", change(Grant, entry=1)),
    ("grants", lambda: Grant.objects.all().delete()),
    ("use of its grants", change(Grant, spent_at=timezone.now())),
    ("entry 3 was edited", change(AuditEntry, ("kind", "approved"), actor="third")),
    ("can no longer be read", sql("UPDATE approvals_grant SET arguments = '{'")),
]


@pytest.mark.parametrize(("named", "edit"), EDITS, ids=[name for name, _ in EDITS])
def test_an_edit_after_the_decision_stalls_the_run(world, paying, made, named, edit):
    run = world.start(paying)
    decide(world.gate(run), actor=world.reviewer, approve=True, answer={"amount": 10})
    put_back = copy_of(Approval, Grant)
    edit()
    run = execute(run.pk)
    assert (run.status, run.cause, made) == ("stalled", "tampered", [])
    assert named in run.error and named in " ".join(findings())

    put_back()
    AuditEntry.objects.filter(kind="approved").update(actor="reviewer")
    resume_run(run, actor=world.operator)
    assert (execute(run.pk).status, made, findings()) == ("completed", [10], [])


@pytest.mark.parametrize(
    "edit",
    [
        change(Grant, spent_at=None, idempotency_key=""),
        change(Grant, retryable=True),
        lambda: add_grant(entry=1, connector="pay"),
    ],
    ids=["unspent", "retryable", "added"],
)
def test_a_call_that_was_made_is_not_made_again(world, clock, made, edit):
    @connector("pay", idempotent=True)
    def pay():
        made.append(1)

    def twice():
        suspend_for({}, connectors=[pay.call()])
        pay()
        sleep(60)
        pay()

    run = world.approve(world.start(twice))
    edit()
    clock.shift(61)
    world.sweep()
    run.refresh_from_db()
    assert (run.cause, made) == ("tampered", [1])


def test_a_new_attempt_is_checked_too(world, clock, made):
    @connector("pay", idempotent=True, retries=1)
    def pay():
        made.append(1)
        raise ValueError

    run = world.approve(world.start(lambda: [suspend_for({}, connectors=[pay.call()]), pay()]))
    Approval.objects.update(approvers=[])
    clock.shift(3600)
    world.sweep()
    run.refresh_from_db()
    assert (run.cause, made) == ("tampered", [1])


def redeem(payments, gate, key="one", amount=500):
    return payments.redeem(gate, key, arguments={"amount": amount})


def test_a_gate_that_was_approved_in_the_database_is_not_redeemed(world, payments):
    gate = payments.gate()
    Approval.objects.update(status="approved", decided_by=world.reviewer)
    add_grant(entry=0, connector="pay")
    with pytest.raises(Tampered, match="status"):
        redeem(payments, gate)


def test_forged_approvers_meet_no_rule(world, payments):
    gate = payments.gate()
    payments.vote(gate, "finance-1")
    payments.rules(requiring(cfo=1))
    Approval.objects.filter(pk=gate.pk).update(approvers=[{"name": "x", "groups": ["cfo"]}])
    with pytest.raises(Tampered, match="approvers"):
        redeem(payments, gate)


def test_a_cancelled_run_cannot_be_revived(world, payments):
    gate = payments.gate()
    payments.vote(gate, "finance-1")
    cancel_run(gate.run, actor=world.operator)
    Run.objects.update(status="running")
    Suspension.objects.update(superseded=False)
    with pytest.raises(Tampered, match="the run disagrees"):
        redeem(payments, gate)


def test_no_redemption_is_replayed_that_was_never_made(payments):
    gate = payments.gate()
    payments.vote(gate, "finance-1")
    spent = {"spent_at": timezone.now(), "digest": digest(MORE), "idempotency_key": "forged"}
    add_grant(entry=1, connector="pay", **spent)
    with pytest.raises(Tampered, match="grants"):
        redeem(payments, gate, "forged", 900)

    redeem(payments, gate)
    Grant.objects.filter(entry=0).update(idempotency_key="two")
    with pytest.raises(Tampered, match="use of its grants"):
        redeem(payments, gate, "two")


@pytest.mark.parametrize("earlier_calls", [0, 30])
def test_a_spend_cannot_be_undone_by_removing_its_entry(payments, earlier_calls):
    gate = payments.gate(connectors=["pay"] * (earlier_calls + 1))
    payments.vote(gate, "finance-1")
    for number in range(earlier_calls):
        redeem(payments, gate, str(number))
    put_back = copy_of(Grant)
    redeem(payments, gate)
    put_back()
    with pytest.raises(Tampered, match="use of its grants"):
        redeem(payments, gate, "two")

    gate.run.audit.filter(seq=Run.objects.get().audit_length).delete()
    last = gate.run.audit.latest("seq")
    Run.objects.update(audit_length=last.seq, audit_head=last.hash)
    with pytest.raises(Tampered, match="its end was cut"):
        redeem(payments, gate, "two")


def test_a_policy_reads_no_edited_request_however_many_calls_the_gate_has(payments):
    gate = payments.gate(connectors=["pay"] * 20, payee="abroad")
    payments.vote(gate, "finance-1")
    redeem(payments, gate)
    payments.rules({"name": "abroad", "when": "request.payee == 'abroad'", "deny": "No."})
    Approval.objects.filter(pk=gate.pk).update(request={"payee": "home"})
    with pytest.raises(Tampered, match="request"):
        redeem(payments, gate, "two")


def test_many_calls_check_each_entry_and_read_the_list_of_calls_about_once(payments, monkeypatch):
    gate = payments.gate(connectors=["pay"] * 100)
    payments.vote(gate, "finance-1")
    hashed, entry_hash = [], trail.entry_hash
    monkeypatch.setattr(trail, "entry_hash", lambda *a: hashed.append(1) or entry_hash(*a))
    with CaptureQueriesContext(connection) as queries:
        for number in range(100):
            redeem(payments, gate, str(number))
    assert len(hashed) < 1000  # Checking the whole chain each time would take 5,000.
    assert sum('"connectors"' in query["sql"] for query in queries) == 1


def test_what_a_process_remembers_of_a_rolled_back_spend_is_no_alarm(payments):
    gate = payments.gate(connectors=["pay"] * 30)
    payments.vote(gate, "finance-1")
    for number in range(25):
        redeem(payments, gate, str(number))
    with tables.undone():
        for key in "abc":
            redeem(payments, gate, key)
    for key in "defgh":
        assert redeem(payments, gate, key) is False
    assert findings() == []
