"""A workflow under a policy, and a history of it that leaves every kind of record."""

from datetime import timedelta

from django.utils import timezone

from approvals.accounts.groups import create_group, set_members
from approvals.accounts.stand_ins import end_stand_in, name_stand_in
from approvals.gates.decisions import decide
from approvals.policy.proposals import propose, withdraw
from tests.support.policies import governors, set_policy
from workflows.sdk import suspend_for

from .audited import PRIVATE, pay

LARGE = {
    "name": "large",
    "when": "call.arguments.amount > 1000",
    "require": [{"count": 1, "groups": ["cfo"]}],
}
EMBARGO = {"name": "embargo", "when": "call.arguments.payee == 'XX'", "deny": "We do not pay them."}
SMALL = {
    "name": "small",
    "when": "call.arguments.amount <= 100",
    "allow": {"sum": "call.arguments.amount", "max": 100, "per": "7d"},
}
RULES = [LARGE, EMBARGO, SMALL]


def payment(amount: int, payee: str = PRIVATE):
    suspend_for({"payee": payee}, connectors=[pay.call(payee, amount)])
    return pay(payee, amount)


def with_a_cfo(world):
    """The workflow, with no policy yet. `second` is its CFO."""
    set_members(create_group("cfo", actor="test"), [world.second], actor="test")
    return world.define(payment)


def fill_the_record(world):
    """Its budget ends as "petty", with 40 of 100 used."""
    workflow = with_a_cfo(world)
    set_policy(workflow, RULES)
    allowed = world.advance(world.start(workflow, amount=40))
    denied = world.advance(world.start(workflow, amount=500, payee="XX"))

    ends_at = timezone.now() + timedelta(days=1)
    named = name_stand_in(world.second, world.third, actor=world.second, ends_at=ends_at)
    for_another = world.approve(world.start(workflow, amount=2000), by=world.third)
    end_stand_in(named, actor=world.second)

    proposer, signer = governors(workflow)
    decide(propose(workflow, [], actor=proposer), actor=signer, approve=False)
    withdraw(propose(workflow, [SMALL], actor=proposer), actor=proposer)
    waiting = world.approve(world.start(workflow, amount=3000))
    set_policy(workflow, [EMBARGO, SMALL | {"name": "petty"}])
    world.sweep()

    statuses = [world.advance(run).status for run in (allowed, for_another, waiting, denied)]
    assert statuses == ["completed"] * 3 + ["rejected"]
    return workflow
