"""Open gates follow a change of policy, or of the people who have voted."""

import pytest

from approvals.accounts.groups import find_group, set_groups
from approvals.errors import AlreadyClosed, Blocked, NotEligible, SelfDecision
from approvals.gates.decisions import decide
from approvals.gates.reconciliation import reconcile_run
from approvals.models import Approval, Notice
from approvals.policy import rejudging
from approvals.policy.proposals import propose
from approvals.sweep import sweep
from tests.support.payments import EDITABLE, HUGE, LARGE, kinds, progress, requiring
from tests.support.policies import governors
from tests.support.runs.outside_engine import suspended


@pytest.fixture
def left_to_the_sweep(monkeypatch):
    monkeypatch.setattr(rejudging, "AT_ONCE", 0)


def test_a_new_rule_applies_to_open_gates_and_tells_those_it_wants(payments):
    gate = payments.gate(review={"groups": ["legal"]})
    payments.rules(requiring(cfo=1))
    assert payments.asked(gate, "legal", "cfo", "reviewer") == ["legal", "cfo"]
    assert Notice.objects.filter(kind="wanted", approval=gate).count() == 1
    assert payments.vote(gate, "legal") == "pending"


def test_a_vote_does_not_wait_for_its_gate_to_be_judged_again(payments, left_to_the_sweep):
    large, huge, unclear = (payments.gate(amount) for amount in (500, 5000, None))
    payments.rules(requiring(cfo=1), HUGE)
    assert payments.vote(large, "reviewer") == "pending"
    with pytest.raises(AlreadyClosed, match="rejected by the rule “huge”"):
        payments.vote(huge, "cfo")
    assert payments.vote(huge) == "rejected"
    with pytest.raises(Blocked):
        payments.vote(unclear, "cfo")


def test_the_sweep_judges_what_a_change_left(payments, left_to_the_sweep, monkeypatch):
    gates = [payments.gate(5000) for _ in range(3)]
    payments.rules(HUGE)
    monkeypatch.setattr(rejudging, "A_SWEEP", 2)
    for closed in (2, 3):
        sweep()
        assert [payments.vote(gate) for gate in gates].count("rejected") == closed


def test_votes_that_now_suffice_close_the_gate_as_its_last_voters_decision(payments):
    payments.rules(LARGE)
    gate = payments.gate()
    payments.vote(gate, "finance-1")
    payments.vote(gate, "finance-2", comment="Fine.")
    payments.rules(requiring(finance=2))
    assert payments.vote(gate) == "approved" and kinds(gate)[-1] == "policy_met"
    assert (gate.decided_by.username, gate.comment, gate.rule) == ("finance-2", "Fine.", "")
    assert gate.deciders == [one["name"] for one in gate.approvers] == ["finance-1", "finance-2"]
    payments.redeem(gate, arguments={"amount": 500})


def test_a_gate_past_its_deadline_expires_and_is_not_approved(payments, clock):
    payments.rules(LARGE)
    gate = payments.gate(timeout=60)
    payments.vote(gate, "finance-1")
    clock.shift(61)
    payments.rules()
    assert payments.vote(gate) == "expired"


def test_a_vote_that_only_a_removed_rule_allowed_stops_counting(payments):
    payments.rules(requiring(cfo=1))
    gate = payments.gate(review={"groups": ["legal"]})
    payments.vote(gate, "cfo")
    payments.rules()
    assert payments.vote(gate) == "pending" and gate.votes.get().void
    assert (gate.needs, gate.wanted) == (None, "")


def test_a_standing_answer_that_is_now_denied_loses_its_votes_and_the_gate_stays(payments):
    payments.rules(requiring(cfo=1))
    gate = payments.gate(**EDITABLE)
    payments.vote(gate, "reviewer", answer={"amount": 5000})
    payments.rules(HUGE)
    assert payments.vote(gate) == "pending" and gate.votes.get().void
    assert payments.vote(gate, "reviewer", answer={"amount": 50}) == "approved"


def test_a_standing_answer_is_judged_by_the_new_rules(payments):
    payments.rules(requiring(cfo=1))
    gate = payments.gate(**EDITABLE)
    payments.vote(gate, "reviewer", answer={"amount": 500})
    payments.rules(requiring(when="call.arguments.amount > 1000", cfo=1))
    assert payments.vote(gate) == "approved" and gate.grants.get().arguments == {"amount": 500}


def test_a_gate_that_a_rule_blocks_keeps_its_votes_until_the_rule_is_fixed(payments):
    payments.rules(requiring(cfo=1))
    gate = payments.gate(review={"sla": 60})
    payments.vote(gate, "reviewer")
    payments.rules({"name": "embargo", "when": "call.arguments.country == 'XX'", "deny": "No."})
    reconcile_run(gate.run_id)
    assert payments.vote(gate) == "pending" and "embargo" in gate.blocked and not gate.escalate_at

    payments.rules(requiring(finance=1))
    assert progress(gate).own.is_met and gate.escalate_at and not gate.blocked
    assert kinds(gate) == ["filed", "voted", "blocked", "unblocked"]
    assert payments.vote(gate, "finance") == "approved"


def test_a_place_that_a_voter_no_longer_fills_is_asked_for_again(payments):
    payments.rules(requiring(finance=1, cfo=1))
    gate = payments.gate()
    payments.vote(gate, "finance-1")
    assert payments.asked(gate, "finance-2") == []
    set_groups(payments.person("finance-1"), [find_group("reviewers")], actor="test")
    sweep()
    assert payments.asked(gate, "finance-2") == ["finance-2"]
    assert Approval.objects.get(pk=gate.pk).judge_at is None


def test_a_later_report_of_whom_a_run_is_for_is_judged(payments):
    payments.rules({"name": "not for them", "when": "onBehalfOf == 'second'", "deny": "No."})
    [gate] = payments.report(suspended())
    payments.report(suspended(onBehalfOf="second"))
    sweep()
    assert payments.vote(gate) == "rejected"


def test_only_another_governor_decides_a_proposal_and_no_rule_does(world, payments):
    payments.rules({"name": "all", "when": "true", "deny": "No."})
    proposer, signer = governors(payments.workflow)
    set_groups(signer, [find_group("reviewers")], actor="test")
    payments.stand_in("reviewer", for_="signer")
    proposal = propose(payments.workflow, [], actor=proposer)

    assert payments.asked(proposal, "proposer", "signer", "reviewer") == ["signer"]
    with pytest.raises(SelfDecision):
        decide(proposal, actor=proposer, approve=True)
    with pytest.raises(NotEligible, match="govern"):
        decide(proposal, actor=world.reviewer, approve=True, stands_for=signer)
    assert payments.vote(proposal, "signer") == "approved"


def test_a_proposal_against_an_older_version_is_withdrawn_at_its_vote(payments, left_to_the_sweep):
    proposer, signer = governors(payments.workflow)
    outdated = propose(payments.workflow, [HUGE], actor=proposer)
    payments.rules(LARGE)
    with pytest.raises(AlreadyClosed, match="changed to version 1"):
        decide(outdated, actor=signer, approve=True)
    assert payments.vote(outdated) == "withdrawn"
