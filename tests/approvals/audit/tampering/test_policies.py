"""Nothing is filed, decided or spent under a policy that two people did not approve."""

from importlib import import_module

import pytest
from django.apps import apps

from approvals.accounts.profile import create_account
from approvals.audit import policy_seal, trail
from approvals.audit.kinds import AuditKind
from approvals.models import AccountsChain, Approval, Policy, Tally
from approvals.policy.proposals import propose
from approvals.stuck.detection import find_stuck
from tests.support.payments import HUGE, SMALL
from tests.support.policies import governors
from tests.support.runs.audited import command, findings
from workflows.errors import Tampered

from .support import change, copy_of, pass_for_a_new_installation, sql

ANYTHING = [{"name": "anything", "when": "true", "allow": {}}]


def add_version():
    row = Policy.objects.get(version=2)
    row.pk, row.version, row.rules = None, 3, ANYTHING
    row.proposal = Approval.objects.filter(is_proposal=False).first()
    row.save(force_insert=True)


def delete_all(**seal):
    return lambda: (Policy.objects.all().delete(), AccountsChain.objects.update(**seal))


EDITS = {
    "edited": change(Policy, ("version", 2), rules=ANYTHING),
    "unreadable": sql("UPDATE approvals_policy SET rules = '['"),
    "added": add_version,
    "renumbered": change(Policy, ("version", 1), version=3),
    "deleted": lambda: Policy.objects.filter(version=2).delete(),
    "all deleted": lambda: Policy.objects.all().delete(),
    "taken off the list": delete_all(policies={}),
    "unsealed": delete_all(policies={}, policies_seal=""),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edited_policy_stops_everything_until_it_is_put_back(world, payments, edit):
    payments.rules(SMALL)
    payments.rules(SMALL, HUGE)
    open_gate, approved = payments.gate(), payments.gate(5)
    call = {"connector": "pay", "arguments": {"amount": 5}}
    put_back = copy_of(Policy, AccountsChain)
    edit()

    with pytest.raises(Tampered):
        payments.vote(open_gate, "reviewer")
    with pytest.raises(Tampered):
        payments.redeem(approved, **call)
    new = payments.gate(5000)
    world.sweep()
    [stuck] = find_stuck(None)
    assert (stuck.approval, stuck.cause) == (new, "policy_unchecked")
    assert any(finding.startswith("Policies") for finding in findings())

    put_back()
    world.sweep()
    assert (payments.vote(new), payments.vote(open_gate, "reviewer")) == ("rejected", "approved")
    assert payments.redeem(approved, **call) is False
    assert findings() == []


def test_a_change_elsewhere_does_not_seal_an_edited_list(world, payments, paying):
    payments.rules(HUGE)
    proposer, signer = governors(paying)
    proposal = propose(paying, [SMALL], actor=proposer)
    delete_all(policies={})()
    with pytest.raises(Tampered):
        payments.vote(proposal, signer.username)


def test_nor_does_what_looks_like_the_first_change(payments):
    payments.rules(HUGE)
    change(Policy, rules=ANYTHING)()
    pass_for_a_new_installation()
    gate = payments.gate(5000)
    assert (gate.status, bool(gate.blocked)) == ("pending", True)


def test_a_lost_key_is_got_over_by_sealing_again(world, payments, settings):
    payments.rules(SMALL)
    settings.SECRET_KEY = "a-second-key"
    gate = payments.gate()
    assert "COUNTERSIGN_RETIRED_KEYS" in gate.blocked
    assert "exit 1" in command("reseal_records", "--reason", " ")
    assert "exit" not in command("reseal_records", "--reason", "The old key is lost.")
    world.sweep()
    assert payments.vote(gate, "reviewer") == "approved"
    assert payments.gate(5).rule == "small"
    assert [finding.split()[0] for finding in findings()] == ["Key"]


def test_an_installation_that_is_upgraded_before_its_first_account_is_sealed(db):
    trail.record_account_change(AuditKind.OUTSIDE_WORKFLOW_ADDED, actor="", subject="deploy")
    AccountsChain.objects.update(policies_seal="", counted_key_id="")
    Tally.objects.all().delete()
    import_module("approvals.migrations.0016_tally_and_policy_seal").seal(apps, None)
    create_account("first", actor="test")
    policy_seal.require_in_force("deploy", None)
    assert findings() == []
