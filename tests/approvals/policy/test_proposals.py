from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.db import connection

from approvals.accounts.changes import locked_accounts
from approvals.accounts.permissions import permit, unpermit
from approvals.accounts.profile import set_superuser
from approvals.errors import (
    AlreadyClosed,
    Forbidden,
    InvalidPolicy,
    NotEligible,
    PolicyChanged,
    SelfDecision,
)
from approvals.gates.decisions import decide
from approvals.models import Approval, AuditEntry, Policy
from approvals.policy import proposals
from approvals.policy.proposals import latest, propose, withdraw
from approvals.runs import cancel_run
from approvals.stuck.detection import find_stuck
from tests.support.policies import governors, set_policy
from tests.support.processes import wait_for
from tests.support.racing import elsewhere, race
from tests.support.runs.outside_engine import engine as engine
from tests.support.runs.outside_engine import suspended
from tests.support.world import SECRET
from workflows.errors import InvalidInput, RunConflict, SecretDetected
from workflows.models import Run
from workflows.store.locking import locked
from workflows.validation.values import digest


def denying(reason="No."):
    return [{"name": "all", "when": "true", "deny": reason}]


@pytest.fixture
def workflow(engine, world):
    world.proposer, world.signer = governors(engine.workflow)
    return engine.workflow


def state(approval):
    found = Approval.objects.get(pk=approval.pk)
    return found.status, found.run.status


def test_a_change_takes_effect_when_another_governor_approves_it(world, workflow):
    proposal = propose(workflow, denying(), actor=world.proposer, comment=" Why not. ")
    assert proposal.request == {"baseVersion": 0, "rules": denying(), "comment": "Why not."}
    world.sweep()
    assert (state(proposal), latest(workflow.pk)) == (("pending", "suspended"), (0, []))
    assert not find_stuck(None)

    decide(proposal, actor=world.signer, approve=True)
    assert (state(proposal), latest(workflow.pk)) == (("approved", "completed"), (1, denying()))
    kinds = AuditEntry.objects.filter(run=proposal.run).order_by("seq").values_list("kind")
    assert [kind for (kind,) in kinds] == ["policy_proposed", "filed", "approved", "run_completed"]
    entry = AuditEntry.objects.get(kind="policy_changed")
    assert (entry.actor, entry.detail["proposedBy"]) == ("signer", "proposer")
    assert (entry.detail["version"], entry.detail["rules"]) == (1, digest(denying()))


def test_no_rule_judges_a_proposal_and_no_rules_is_a_version_too(workflow):
    set_policy(workflow, denying())
    set_policy(workflow, [])
    assert latest(workflow.pk) == (2, [])


def test_a_rejected_proposal_changes_nothing(world, workflow):
    proposal = propose(workflow, denying(), actor=world.proposer)
    decide(proposal, actor=world.signer, approve=False)
    assert (state(proposal), latest(workflow.pk)) == (("rejected", "rejected"), (0, []))


def test_only_a_person_with_govern_proposes(world, workflow):
    set_superuser(world.second, True, actor="test")
    permit(world.bot, ["govern"], [workflow], actor="test")
    for actor in (world.reviewer, world.operator, world.second, world.bot):
        with pytest.raises(Forbidden):
            propose(workflow, denying(), actor=actor)
    assert not Run.objects.exists()


def test_only_another_person_with_govern_decides(world, workflow):
    set_superuser(world.second, True, actor="test")
    permit(world.bot, ["govern"], [workflow], actor="test")
    proposal = propose(workflow, denying(), actor=world.proposer)
    with pytest.raises(SelfDecision):
        decide(proposal, actor=world.proposer, approve=True)
    for actor in (world.reviewer, world.second, world.bot):
        with pytest.raises(NotEligible):
            decide(proposal, actor=actor, approve=True)
    assert not Policy.objects.exists()


@pytest.mark.parametrize(
    ("rules", "options", "error"),
    [
        ([{"name": "bad", "when": "1 +", "deny": "No."}], {}, InvalidPolicy),
        ([], {}, InvalidInput),
        (denying(), {"base_version": 1}, PolicyChanged),
        (denying(SECRET), {}, SecretDetected),
        (denying(), {"comment": SECRET}, SecretDetected),
    ],
)
def test_a_refused_proposal_leaves_nothing(world, workflow, rules, options, error):
    with pytest.raises(error):
        propose(workflow, rules, actor=world.proposer, **options)
    assert not Run.objects.exists()


