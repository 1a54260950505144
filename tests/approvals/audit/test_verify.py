import hashlib
import threading

import pytest
from django.db import connection
from django.utils import timezone

from approvals.accounts.aliases import move_alias, set_alias
from approvals.accounts.deactivation import deactivate_account
from approvals.accounts.groups import create_group
from approvals.accounts.permissions import permit
from approvals.accounts.profile import rename_account
from approvals.audit.chains import has_latest_key
from approvals.gates.decisions import decide, request_changes
from approvals.models import AccountsChain, Approval, AuditEntry, Bar, Comment, Grant, Vote
from approvals.runs import cancel_run, retry_run
from approvals.sdk import Review
from tests.support.racing import race
from tests.support.runs.audited import command, findings, finish, refund
from tests.support.runs.outside_engine import SAMPLES, sample, suspended
from tests.support.world import YES_OR_NO
from workflows.models import Blob, Event, Run, Suspension, WorkspaceFile
from workflows.sdk import parallel, step, suspend_for


def sql(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values)


def test_an_empty_installation_verifies(db):
    assert command("verify_audit") == "Audit entries checked: 0. Runs: 0. No findings.\n"


def test_every_way_that_a_native_run_goes_verifies(world, paid, clock):
    def gates():
        return parallel(
            a=lambda: suspend_for(1.0, YES_OR_NO, timeout=60, review=Review(quorum=2)),
            b=lambda: suspend_for(None, {"type": "string"}, connectors=["pay"]),
            c=lambda: suspend_for({}, review=Review(exclude=["newcomer"], groups=["Reviewers"])),
        )

    tries = []

    @step
    def flaky():
        tries.append(1)
        assert len(tries) > 1

    expiring, cancelled, rejected = (world.start(gates) for _ in range(3))
    decide(world.gate(expiring, "a"), actor=world.reviewer, approve=True)
    world.approve(cancelled, "b", answer="")
    cancel_run(cancelled, actor=world.operator)
    world.reject(rejected, "a")
    world.reject(rejected, "b", comment="No")
    retried = world.start(lambda: flaky())
    assert findings() == []

    world.person("newcomer")
    rename_account(world.reviewer, "renamed", actor="test")
    deactivate_account(world.reviewer, actor="test")
    retry_run(retried, actor=world.operator)
    assert findings() == []
    clock.shift(61)
    world.sweep()
    world.start(gates)
    sent_back = world.start(lambda: suspend_for({}, revisable=True))
    request_changes(world.gate(sent_back), actor=world.second, comment="Again")
    assert set(Approval.objects.values_list("status", flat=True)) == set(Approval.Status.values)
    assert findings() == []


def test_reported_runs_verify(world, engine):
    for path in sorted(SAMPLES.iterdir()):
        engine.report(sample(path.stem))
    attached = {"gate": [{"path": "plan.txt", "text": "the plan"}]}
    engine.report(suspended({"gate": {"responseSchema": 5}}), "files")
    (gate,) = engine.report(suspended(attachments=attached), "files")
    decide(gate, actor=world.reviewer, approve=True)
    engine.redeem(gate, arguments={"amount": 10})
    assert findings() == []

    assert WorkspaceFile.objects.filter(attached_to=gate.suspension).update(path="other.txt")
    assert "disagrees with the audit on: files." in findings()[0]


@pytest.mark.parametrize(
    "edit",
    [{"actor": "third"}, {"kind": "claimed"}, {"at": timezone.now()}, {"approval": None}],
    ids=lambda edit: next(iter(edit)),
)
def test_an_edited_entry_is_named(paid, edit):
    paid.audit.filter(seq=3).update(**edit)
    output = command("verify_audit")
    assert "Run refund/r-1: audit entry 3 was edited" in output
    assert "entry 4" not in output
    assert "exit 1" in output


def test_a_removed_entry_is_named(paid):
    paid.audit.filter(seq=3).delete()
    assert "Run refund/r-1: audit entry 3 was removed." in findings()


def test_reordered_entries_are_found(paid):
    for before, after in [(3, 99), (4, 3), (99, 4)]:
        paid.audit.filter(seq=before).update(seq=after)
    assert "Run refund/r-1: audit entry 3 was edited, moved or forged." in findings()


