"""`require` rules, at filing and at each vote."""

from itertools import permutations

import pytest

from approvals.accounts.aliases import set_alias
from approvals.accounts.groups import find_group, set_groups
from approvals.errors import NotEligible, SelfDecision
from approvals.models import Approval, Notice
from approvals.policy.needs import progress_of, rules_behind
from tests.support.payments import EDITABLE, HUGE, LARGE, kinds, progress, requiring
from workflows.errors import InvalidAnswer


def test_a_gate_waits_for_every_place_in_any_order(payments):
    payments.rules(LARGE)
    for *first, last in permutations(["finance-cfo", "finance-1", "finance-2"]):
        gate = payments.gate()
        assert payments.vote(gate, *first) == "pending" and not gate.grants.exists()
        assert payments.vote(gate, last) == "approved" and gate.grants.count() == 1
        assert gate.deciders == [*first, last] and gate.decided_by.username == last


def test_one_vote_counts_toward_every_rule_and_the_gates_own_terms(payments):
    payments.rules(requiring("a", finance=1), requiring("b", cfo=1))
    gate = payments.gate(review={"groups": ["legal"]})
    assert payments.vote(gate, "finance-cfo-legal") == "approved"
    assert gate.approvers == [
        {"name": "finance-cfo-legal", "groups": ["cfo", "finance", "legal", "reviewers"]}
    ]
    assert gate.run.audit.get(kind="approved").detail["approvers"] == gate.approvers


def test_a_rule_only_adds_to_the_gates_own_terms(payments):
    payments.rules(requiring(cfo=1))
    gate = payments.gate(review={"groups": ["legal"]})
    with pytest.raises(NotEligible, match="Only members of legal or cfo"):
        payments.vote(gate, "finance")
    assert payments.vote(gate, "cfo-1", "cfo-2") == "pending"
    assert payments.vote(gate, "legal") == "approved"

    with pytest.raises(NotEligible):
        payments.vote(payments.gate(5, review={"groups": ["legal"]}), "cfo-1")


def test_a_rule_lifts_no_bar(payments):
    payments.rules(requiring(cfo=1))
    cfo = payments.person("cfo")
    with pytest.raises(SelfDecision):
        payments.vote(payments.gate(summary={"requestedBy": cfo.username}), "cfo")


def test_a_gate_that_no_rule_matches_is_as_it_would_be_with_no_policy(payments):
    payments.rules(LARGE, HUGE)
    gate = payments.gate(50)
    assert (gate.needs, gate.wanted, gate.policy_version) == (None, "", 1)
    assert payments.vote(gate, "reviewer") == "approved" and kinds(gate) == ["filed", "approved"]


def test_the_inbox_asks_only_those_who_would_bring_it_nearer(payments):
    payments.rules(LARGE)
    gate, people = payments.gate(), ("reviewer", "finance-3", "cfo")
    assert payments.asked(gate, *people) == ["finance-3", "cfo"]
    assert payments.vote(gate, "second", "finance-1", "finance-2") == "pending"
    assert payments.asked(gate, *people) == ["cfo"]

    [rule] = progress(gate).rules
    filled = [([*map(str, one.by)], one.open) for one in rule.places]
    assert filled == [(["finance-1", "finance-2"], 0), ([], 1)]
    assert rules_behind(gate)[rule.name].when == LARGE["when"]
    assert not Notice.objects.filter(kind="wanted").exists()


def test_anyone_is_asked_while_the_quorum_is_more_than_the_rules_would_bring(payments):
    payments.rules(requiring(cfo=1))
    gate = payments.gate(review={"quorum": 2})
    assert payments.asked(gate, "reviewer", "cfo") == ["reviewer", "cfo"]
    payments.vote(gate, "second")
    assert payments.asked(gate, "reviewer", "cfo") == ["cfo"]


def test_groups_count_as_they_stand_at_approval(payments):
    payments.rules(requiring(finance=2))
    gate = payments.gate()
    payments.vote(gate, "finance-1")
    set_groups(payments.person("finance-1"), [find_group("reviewers")], actor="test")
    assert payments.vote(gate, "finance-2") == "pending"
    assert payments.vote(gate, "finance-3") == "approved"

    set_groups(payments.person("finance-2"), [], actor="test")
    assert progress(gate).is_met


def test_an_amount_that_a_reviewer_supplies_is_judged_at_each_vote(payments):
    payments.rules(requiring(cfo=1))
    small, large = payments.gate(**EDITABLE), payments.gate(review={"quorum": 2}, **EDITABLE)
    assert "for the reviewer to supply" in progress(small).rules[0].why
    assert payments.vote(small, "reviewer", answer={"amount": 5}) == "approved"

    payments.vote(large, "reviewer", answer={"amount": 5})
    assert progress(large).rules == []
    raised = {"answer": {"amount": 500}, "amend": True}
    assert payments.vote(large, "second", "third", **raised) == "pending"
    assert [(rule.name, rule.why) for rule in progress(large).rules] == [("large", "")]
    assert payments.vote(large, "cfo", answer={"amount": 500}) == "approved"


@pytest.mark.parametrize(("amount", "words"), [(5000, "That is too much."), ([], "might forbid")])
def test_an_answer_that_a_rule_would_deny_is_refused(payments, amount, words):
    payments.rules(HUGE)
    gate = payments.gate(**EDITABLE)
    with pytest.raises(InvalidAnswer, match=words):
        payments.vote(gate, "reviewer", answer={"amount": amount})
    assert not gate.votes.exists()
    assert payments.vote(gate, "reviewer", answer={"amount": 5}) == "approved"


@pytest.mark.parametrize(
    ("terms", "why"),
    [({"connectors": ["pay"]}, "might match"), ({"amount": None}, "could not be evaluated")],
)
def test_a_rule_that_might_match_or_cannot_be_evaluated_applies(payments, terms, why):
    payments.rules(requiring(cfo=1))
    gate = payments.gate(**terms)
    assert why in progress(gate).rules[0].why
    assert payments.vote(gate, "reviewer") == "pending"
    assert payments.vote(gate, "cfo") == "approved"


@pytest.mark.parametrize("variable", ["requestedBy", "onBehalfOf"])
def test_an_alias_gets_round_no_rule(world, payments, variable):
    set_alias(world.second, "deputy", actor="test")
    payments.rules(requiring(when=f"{variable} == 'second'", cfo=1))
    assert payments.vote(payments.gate(summary={variable: "Deputy"}), "reviewer") == "pending"
    assert payments.vote(payments.gate(), "reviewer") == "approved"


def test_one_person_rejects_whatever_the_rules_require(payments):
    payments.rules(LARGE)
    gate = payments.gate()
    payments.vote(gate, "finance-1")
    assert payments.vote(gate, "cfo", approve=False) == "rejected" and gate.deciders == ["cfo"]


def test_the_progress_of_many_gates_takes_a_few_queries(payments, django_assert_max_num_queries):
    payments.rules(LARGE)
    payments.stand_in("deputy", for_="cfo")
    for _ in range(4):
        payments.vote(payments.gate(review={"distinct": True}), "finance-1", "deputy")
    gates = list(Approval.objects.filter(is_proposal=False))
    with django_assert_max_num_queries(6):
        assert [one.least_more for one in progress_of(gates).values()] == [1] * 4