def test_open_proposals_are_limited_and_a_repeat_is_the_same_one(world, workflow):
    made = [
        propose(workflow, denying(f"No {n}."), actor=world.proposer)
        for n in range(proposals.MOST_PENDING)
    ]
    assert propose(workflow, denying("No 3."), actor=world.proposer) == made[3]
    with pytest.raises(InvalidInput, match="limit of 20 open proposals"):
        propose(workflow, denying("No 3."), actor=world.signer)


def test_a_proposal_against_an_older_version_is_withdrawn(world, workflow):
    older = propose(workflow, denying("Older."), actor=world.proposer)
    set_policy(workflow, denying())
    assert state(older) == ("withdrawn", "cancelled")
    with pytest.raises(AlreadyClosed, match="changed to version 1 after this was proposed"):
        decide(older, actor=world.signer, approve=True)
    newer = propose(workflow, denying("Newer."), actor=world.proposer, base_version=1)
    world.sweep()
    assert list(proposals.pending(workflow)) == [newer]


def test_a_proposal_is_withdrawn_by_its_proposer_or_a_governor(world, workflow):
    first, second, third = (propose(workflow, denying(n), actor=world.proposer) for n in "abc")
    with pytest.raises(Forbidden):
        withdraw(first, actor=world.reviewer)
    assert withdraw(first, actor=world.signer).withdrawn_because == "signer withdrew it."
    with pytest.raises(AlreadyClosed):
        withdraw(first, actor=world.signer)
    cancel_run(second.run, actor=world.proposer)
    unpermit(world.proposer, ["govern"], [workflow], actor="test")
    withdraw(third, actor=world.proposer)
    assert {state(one) for one in (first, second, third)} == {("withdrawn", "cancelled")}


def test_managing_runs_gives_no_veto_over_a_proposal(world, workflow):
    proposal = propose(workflow, denying(), actor=world.proposer)
    permit(world.reviewer, ["manage"], [workflow], actor="test")
    set_superuser(world.second, True, actor="test")
    for manager in (world.reviewer, world.second):
        with pytest.raises(Forbidden, match="govern"):
            cancel_run(proposal.run, actor=manager)
    cancel_run(proposal.run, actor=world.signer)
    assert state(proposal) == ("withdrawn", "cancelled")


def test_a_governor_cannot_withdraw_an_ordinary_gate(world, workflow, engine):
    [gate] = engine.report(suspended())
    with pytest.raises(InvalidInput):
        withdraw(gate, actor=world.proposer)


def test_no_engine_can_report_to_a_proposals_run(world, workflow, engine):
    proposal = propose(workflow, denying(), actor=world.proposer)
    with pytest.raises(RunConflict, match="is a proposal"):
        engine.report({"status": "completed"}, proposal.run.run_id)
    assert state(proposal) == ("pending", "suspended")
    [lookalike] = engine.report(suspended({"policy": proposal.request}), "policy-change-1")
    decide(lookalike, actor=world.reviewer, approve=True)
    assert not Policy.objects.exists()


def test_of_two_racing_approvals_one_takes_effect(transactional_db, world, workflow):
    for version in range(1, 4):
        one = propose(workflow, denying(f"One {version}."), actor=world.proposer)
        other = propose(workflow, denying(f"Other {version}."), actor=world.signer)
        outcomes = race(
            lambda one=one: decide(one, actor=world.signer, approve=True),
            lambda other=other: decide(other, actor=world.proposer, approve=True),
        )
        [winner] = [outcome for outcome in outcomes if not isinstance(outcome, AlreadyClosed)]
        assert latest(workflow.pk) == (version, winner.request["rules"])
        assert sorted(state(each)[0] for each in (one, other)) == ["approved", "withdrawn"]


def test_a_proposal_that_races_its_repeat_is_filed_once(transactional_db, world, workflow):
    assert len({*race(*[lambda: propose(workflow, denying(), actor=world.proposer)] * 4)}) == 1


if connection.vendor == "postgresql":

    def test_approving_one_waits_for_the_accounts_before_it_locks_anything_else(
        transactional_db, world, workflow
    ):
        """A change to an account goes on to lock runs, so the other order would deadlock."""
        proposal = propose(workflow, denying(), actor=world.proposer)
        approve = partial(decide, proposal, actor=world.signer, approve=True)
        with ThreadPoolExecutor(1) as thread, locked_accounts():
            approving = thread.submit(elsewhere, approve)
            wait_for(_is_waited_for, "the approval to wait")
            with locked(proposal.run_id, wait=False):
                pass
        assert approving.result().status == "approved"

    def _is_waited_for():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone()
