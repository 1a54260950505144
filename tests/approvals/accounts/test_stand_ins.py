"""Naming and ending stand-ins, and what else a change to accounts does to votes and policies."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from approvals.access import access_of, access_of_each
from approvals.accounts import groups
from approvals.accounts.aliases import set_alias
from approvals.accounts.deactivation import deactivate_account, reactivate_account
from approvals.accounts.permissions import permit, unpermit
from approvals.accounts.stand_ins import end_stand_in
from approvals.errors import Forbidden
from approvals.gates import bars
from approvals.gates.eligibility import awaiting
from approvals.models import Account, Approval, StandIn, Vote
from approvals.policy.proposals import propose
from tests.support.policies import governors, set_policy
from tests.support.stand_ins import DAY, TIERS, named, officers
from tests.support.web.accounts import ask, audited
from workflows import limits
from workflows.errors import InvalidInput


@pytest.fixture(autouse=True)
def workflow(world):
    return world.define(ask)


def test_it_holds_from_its_start_until_its_end(world, clock):
    row = named(world.reviewer, world.second, starts=1, ends=2)
    assert access_of(world.second).stands_for == {}
    clock.shift(DAY)
    assert access_of(world.second).stands_for == {world.reviewer.pk: row.ends_at}
    for access in (access_of(world.second), access_of_each([world.second, world.third])[0]):
        [principal] = access.principals
        assert (principal.account, principal.groups) == (world.reviewer, {"reviewers"})
    clock.shift(DAY)
    assert access_of(world.second).principals == []


def test_it_waits_while_the_person_is_held_after_a_restore(world):
    named(world.reviewer, world.second)
    Account.objects.filter(pk=world.reviewer.pk).update(is_held=True)
    assert access_of(world.second).stands_for == {}


def test_only_the_person_or_a_superuser_names_one(world):
    with pytest.raises(Forbidden, match="Only reviewer or a superuser"):
        named(world.reviewer, world.second, by=world.third)
    named(world.reviewer, world.second, by=world.person("root", superuser=True))
    [entry] = audited("stand_in_named")
    assert (entry["actor"], entry["subject"], entry["standIn"]) == ("root", "reviewer", "second")


def test_a_superuser_never_names_themselves(world):
    root = world.person("root", superuser=True, groups=["reviewers"])
    with pytest.raises(Forbidden, match="cannot name yourself"):
        named(world.reviewer, root, by=root)
    assert named(root, world.reviewer).named_by == root


def test_bad_people_and_dates_are_refused_with_the_cause(world):
    deactivate_account(world.third, actor="test")
    for stand_in, dates, cause in (
        (world.reviewer, {}, "their own stand-in"),
        (world.third, {}, "third is deactivated"),
        (world.bot, {}, "bot is an automation"),
        (world.viewer, {}, "viewer does not have the review permission"),
        (world.second, {"starts": -3, "ends": -1}, "in the past"),
        (world.second, {"starts": 3, "ends": 2}, "before the start"),
        (world.second, {"ends": limits.STAND_IN_DAYS + 1}, "366 days at most"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            named(world.reviewer, stand_in, **dates)
    assert not StandIn.objects.exists()


def test_it_is_never_backdated_repeated_or_overlapped(world, clock):
    row = named(world.reviewer, world.second, starts=-5, ends=1)
    assert row.starts_at == timezone.now()
    assert named(world.reviewer, world.second) == row
    with pytest.raises(InvalidInput, match="on some of those days"):
        named(world.reviewer, world.second, ends=2)
    for day in range(1, limits.STAND_INS):
        named(world.reviewer, world.second, starts=day, ends=day + 1)
    with pytest.raises(InvalidInput, match="can have 20 stand-ins"):
        named(world.reviewer, world.third)


def test_either_person_ends_it_once_and_nobody_else(world, clock):
    first, later = (
        named(world.reviewer, world.second),
        named(world.reviewer, world.third, starts=1, ends=2),
    )
    with pytest.raises(Forbidden):
        end_stand_in(first, actor=world.third)
    for row, actor in ((first, world.second), (first, world.reviewer), (later, world.reviewer)):
        end_stand_in(row, actor=actor)
    assert [entry["actor"] for entry in audited("stand_in_ended")] == ["second", "reviewer"]
    assert not access_of(world.second).stands_for
    clock.shift(DAY + timedelta(hours=1))
    assert not access_of(world.third).stands_for


@pytest.mark.parametrize("who", ["cfo", "reviewer"])
def test_deactivating_either_ends_it_and_its_vote_for_good(world, workflow, who):
    cfo, _ = officers(world)
    set_policy(workflow, TIERS)
    named(cfo, world.reviewer)
    world.approve(world.start(workflow))
    assert Vote.objects.filter(stands_for=cfo, void=False).exists()
    deactivate_account(account := Account.objects.get(username=who), actor="test")
    reactivate_account(account, actor="test")
    assert not access_of(world.reviewer).stands_for
    assert not Vote.objects.filter(stands_for=cfo, void=False).exists()


@pytest.mark.parametrize("change", ["group", "permission", "deactivation", "stand-in", "alias"])
def test_a_place_whose_vote_has_lapsed_is_back_in_the_inbox(world, workflow, change):
    cfo, _ = officers(world)
    deputy = world.person("deputy", groups=["reviewers", "cfo"])
    set_policy(workflow, TIERS)
    row = named(cfo, world.reviewer)
    run = world.approve(world.start(workflow))
    if change == "alias":
        bars.add(world.gate(run).pk, {"octocat": "reported"})
    assert not Approval.objects.filter(awaiting(access_of(deputy))).exists()
    if change == "group":
        groups.set_groups(cfo, [groups.find_group("reviewers")], actor="test")
    elif change == "permission":
        permit(deputy, ["review"], [workflow], actor="test")
        unpermit(groups.find_group("reviewers"), ["review"], [workflow], actor="test")
    elif change == "deactivation":
        deactivate_account(cfo, actor="test")
    elif change == "alias":
        set_alias(cfo, "octocat", actor="test")
    else:
        end_stand_in(row, actor=cfo)
    world.sweep()
    assert list(Approval.objects.filter(awaiting(access_of(deputy)))) == [world.gate(run)]


def test_a_vote_outlasts_its_dates_if_further_days_follow_at_once(world, workflow, clock):
    cfo, clerk = officers(world)
    set_policy(workflow, TIERS)
    named(cfo, world.reviewer), named(cfo, world.reviewer, starts=1, ends=2)
    run = world.approve(world.start(workflow))
    clock.shift(DAY)
    world.sweep()
    assert world.approve(run, by=clerk).status == "completed"


def test_a_group_that_a_policy_names_keeps_its_name(world, workflow):
    officers(world)
    cfo, finance = groups.find_group("cfo"), groups.find_group("finance")
    set_policy(workflow, TIERS)
    with pytest.raises(InvalidInput, match="renamed while the policy of ask names it"):
        groups.rename_group(cfo, "chief", actor="test")
    with pytest.raises(InvalidInput, match="deleted while the policy of ask names it"):
        groups.delete_group(finance, actor="test")
    groups.rename_group(cfo, "CFO", actor="test")
    set_policy(workflow, [])
    groups.delete_group(finance, actor="test")

    propose(
        workflow, [TIERS[0] | {"require": TIERS[0]["require"][1:]}], actor=governors(workflow)[0]
    )
    with pytest.raises(InvalidInput, match="while a proposed policy for ask names it"):
        groups.delete_group(cfo, actor="test")


def test_no_group_is_renamed_into_a_policy(world, workflow):
    officers(world)
    set_policy(workflow, TIERS)
    Group.objects.filter(name="cfo").delete()
    with pytest.raises(InvalidInput, match="The name Cfo is in the policy of ask"):
        groups.rename_group(groups.find_group("viewers"), "Cfo", actor="test")
