"""A gate that was edited takes no vote, since the vote would sign the edit."""

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.accounts.profile import rename_account
from approvals.gates.decisions import decide
from approvals.models import Approval, AuditEntry, Bar, Notice, Vote
from approvals.runs import cancel_run, resume_run
from approvals.stuck.detection import find_stuck
from tests.support.payments import requiring
from tests.support.runs.audited import command, findings
from tests.support.runs.outside_engine import suspended
from workflows.errors import KeyMissing, Tampered
from workflows.models import Run, Suspension, Workflow
from workflows.sdk import child_run

from .support import change, copy_of, sql

TEN, LATER = {"amount": 10}, timezone.now() + timedelta(days=9)


def move_deadline(to):
    return lambda: (Approval.objects.update(deadline=to), Suspension.objects.update(due_at=to))


def lower_quorum():
    Approval.objects.update(review=Approval.objects.get().review | {"quorum": 1})


EDITS = [
    ("request", change(Approval, request={"payee": "harmless"})),
    ("connectors", change(Approval, connectors=["pay"])),
    ("review terms", lower_quorum),
    ("answer", change(Approval, answer={"amount": 900})),
    ("requester", change(Approval, requested_by="viewer")),
    ("eligibility", lambda: Bar.objects.all().delete()),
    ("terms", change(Suspension, terms={"revisable": True})),
    ("deadline", move_deadline(LATER)),
    ("deadline", move_deadline(None)),
    ("deadline", change(Suspension, due_at=LATER)),
    ("starter", change(Run, on_behalf_of="viewer")),
    ("votes", change(Vote, at=LATER)),
    ("votes", change(Vote, assertion={"credentialId": "forged"})),
    ("entry 2 was edited", change(AuditEntry, ("kind", "filed"), actor="viewer")),
    ("can no longer be read", sql("UPDATE approvals_auditentry SET detail = '{' WHERE run_id > 0")),
]


@pytest.mark.parametrize(("named", "edit"), EDITS, ids=[name for name, _ in EDITS])
def test_an_edited_gate_takes_no_vote(world, paying, made, named, edit):
    run = world.start(paying, quorum=2)
    gate = decide(world.gate(run), actor=world.reviewer, approve=True, answer=TEN)
    edit()
    with pytest.raises(Tampered, match=named):
        decide(gate, actor=world.second, approve=True, answer=TEN)
    assert named in " ".join(findings())
    assert (Vote.objects.count(), made) == (1, [])


def test_the_run_is_on_stuck_and_goes_on_once_the_record_is_put_back(world, paying, made):
    run = world.start(paying)
    put_back = copy_of(Approval)
    Approval.objects.update(title="Harmless")
    with pytest.raises(Tampered):
        world.approve(run, answer=TEN)
    [stuck] = find_stuck(None)
    assert (stuck.run, stuck.cause) == (run, "tampered")

    put_back()
    resume_run(run, actor=world.operator)
    assert world.approve(run, answer=TEN).status == "completed"
    assert (made, findings()) == ([10], [])


@pytest.mark.parametrize("what", ["id", "workflow"])
def test_a_long_run_that_was_checked_before_cannot_pass_for_another(world, engine, what):
    first, second, *_ = engine.report(suspended({f"step{n}": {} for n in range(20)}))
    decide(first, actor=world.reviewer, approve=True)
    if what == "id":
        Run.objects.update(run_id="another")
    else:
        Workflow.objects.filter(pk=second.workflow_id).update(name="another")
    with pytest.raises(Tampered, match="entry 1 was edited, moved or forged"):
        decide(second, actor=world.second, approve=True)


def test_a_forged_vote_makes_no_quorum(world, paying):
    gate = world.gate(world.start(paying, quorum=2))
    Vote.objects.create(approval=gate, voter=world.second, approves=True)
    with pytest.raises(Tampered, match="votes"):
        decide(gate, actor=world.reviewer, approve=True, answer=TEN)


def test_a_vote_that_was_amended_away_cannot_be_revived(world, paying):
    gate = world.gate(world.start(paying, quorum=3))
    decide(gate, actor=world.reviewer, approve=True, answer={"amount": 1})
    rename_account(world.reviewer, "renamed", actor="test")
    decide(gate, actor=world.second, approve=True, answer=TEN, amend=True)
    Vote.objects.update(void=False)
    with pytest.raises(Tampered, match="votes"):
        decide(gate, actor=world.third, approve=True, answer=TEN)


