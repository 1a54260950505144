"""The console shows what policies and stand-ins did, and changes no policy."""

from approvals.accounts.groups import find_group
from approvals.accounts.permissions import permit
from approvals.models import Approval, Charge, Policy, StandIn
from tests.support.policies import set_policy
from tests.support.stand_ins import TIERS, allowed_by_rule, named, officers
from tests.support.web.accounts import ask, signed_in
from tests.support.web.pages import words

from .conftest import address, as_staff, last_entry, listed
from .test_access import changes_of, said, take_away

DAYS = {"first_day": "today", "last_day": "today"}


def test_gates_that_a_rule_closed_are_listed_with_their_charges(world, console):
    gate = allowed_by_rule(world)
    world.start(ask)
    page = console.get(address(Approval), {"policy": "rule"})
    assert listed(page) == [str(gate.pk)] and "The rule “small”" in words(page)
    assert len(listed(console.get(address(Approval), {"policy": "proposals"}))) == 1
    assert "small 5 Tip" in words(console.get(address(Charge)))
    assert "call.connector" in words(console.get(address(Policy.objects.get())))
    stranger = as_staff(world.outsider)
    assert [listed(stranger.get(address(model))) for model in (Policy, Charge)] == [[], []]


def test_a_superuser_names_and_ends_a_stand_in_but_is_never_it(world, root):
    console = signed_in(root)  # It takes a fresh sign-in.
    permit(root, ["review"], [world.define(ask)], actor="test")
    naming = address(world.reviewer, "name-stand-in")
    assert console.post(naming, DAYS | {"stand_in": "root"}).status_code == 400
    _, message = said(console.post(naming, DAYS | {"stand_in": "second"}))
    assert message.startswith("second stands in for reviewer from ")
    console.post(address(StandIn.objects.get(), "end"))
    assert last_entry() == ("stand_in_ended", "root")
    assert listed(console.get(address(StandIn), {"show": "current"})) == []
    for person in (world.reviewer, world.second):
        assert ("stand_in_named", "reviewer") in changes_of(console, person)


def test_a_vote_for_another_says_so(world, console):
    cfo, clerk = officers(world)
    set_policy(workflow := world.define(ask), TIERS)
    named(cfo, world.reviewer)
    gate = world.gate(run := world.start(workflow))
    world.approve(world.approve(run), by=clerk)
    assert "reviewer for cfo, clerk" in words(console.get(address(gate)))


def test_emptying_a_group_names_the_gates_whose_rules_need_it(world, console):
    cfo, _ = officers(world)
    set_policy(workflow := world.define(ask), TIERS)
    world.start(workflow)
    _, text = said(console.post(address(find_group("cfo"), "members"), {"shown": cfo.pk}))
    assert "too few people to decide them (1)" in text


def test_a_superuser_does_not_keep_govern_as_a_superuser(world, root, console):
    permit(root, ["govern"], [workflow := world.define(ask)], actor="test")
    assert "still has" not in take_away(console, root, workflow, "govern")[1]