def test_a_cut_end_is_found_even_if_the_run_is_made_to_match(paid):
    paid.audit.filter(seq=paid.audit_length).delete()
    assert f"entry {paid.audit_length} was removed" in findings()[0]
    last = paid.audit.latest("seq")
    Run.objects.update(audit_length=last.seq, audit_head=last.hash, status="running")
    assert findings()[0] == (
        f"Run refund/r-1: the chain was not sealed at entry {last.seq}: "
        "its end was cut or replaced."
    )


def test_a_whole_chain_gone_is_found(paid):
    AuditEntry.objects.all().delete()
    AccountsChain.objects.all().delete()
    Run.objects.update(audit_length=0, audit_head="")
    assert set(findings()) > {
        "Account changes: the whole audit chain is gone.",
        "Run refund/r-1: the whole audit chain is gone.",
    }


def test_an_edited_permission_change_is_found(world, paid):
    permit(world.outsider, ["view"], [paid.workflow], actor="test")
    entry = AuditEntry.objects.filter(kind="permitted").first()
    AuditEntry.objects.filter(pk=entry.pk).update(detail=entry.detail | {"subject": "others"})
    assert findings() == [f"Account changes: audit entry {entry.seq} was edited, moved or forged."]


def swap_file(world):
    forged = hashlib.sha256(b"forged").hexdigest()
    Blob.objects.create(run=Run.objects.get(), digest=forged, content=b"forged")
    WorkspaceFile.objects.filter(version=1).update(digest=forged, size=6)


def edit_journal(world):
    ended = Event.objects.filter(type="suspension_ended")
    ended.update(data=ended.get().data | {"answer": {"amount": 900}})


def change(model, where=(), **values):
    return lambda world: model.objects.filter(*where).update(**values)


TAMPERING = [
    ("request", change(Approval, request={"payee": "other"})),
    ("title", change(Approval, title="Other")),
    ("response schema", change(Approval, response_schema={})),
    ("connectors", change(Approval, connectors=["pay"])),
    ("review terms", change(Approval, review={"quorum": 1})),
    ("answer", change(Approval, answer={"amount": 900})),
    ("comment", change(Approval, comment="")),
    ("status", change(Approval, status="rejected")),
    ("requester", change(Approval, requested_by="viewer")),
    ("eligibility", lambda world: Bar.objects.all().delete()),
    ("eligibility", change(Bar, name="outsider")),
    ("times", change(Approval, closed_at=None)),
    ("decider", lambda world: Approval.objects.update(decided_by=world.second)),
    ("votes", change(Vote, approves=False)),
    ("votes", change(Vote, void=False)),
    ("votes", change(Vote, comment="Other")),
    ("votes", lambda world: Vote.objects.filter(voter=world.second).update(voter=world.viewer)),
    ("votes", lambda world: Vote.objects.filter(void=True).delete()),
    ("comments", change(Comment, text="Other")),
    ("grants", change(Grant, [("entry", 0)], arguments={"amount": 900})),
    ("grants", change(Grant, [("entry", 2)], connector="pay")),
    ("grants", change(Grant, [("entry", 2)], retryable=True)),
    ("grants", lambda world: Grant.objects.create(approval=Approval.objects.get(), entry=3)),
    ("use of its grants", change(Grant, spent_at=None)),
    ("use of its grants", change(Grant, [("entry", 1)], digest="0" * 64)),
    ("files", swap_file),
    ("files", change(Suspension, workspace_version=2)),
    ("files", lambda world: WorkspaceFile.objects.all().delete()),
    ("workspace file plan.txt", change(Blob, content=b"forged")),
    ("workspace file plan.txt", lambda world: Blob.objects.all().delete()),
    ("answer in the journal", edit_journal),
    ("state of its suspension", change(Suspension, state="open")),
    ("input", change(Run, input={"payee": "other"})),
    ("starter", change(Run, started_by="viewer")),
    ("status", change(Run, status="failed")),
    ("purge date", change(Run, purged_at=timezone.now())),
    ("can no longer be read", lambda world: sql("UPDATE approvals_approval SET request = '{'")),
]


@pytest.mark.parametrize(("named", "tamper"), TAMPERING, ids=[name for name, _ in TAMPERING])
def test_a_record_that_disagrees_with_its_audit_is_found(world, paid, named, tamper):
    tamper(world)
    found = findings()
    assert found[0].startswith("Run refund/r-1: ")
    assert named in " ".join(found)


def test_a_gate_approved_in_the_database_is_found(world):
    world.start(refund, payee="x")
    Approval.objects.update(status="approved", decided_by=world.reviewer)
    assert "on: status, decider." in findings()[0]


