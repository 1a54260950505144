from decimal import Decimal

import pytest
from django.utils import timezone

from approvals.accounts.aliases import set_alias
from approvals.audit.retention import purge_run
from approvals.models import AuditEntry, Charge
from approvals.policy import budgets
from approvals.policy.in_force import policy_of
from tests.support.effects import pay
from tests.support.policies import set_policy
from tests.support.racing import race
from tests.support.runs.outside_engine import engine as engine
from tests.support.runs.outside_engine import suspended
from workflows.sdk import suspend_for

HOUR = 3_600
PAY = "call.connector == 'pay'"
SMALL = f"{PAY} && double(call.arguments.amount) <= 100"


def allow(name="small", when=SMALL, most=100, per="24h", sum="call.arguments.amount"):
    return {"name": name, "when": when, "allow": {"sum": sum, "max": most, "per": per}}


def in_currency(name, currency):
    return allow(name, f"{PAY} && call.arguments.currency == '{currency}'")


def payout(amounts, currency="EUR"):
    suspend_for({}, connectors=[pay.call(amount, currency) for amount in amounts])
    return [pay(amount, currency) for amount in amounts]


class Payouts:
    def __init__(self, world):
        self.world, self.workflow = world, world.define(payout)

    def under(self, *rules):
        set_policy(self.workflow, list(rules))

    def are_paid(self, *amounts, currency="EUR"):
        started = self.world.start(self.workflow, amounts=amounts, currency=currency)
        self.run = self.world.advance(started)
        assert self.run.status in ("completed", "suspended")
        return self.run.status == "completed"

    def used(self):
        return {name: of.used for name, of in budgets.usage(policy_of(self.workflow.pk)).items()}


@pytest.fixture
def payouts(world, log):
    return Payouts(world)


def test_a_budget_can_be_used_to_its_last_cent_and_then_people_decide(payouts, world):
    payouts.under(allow())
    assert payouts.are_paid(60) and not payouts.are_paid("40.01")
    [note] = world.gate(payouts.run).needs["notes"]
    assert "small" in note and "too little left" in note
    assert world.approve(payouts.run).status == "completed"  # What people approve is not charged.
    assert payouts.are_paid("40.00") and not payouts.are_paid(0.01)
    usage = budgets.usage(policy_of(payouts.workflow.pk))["small"]
    assert (usage.used, usage.left, usage.max, usage.calls) == (100, 0, 100, 2)


def test_amounts_add_exactly(payouts):
    payouts.under(allow(when=PAY, most=0.3))
    assert payouts.are_paid(0.1) and payouts.are_paid(0.1, "0.1")
    assert not payouts.are_paid("0." + "0" * 35 + "1")
    assert payouts.used() == {"small": Decimal("0.3")}
    payouts.under(allow(when=PAY, most=10**12))
    assert payouts.are_paid(10**11, "0." + "0" * 35 + "1")
    assert payouts.used() == {"small": Decimal("100000000000.3" + "0" * 34 + "1")}


@pytest.mark.parametrize("amount", [-5, "-0.01", None, "NaN", "1,5", True, [1], "1e400"])
def test_what_is_no_amount_is_never_allowed_or_charged(payouts, amount):
    payouts.under(allow(when=PAY))
    assert not payouts.are_paid(amount) and not Charge.objects.exists()


def test_a_gate_is_charged_whole_or_not_at_all(payouts):
    payouts.under(allow(), allow("few", sum="1", most=3))
    assert not payouts.are_paid(60, 41) and not payouts.are_paid(1, 2, 3, 4)
    assert payouts.used() == {"small": 0, "few": 0}
    assert payouts.are_paid(60, "39.5")
    assert payouts.used() == {"small": Decimal("99.5"), "few": 2}
    charged = AuditEntry.objects.filter(kind="budget_charged").order_by("seq")
    assert [(e.detail["rule"], e.detail["amount"], e.detail["charges"]) for e in charged] == [
        ("small", "99.5", [[0, "60"], [1, "39.5"]]),
        ("few", "2", [[0, "1"], [1, "1"]]),
    ]


def test_the_window_rolls_also_over_a_change_of_policy(payouts, clock):
    payouts.under(allow())
    assert payouts.are_paid(70)
    clock.shift(12 * HOUR)
    payouts.under(allow("renamed"))
    assert payouts.are_paid(30)
    clock.shift(12 * HOUR - 1)
    assert not payouts.are_paid(1)
    clock.shift(1)
    assert not payouts.are_paid(71) and payouts.are_paid(70)
    clock.shift(12 * HOUR)
    assert payouts.used() == {"renamed": 70}