def test_the_sweep_approves_nothing_on_forged_votes_or_terms(world, payments):
    payments.rules(requiring(finance=1))
    forged, lowered = payments.gate(), payments.gate(review={"quorum": 2})
    Vote.objects.create(approval=forged, voter=payments.person("finance-1"), approves=True)
    payments.vote(lowered, "finance-1")
    Approval.objects.filter(pk=lowered.pk).update(review=lowered.review | {"quorum": 1})
    Approval.objects.filter(is_proposal=False).update(judge_at=timezone.now())
    world.sweep()
    assert [payments.vote(gate) for gate in (forged, lowered)] == ["pending", "pending"]


def test_a_rejected_gate_cannot_be_opened_again(world, payments):
    gate = payments.gate()
    put_back = copy_of(Approval, Suspension, Vote)
    payments.vote(gate, "finance-1", approve=False)
    put_back()
    with pytest.raises(Tampered, match="status"):
        payments.vote(gate, "finance-2")


def test_a_reported_gates_deadline_cannot_be_moved(world, payments, clock):
    gate = payments.gate(timeout=60)
    move_deadline(timezone.now() + timedelta(days=1))()
    clock.shift(61)
    with pytest.raises(Tampered, match="deadline"):
        payments.vote(gate, "finance-1")
    assert findings()[0].endswith("disagrees with the audit on: deadline.")


def test_an_advancers_bar_cannot_be_lifted_with_the_list_that_called_for_it(world, engine):
    [first] = engine.report(suspended({"first": {}}))
    decide(first, actor=world.reviewer, approve=True)
    [second] = engine.report(suspended({"second": {}}))
    second.bars.filter(name="reviewer").delete()
    Suspension.objects.update(advanced_by=[])
    with pytest.raises(Tampered, match="eligibility"):
        decide(second, actor=world.reviewer, approve=True)


def test_unblocking_a_gate_does_not_sign_an_edit(world, payments):
    gate = payments.gate(review={"quorum": 2, "exclude": ["newcomer"]})
    Suspension.objects.update(review={"quorum": 1})
    world.person("newcomer")
    world.sweep()
    with pytest.raises(Tampered, match="what was first filed"):
        payments.vote(gate, "finance-1")
    assert "something other than what was filed" in findings()[0]


def test_nor_does_filing_it_again(world, payments):
    gate = payments.gate(review={"quorum": 2})
    Notice.objects.all().delete()
    Bar.objects.all().delete()
    put_back = copy_of(Approval)
    sql("DELETE FROM approvals_approval")()
    Suspension.objects.update(review={"quorum": 1})
    Run.objects.update(unreconciled=True)
    world.sweep()
    again = Approval.objects.get()
    with pytest.raises(Tampered, match="what was first filed"):
        payments.vote(again, "finance-1")
    assert f"approval {gate.pk} is in the audit, but its record is gone" in " ".join(findings())
    # For the foreign keys, which are checked as the test ends.
    put_back()
    for model in (Notice, Bar, AuditEntry):
        model.objects.filter(approval=again).delete()


def test_a_missing_key_refuses_the_vote_only_until_it_is_supplied(world, paying, made, settings):
    run, old = world.start(paying), settings.SECRET_KEY
    settings.SECRET_KEY = "a-second-key"
    with pytest.raises(KeyMissing, match="COUNTERSIGN_RETIRED_KEYS"):
        world.approve(run, answer=TEN)
    settings.COUNTERSIGN_RETIRED_KEYS = [old]
    assert world.approve(run, answer=TEN).status == "completed"
    assert (made, findings()) == ([10], [])


def test_runs_under_a_key_that_is_lost_can_be_cancelled_and_started_again(
    world, paying, made, settings
):
    parent = world.start(lambda: child_run("paying"))
    child = world.advance(parent.children.get())
    settings.SECRET_KEY = "a-second-key"
    cancel_run(parent, actor=world.operator)
    child.refresh_from_db()
    assert (child.status, world.gates(child)) == ("cancelled", {})
    command("reseal_records", "--reason", "The old key is lost.")
    assert world.approve(world.start(paying), answer=TEN).status == "completed"
    assert (made, find_stuck(None)) == ([10], [])
    assert [finding.split()[0] for finding in findings()] == ["Key"]