@pytest.fixture
def unchecked(monkeypatch):
    """Votes are taken as version 0.1.0 took them, whose records still have to be verified."""
    monkeypatch.setattr("approvals.gates.integrity.require_as_filed", lambda *_: None)


def test_a_request_swapped_only_while_it_was_being_reviewed_is_found(world, unchecked):
    run = world.start(refund, payee="x")
    Approval.objects.update(request={"payee": "harmless"})
    finish(world, run)
    Approval.objects.update(request={"payee": "x"})
    assert "showed a reviewer something other than what was filed" in findings()[0]


@pytest.mark.parametrize("who", ["requester", "reviewer", "second"])
def test_a_bar_that_was_lifted_for_a_vote_is_found_whether_or_not_it_is_put_back(
    world, unchecked, who
):
    run = world.start(lambda: [suspend_for(1, review=Review(quorum=2)), suspend_for(2)])
    for voter in (world.reviewer, world.second):
        world.approve(run, by=voter)
    gate = world.gate(run)
    row = Approval.objects.filter(pk=gate.pk)
    lifted = gate.bars.get(name=who)
    lifted.delete()
    row.update(requested_by="", requester=None)
    world.approve(run, by=getattr(world, who))
    row.update(requested_by=gate.requested_by)
    assert "on: eligibility." in findings()[0]
    lifted.save()
    (found,) = findings()
    assert found.endswith(f"approval {gate.pk} was decided by someone who was barred from it.")


def test_an_outside_runs_starters_are_held_to_the_audit(world, engine):
    set_alias(world.third, "octocat", actor="test")
    gates = {"early": {}, "late": {"review": {"quorum": 2}}}
    early, late = engine.report(suspended(gates, startedBy="octocat"))
    decide(early, actor=world.reviewer, approve=True)
    decide(late, actor=world.reviewer, approve=True)
    engine.report(suspended(gates, onBehalfOf="reviewer"))
    move_alias("octocat", world.viewer, actor="test")
    assert findings() == []

    for name in ("octocat", "reviewer", "third"):
        lifted = late.bars.get(name=name)
        lifted.delete()
        assert "on: eligibility." in findings()[0]
        lifted.save()
    for voter in (world.second, world.person("fourth", groups=["reviewers"])):
        decide(late, actor=voter, approve=True)
    assert findings() == []

    Run.objects.update(started_by="outsider")
    assert "on: starter." in findings()[0]
    Run.objects.update(started_by="octocat", starters=["octocat", "reviewer"])
    assert "on: starter." in findings()[0]


def test_an_unreadable_run_does_not_hide_its_neighbours(world, paid):
    other = world.start(refund, run_id="r-2", payee="x")
    sql("UPDATE approvals_auditentry SET detail = '[]' WHERE run_id = %s", paid.pk)
    other.approvals.update(title="Other")
    assert [finding.split(":")[0] for finding in findings()] == ["Run refund/r-1", "Run refund/r-2"]


def test_rows_deleted_past_their_foreign_keys_are_found(world, paid):
    sql("DELETE FROM workflows_run")
    found = findings()
    Run.objects.bulk_create([paid])
    assert found[1].startswith("Audit entries: the run that they belong to was deleted")


def test_a_chain_survives_a_new_secret_key(world, settings):
    old = settings.SECRET_KEY
    run = world.start(refund, payee="x")
    settings.SECRET_KEY, settings.COUNTERSIGN_RETIRED_KEYS = "a-second-key,with-a-comma", [old]
    finish(world, run)
    settings.COUNTERSIGN_RETIRED_KEYS = []
    (missing,) = findings()
    assert "Add the earlier SECRET_KEY to COUNTERSIGN_RETIRED_KEYS" in missing

    settings.COUNTERSIGN_RETIRED_KEYS = [*settings.SECRET_KEY.split(","), old]
    settings.SECRET_KEY = "a-third-key"
    assert findings() == []
    assert has_latest_key()
    run.audit.filter(seq=1).update(actor="viewer")
    assert "entry 1 was edited" in findings()[0]


def test_live_runs_give_no_false_finding(world, transactional_db):
    workflow, done = world.define(refund), threading.Event()

    def work():
        try:
            for number in range(12):
                finish(world, world.start(workflow, payee=str(number)))
                create_group(f"group {number}", actor="test")
        finally:
            done.set()

    def watch():
        passes = []
        while not done.is_set():
            passes.append(findings())
        return passes

    _, passes = race(work, watch)
    assert len(passes) > 1
    assert not any(passes)