NARROWER = SMALL.replace("100", "50")
CHANGES = {
    "renamed": [[allow("petty")]],
    "narrowed": [[allow(when=NARROWER)]],
    "renamed and narrowed": [[allow("petty", NARROWER)]],
    "renamed, then narrowed": [[allow("petty")], [allow("petty", NARROWER)]],
    "removed, then back": [[], [allow("petty", NARROWER)]],
    "unlimited, then limited": [[allow() | {"allow": {}}], [allow()]],
    "another window": [[allow(per="1h")]],
    "split in two": [[allow("a", NARROWER), allow("b", f"{PAY} && call.arguments.amount < 30")]],
    "copied": [[allow(most=1_000), allow("copy")]],
}


@pytest.mark.parametrize("versions", CHANGES.values(), ids=CHANGES)
def test_no_change_to_a_rule_refills_its_budget(payouts, versions):
    payouts.under(allow())
    assert payouts.are_paid(80)
    for rules in versions:
        payouts.under(*rules)
    assert set(payouts.used().values()) == {80}
    assert not payouts.are_paid(21) and payouts.are_paid(20)


def test_a_longer_window_takes_in_older_charges(payouts, clock):
    payouts.under(allow(per="1h"))
    assert payouts.are_paid(80)
    clock.shift(2 * HOUR)
    assert payouts.are_paid(80)
    payouts.under(allow(per="7d"))
    usage = budgets.usage(policy_of(payouts.workflow.pk))["small"]
    assert (usage.used, usage.left) == (160, 0) and not payouts.are_paid(1)


def test_an_earlier_call_counts_once_and_by_the_new_sum(payouts):
    payouts.under(allow(), allow("twin"))
    assert payouts.are_paid(30, 20)
    payouts.under(allow("merged"), allow("small", sum="1"))
    assert payouts.used() == {"merged": 50, "small": 2}


def test_a_budget_does_not_take_over_anothers_charges(payouts):
    payouts.under(in_currency("euros", "EUR"), in_currency("dollars", "USD"))
    assert payouts.are_paid(80) and payouts.are_paid(5, currency="USD")
    payouts.under(in_currency("EUR", "EUR"), in_currency("USD", "USD"))
    assert payouts.used() == {"EUR": 80, "USD": 5}
    payouts.under(in_currency("dollars", "USD"), allow("mail", "call.connector == 'send'", sum="1"))
    assert payouts.used() == {"dollars": 5, "mail": 0}


def test_charges_outlive_their_runs_content(payouts, world):
    payouts.under(allow())
    assert payouts.are_paid(80)
    assert purge_run(payouts.run.pk, before=timezone.now(), actor="test", forget=lambda run: None)
    payouts.under(allow("petty"))
    assert payouts.used() == {"petty": 80}


def report(engine, run_id, amount, **fields):
    call = {"connector": "pay", "arguments": {"amount": amount}}
    [approval] = engine.report(suspended({"gate": {"connectors": [call]}}, **fields), run_id)
    return approval


def test_a_repeated_report_is_charged_once_and_only_to_its_own_workflow(engine, payouts):
    payouts.under(allow())
    set_policy(engine.workflow, [allow()])
    assert [report(engine, "one", 60).status for _ in range(2)] == ["approved"] * 2
    assert Charge.objects.count() == 1 and payouts.used() == {"small": 0}


def test_a_persons_budget_keeps_what_they_asked_for_under_an_alias(engine, world):
    set_alias(world.requester, "gh-requester", actor="test")
    own = f"{PAY} && requestedBy == 'requester'"
    set_policy(engine.workflow, [allow(when=own)])
    assert report(engine, "one", 80, requestedBy="gh-requester").status == "approved"
    set_policy(engine.workflow, [allow("own", own)])
    assert report(engine, "two", 21).status == "pending"


def test_only_one_of_racing_gates_gets_the_last_of_a_budget(transactional_db, engine):
    for turn in range(1, 4):
        set_policy(engine.workflow, [allow(most=turn * 60 + 40)])
        racers = [lambda id=f"{turn}-{n}": report(engine, id, 60).status for n in range(4)]
        assert sorted(race(*racers)) == ["approved", "pending", "pending", "pending"]
    assert Charge.objects.count() == 3
