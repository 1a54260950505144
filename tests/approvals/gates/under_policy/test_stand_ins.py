"""Votes that a stand-in casts for someone else."""

import pytest

from approvals.accounts.groups import find_group, set_groups
from approvals.accounts.stand_ins import end_stand_in
from approvals.errors import AlreadyVoted, NotEligible, SelfDecision
from approvals.gates.decisions import decide
from approvals.models import Approval
from approvals.sweep import sweep
from tests.support.payments import progress, requiring
from tests.support.runs.outside_engine import suspended
from workflows.sdk import suspend_for

CFO, TWO_CFOS = {"groups": ["cfo"]}, {"groups": ["cfo"], "quorum": 2}


@pytest.fixture(autouse=True)
def deputy_for_cfo(payments):
    return payments.stand_in("deputy", for_="cfo")


def test_a_stand_in_fills_a_place_in_a_rule_or_in_the_gates_own_groups(payments):
    payments.rules(requiring(cfo=1))
    for gate in (payments.gate(), payments.gate(5, review=CFO)):
        assert payments.asked(gate, "deputy", "reviewer") == ["deputy"]
        assert payments.vote(gate, "deputy") == "approved"
        assert gate.deciders_shown == ["deputy for cfo"] and gate.deciders == ["deputy"]
        assert gate.approvers == [{"name": "deputy", "for": "cfo", "groups": ["cfo", "reviewers"]}]
        assert gate.run.audit.get(kind="approved").detail["for"] == "cfo"


def test_a_vote_is_in_ones_own_right_if_that_helps_unless_one_chooses(payments):
    payments.rules(requiring(deputy=1, cfo=1))
    own, chosen, plain = payments.gate(), payments.gate(), payments.gate(5)
    payments.vote(own, "deputy")
    payments.vote(chosen, "deputy", stands_for=payments.person("cfo"))
    payments.vote(plain, "deputy")
    cast = [str(gate.votes.get()) for gate in (own, chosen, plain)]
    assert cast == ["deputy", "deputy for cfo", "deputy"]
    assert payments.vote(chosen, "cfo-2") == "pending"  # One vote never fills both their places.

    with pytest.raises(NotEligible, match="not standing in for reviewer"):
        payments.vote(payments.gate(), "deputy", stands_for=payments.person("reviewer"))
    with pytest.raises(NotEligible, match="only vote as a stand-in"):
        payments.vote(payments.gate(5, review=CFO), "deputy", stands_for=payments.person("deputy"))


def test_the_two_never_count_as_two(payments):
    payments.stand_in("second", for_="cfo")
    first, other = payments.gate(review=TWO_CFOS), payments.gate(review=TWO_CFOS)
    payments.vote(first, "deputy")
    with pytest.raises(AlreadyVoted, match="Standing in for you, deputy has approved"):
        payments.vote(first, "cfo")
    payments.vote(other, "cfo")
    for gate, name in [(first, "second"), (other, "deputy")]:
        with pytest.raises(NotEligible, match="cfo, whom you stand in for, already has a vote"):
            payments.vote(gate, name)
        assert payments.asked(gate, "cfo", "deputy", "second", "cfo-2") == ["cfo-2"]


def test_a_person_can_overrule_their_stand_in(payments):
    gate = payments.gate(review=TWO_CFOS)
    payments.vote(gate, "deputy")
    assert payments.vote(gate, "cfo", approve=False) == "rejected"
    assert [(str(vote), vote.void) for vote in gate.votes.all()] == [
        ("deputy for cfo", True),
        ("cfo", False),
    ]


def test_both_peoples_bars_apply(payments):
    for barred, error in [("cfo", NotEligible), ("deputy", SelfDecision)]:
        for summary in ({"requestedBy": barred}, {"barred": [barred]}):
            gate = payments.gate(summary=summary, review=CFO)
            assert payments.asked(gate, "deputy") == []
            with pytest.raises(error):
                payments.vote(gate, "deputy")


def test_both_must_hold_review(payments):
    gate = payments.gate(review=CFO)
    set_groups(payments.person("cfo"), [find_group("cfo")], actor="test")
    assert payments.asked(gate, "deputy") == []
    with pytest.raises(NotEligible):
        payments.vote(gate, "deputy")


def test_stand_ins_do_not_chain(payments):
    payments.stand_in("second", for_="deputy")
    with pytest.raises(NotEligible):
        payments.vote(payments.gate(review=CFO), "second")


def test_a_vote_lapses_with_the_dates_and_its_person_is_asked_again(payments, clock):
    swept, unswept = payments.gate(review=TWO_CFOS), payments.gate(review=TWO_CFOS)
    for gate in (swept, unswept):
        payments.vote(gate, "deputy")
    clock.shift(25 * 3600)
    assert payments.vote(unswept, "cfo-2") == "pending"
    sweep()
    assert payments.asked(swept, "cfo", "deputy") == ["cfo"] and progress(swept).ballots == []
    assert swept.judge_at is None


def test_distinct_binds_both(payments):
    terms = {"review": CFO | {"distinct": True}}
    for run, (first, then) in enumerate([("deputy", "cfo"), ("cfo", "deputy")]):
        a, b = payments.report(suspended({"a": terms, "b": terms}), f"run-{run}")
        payments.vote(a, first)
        assert payments.asked(b, "cfo", "deputy") == []
        with pytest.raises(NotEligible):
            payments.vote(b, then)


def test_both_advance_the_run(world, payments):
    def twice():
        suspend_for("First?", review=CFO)
        suspend_for("Second?")

    run = world.approve(world.start(twice), by=payments.person("deputy"))
    gate = Approval.objects.get(run=run, status="pending")
    assert gate.requested_by == "deputy"
    for name in ("cfo", "deputy"):
        with pytest.raises(SelfDecision):
            decide(gate, actor=payments.person(name), approve=True)


def test_a_vote_in_a_rules_place_does_not_become_the_stand_ins_own(payments, deputy_for_cfo):
    payments.rules(requiring(cfo=1, finance=1))
    gate = payments.gate()
    payments.vote(gate, "deputy")
    end_stand_in(deputy_for_cfo, actor=deputy_for_cfo.person)
    assert payments.vote(gate, "finance") == "pending"
    assert [*map(str, progress(gate).ballots)] == ["finance"]
