"""Stuck follows the policy."""

import random
from itertools import permutations

import pytest

from approvals.access import Access
from approvals.accounts.deactivation import deactivate_account
from approvals.accounts.groups import find_group, set_groups
from approvals.accounts.stand_ins import end_stand_in
from approvals.gates.decisions import decide
from approvals.gates.eligibility import RuledOut
from approvals.gates.shortfalls import Reviewers
from approvals.models import Account, Approval
from approvals.policy.needs import Progress
from approvals.policy.proposals import propose
from approvals.sdk import answered, connector
from approvals.stuck.detection import find_stuck
from approvals.stuck.reasons import Reason
from tests.support.policies import governors, set_policy
from tests.support.runs.outside_engine import Engine, suspended
from tests.support.stand_ins import TIERS, named, officers
from tests.support.web.accounts import ask
from tests.support.world import YES_OR_NO
from workflows.sdk import suspend_for

LARGE = [TIERS[0] | {"when": "call.arguments.amount > 100"}]


@connector("wire")
def wire(amount):
    return "sent"


@pytest.fixture
def workflow(world):
    world.cfo, world.clerk = officers(world)
    set_policy(workflow := world.define(ask), TIERS)
    return workflow


def test_a_rule_that_too_few_can_meet_is_named_with_who_is_lacking(world, workflow):
    world.start(workflow)
    run = world.start(workflow, on_behalf_of="cfo")
    named(world.cfo, world.reviewer)  # The bar is theirs too.
    [stuck] = find_stuck(None)
    assert (stuck.run, stuck.reason, stuck.cause) == (run, Reason.TOO_FEW_PEOPLE, "policy")
    assert stuck.why.startswith("The rule “large” needs ")
    assert stuck.why.endswith("It is 1 short, since too few people in cfo can decide this gate.")
    assert "cfo (had the run started for them)" in stuck.detail
    assert "groups that are short" in stuck.remedy.how
    world.person("deputy", groups=["reviewers", "cfo"])
    assert find_stuck(None) == []


def test_one_person_and_their_stand_in_do_not_fill_two_places(world, workflow):
    set_groups(world.cfo, map(find_group, ["reviewers", "cfo", "finance"]), actor="test")
    named(world.cfo, world.reviewer)
    gate = world.gate(world.start(workflow))
    assert deactivate_account(world.clerk, actor="test") == [gate]
    assert deactivate_account(world.third, actor="test") == []  # They could fill no place.
    [stuck] = find_stuck(None)
    assert "too few people in finance or cfo" in stuck.why


def test_a_stand_in_who_gave_up_their_own_place_strands_the_gate_until_that_ends(world, workflow):
    row = named(world.cfo, world.clerk)
    world.approve(world.start(workflow), by=world.clerk, stands_for=world.cfo)
    [stuck] = find_stuck(None)
    assert "too few people in finance can" in stuck.why
    assert "clerk (voted as a stand-in for cfo)" in stuck.detail
    end_stand_in(row, actor=world.clerk)
    assert find_stuck(None) == []


def test_a_rule_that_a_smaller_answer_would_escape_strands_nothing_until_it_is_given(world):
    def editable():
        schema = {"type": "object", "properties": {"amount": {"type": "number"}}}
        return suspend_for({}, schema, connectors=[wire.call(answered())])

    cfo, clerk = officers(world)
    set_policy(workflow := world.define(editable), LARGE)
    run = world.start(workflow, on_behalf_of=cfo.username)
    assert find_stuck(None) == []
    world.approve(run, by=clerk, answer={"amount": 500})
    assert [stuck.cause for stuck in find_stuck(None)] == ["policy"]


def test_a_proposal_needs_another_governor(world, workflow):
    proposer, signer = governors(workflow)
    proposal = propose(workflow, [], actor=proposer)
    assert find_stuck(None) == []
    assert deactivate_account(signer, actor="test") == [proposal]
    [stuck] = find_stuck(None)
    assert stuck.detail.endswith("No other active person has the govern permission.")
    assert "govern permission" in stuck.remedy.how


def test_a_deny_that_cannot_be_evaluated_is_for_a_governor(world, workflow):
    set_policy(workflow, [{"name": "embargo", "when": "request.country == 'XX'", "deny": "No."}])
    world.start(workflow)
    [stuck] = find_stuck(None)
    assert (stuck.reason, "embargo" in stuck.why) == (Reason.BLOCKED, True)
    assert stuck.remedy.who == "Someone who governs this workflow"


def closed_today(wait, call_next):
    raise RuntimeError("The office is closed.")


def test_a_reported_gate_that_middleware_blocks_can_be_asked_about_again(world, settings):
    settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE = [f"{__name__}.closed_today"]
    Engine(world).report(suspended({"gate": {}}))
    [stuck] = find_stuck(None)
    assert (stuck.reason, "Reconcile" in stuck.remedy.how) == (Reason.BLOCKED, True)


def test_a_call_that_the_policy_refuses_has_its_own_remedy(world):
    def paying():
        suspend_for({}, YES_OR_NO, connectors=[wire.call(500)])
        return wire(500)

    officers(world)
    run = world.start(paying)
    decide(world.gate(run), actor=world.reviewer, approve=True)
    set_policy(run.workflow, LARGE)
    world.advance(run)
    [stuck] = find_stuck(None)
    assert (stuck.reason, "under the policy" in stuck.remedy.how) == (Reason.STALLED, True)


def test_a_shortfall_is_found_exactly_when_no_seating_exists():
    rng, groups, outcomes = random.Random(0), ["a", "b", "c"], set()
    for _ in range(300):
        places = [
            {"count": rng.randint(1, 2), "groups": rng.sample(groups, rng.randint(1, 2))}
            for _ in range(rng.randint(1, 2))
        ]
        rule = {"name": "rule", "require": places}
        needs = {"rules": [rule], "groups": groups, "notes": [], "allowedBy": []}
        people = [
            Access(Account(pk=pk), True, True, names={str(pk)}, held={"review": {1}})
            for pk in range(1, 7)
        ]
        for person in people:
            person.groups = set(rng.sample(groups, rng.randint(0, 2)))
        seats = [set(place["groups"]) for place in places for _ in range(place["count"])]
        can_be_met = any(
            all(person.groups & seat for person, seat in zip(seated, seats, strict=True))
            for seated in permutations(people[1:], len(seats))
        )
        progress = Progress(Approval(workflow_id=1, needs=needs), [])
        found = Reviewers(people).shortfalls(progress, RuledOut({"1": "excluded"}, ()))
        assert bool(found) != can_be_met, (places, [person.groups for person in people])
        outcomes.add(can_be_met)
    assert outcomes == {True, False}
