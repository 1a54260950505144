"""A distinct gate binds the runs above and below its own, and none beside it."""

import pytest

from approvals.access import access_of
from approvals.errors import NotEligible
from approvals.gates.decisions import decide
from approvals.gates.eligibility import awaiting, eligible_people
from approvals.gates.too_few_reviewers import shortages
from approvals.models import Approval, Vote
from approvals.sdk import Review
from tests.support.racing import race
from tests.support.runs.audited import findings
from tests.support.runs.corrections import settle
from workflows.sdk import child_run, parallel, suspend_for

TREE = {"top": ["left", "right"], "left": ["leaf"], "right": [], "leaf": []}


def node(name: str):
    def gate():
        return suspend_for(name, title=name, review=Review(quorum=3, distinct=True))

    children = {child: lambda c=child: child_run("node", {"name": c}) for child in TREE[name]}
    return parallel({"gate": gate, **children})


def family(world):
    run = world.start(node, name="top")
    settle(world)
    return {g.title: g for g in Approval.objects.filter(pk__gte=world.gate(run).pk)}


@pytest.mark.parametrize(
    ("approved", "left"),
    [("top", set()), ("left", {"right"}), ("leaf", {"right"}), ("right", {"left", "leaf"})],
)
def test_an_approval_rules_its_voter_out_above_and_below(world, approved, left):
    gates = family(world)
    assert gates.keys() == TREE.keys()
    decide(gates[approved], actor=world.reviewer, approve=True)
    ruled_out = gates.keys() - left - {approved}

    inbox = Approval.objects.filter(awaiting(access_of(world.reviewer)))
    assert {gate.title for gate in inbox} == left
    people = eligible_people(gates.values())
    assert {gate.title for gate in people if world.reviewer not in people[gate]} == ruled_out
    assert shortages(Approval.objects.all()).keys() == {gates[name].pk for name in ruled_out}
    for name in ruled_out:
        with pytest.raises(NotEligible, match="needs a different person"):
            decide(gates[name], actor=world.reviewer, approve=True)
    assert findings() == []


def test_one_person_cannot_approve_a_parent_and_its_child_at_once(world, transactional_db):
    gates = family(world)
    for person in (world.reviewer, world.second, world.third):
        both = (gates["left"], gates["leaf"])
        race(*(lambda g=gate, p=person: decide(g, actor=p, approve=True) for gate in both))
        assert Vote.objects.filter(voter=person).count() == 1
