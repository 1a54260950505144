"""Policies, rules' decisions, charges and stand-ins: verified, exported and retained."""

import csv
import io
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from approvals.audit.export import records
from approvals.models import Approval, Charge, Policy, StandIn, Vote
from approvals.policy import budgets
from approvals.policy.in_force import policy_of
from tests.support.runs.audited import PRIVATE, command, findings
from tests.support.runs.governed import RULES, fill_the_record
from workflows.models import Run

EARLIER = timezone.now() - timedelta(days=2)


@pytest.fixture
def governed(world):
    return fill_the_record(world)


def forge_a_version(world):
    forged = Policy.objects.latest("version")
    forged.pk, forged.version, forged.rules = None, 3, []
    forged.proposal = Approval.objects.get(is_proposal=True, status="rejected")
    forged.save()


def forge_a_charge(world):
    forged = Charge.objects.get()
    forged.pk, forged.entry, forged.amount = None, 1, "-100"
    forged.save()


def forge_a_stand_in(world):
    forged = StandIn.objects.first()
    forged.pk, forged.stand_in = None, world.requester
    forged.save()


def garble_the_rules(world):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE approvals_policy SET rules = '{'")


def change(model, *where, **values):
    return lambda world: model.objects.filter(*where).update(**values)


LATEST, ALLOWED, VOTED = ("version", 2), ("rule", "small"), ("votes__stands_for__isnull", False)
TAMPERING = [
    ("version 2 of payment disagrees with the audit on: rules", change(Policy, LATEST, rules=[])),
    ("on: version", change(Policy, ("version", 1), version=3)),
    ("on: time", change(Policy, at=EARLIER)),
    ("on: signers", lambda world: Policy.objects.update(approved_by=world.viewer)),
    ("version 2 of payment is in the audit, but", lambda w: Policy.objects.filter(LATEST).delete()),
    ("version 3 of payment was never approved", forge_a_version),
    ("Policies: a record was altered", garble_the_rules),
    ("on: rule", change(Approval, ALLOWED, rule="other")),
    ("on: policy version", change(Approval, ALLOWED, policy_version=2)),
    ("on: status", change(Approval, ("rule", "embargo"), status="approved")),
    ("on: comment", change(Approval, ("rule", "embargo"), comment="Other")),
    ("on: approvers", change(Approval, VOTED, approvers=[{"name": "third", "groups": ["cfo"]}])),
    ("on: whether it is a proposal", change(Approval, is_proposal=False)),
    ("on: whether it is a proposal", change(Approval, ALLOWED, is_proposal=True)),
    ("on: votes", change(Vote, stands_for=None)),
    ("on: charges", change(Charge, amount="1")),
    ("on: charges", change(Charge, at=EARLIER)),
    ("on: charges", change(Charge, rule="other")),
    ("on: charges", lambda world: Charge.objects.all().delete()),
    ("on: charges", forge_a_charge),
    ("on: dates", change(StandIn, ends_at=EARLIER + timedelta(days=30))),
    ("on: people", lambda world: StandIn.objects.update(stand_in=world.requester)),
    ("is in the audit, but its record is gone", lambda world: StandIn.objects.all().delete()),
    ("was never named", forge_a_stand_in),
]


def test_each_edit_is_a_finding(world, governed):
    assert findings() == []
    for named, tamper in TAMPERING:
        with transaction.atomic():
            tamper(world)
            assert named in " ".join(findings())
            transaction.set_rollback(True)


def test_the_export_has_versions_rules_decisions_charges_and_stand_ins(governed):
    def of(kind):
        return [record for record in records(None) if record.get("kind") == kind]

    assert [r["actor"] for r in of("policy_proposed")] == ["proposer"] * 4
    first, second = of("policy_changed")
    assert (first["subject"], first["actor"], first["shown"]) == (
        "payment",
        "signer",
        {"rules": RULES},
    )
    assert second["detail"]["version"] == 2
    (allowed,), (denied,), (charged,) = map(
        of, ("allowed_by_rule", "denied_by_rule", "budget_charged")
    )
    assert allowed["shown"]["connectors"][0]["arguments"] == {"payee": PRIVATE, "amount": 40}
    assert (denied["rule"], denied["comment"]) == ("embargo", "We do not pay them.")
    assert (charged["rule"], charged["detail"]["amount"]) == ("small", "40")
    assert [r["detail"]["standIn"] for r in of("stand_in_named") + of("stand_in_ended")] == [
        "third"
    ] * 2
    assert of("policy_met")[0]["detail"]["approvers"][0]["name"] == "reviewer"

    rows = list(csv.DictReader(io.StringIO(command("export_audit"))))
    assert [(r["actor"], r["standsFor"]) for r in rows if r["standsFor"]] == [("third", "second")]
    assert {row["rule"] for row in rows} == {"", "small", "embargo"}

    Policy.objects.filter(version=1).update(rules=[])
    assert "shown" not in of("policy_changed")[0]


def test_retention_keeps_the_policy_and_refills_no_budget(governed, clock):
    clock.shift(timedelta(days=2))
    assert "exit" not in command("purge_runs", "--older-than", "1", "--yes")
    purged = Run.objects.exclude(purged_at=None)
    assert purged.count() == 4 and not purged.filter(approvals__is_proposal=True).exists()
    assert PRIVATE not in str([*Approval.objects.values()]) + command("export_audit")
    assert budgets.usage(policy_of(governed.pk))["petty"].used == 40
    assert findings() == []

    Charge.objects.all().delete()
    assert "on: charges" in findings()[0]
