"""Reported payments under a policy, and the people who decide them."""

from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from approvals.access import access_of
from approvals.accounts.stand_ins import name_stand_in
from approvals.gates.decisions import decide
from approvals.gates.eligibility import awaiting
from approvals.models import Account, Approval
from approvals.policy.needs import progress_of
from tests.support.policies import set_policy
from tests.support.runs.outside_engine import Engine, suspended

AMOUNT = {"type": "object", "properties": {"amount": {}}}
# The terms of a gate whose reviewer supplies the amount.
EDITABLE = {
    "connectors": [{"connector": "pay", "answered": {"amount": "amount"}}],
    "responseSchema": AMOUNT,
}


def requiring(name="large", when="call.arguments.amount > 100", **counts):
    places = [{"count": count, "groups": [group]} for group, count in counts.items()]
    return {"name": name, "when": when, "require": places}


LARGE = requiring(finance=2, cfo=1)
HUGE = {"name": "huge", "when": "call.arguments.amount > 1000", "deny": "That is too much."}
SMALL = {"name": "small", "when": "call.arguments.amount <= 10", "allow": {}}


class Payments(Engine):
    """Each person is a reviewer, in the groups that their name has: "finance-cfo-1" is in two."""

    def __init__(self, world):
        super().__init__(world)
        self.runs = count()

    def rules(self, *rules, signers=None):
        return set_policy(self.workflow, list(rules), signers)

    def gate(self, amount=500, summary=None, **terms):
        calls = [{"connector": "pay", "arguments": {"amount": amount}}]
        run_id = f"payment-{next(self.runs)}"
        self.report(suspended({"pay": {"connectors": calls, **terms}}, **summary or {}), run_id)
        return Approval.objects.get(run__run_id=run_id)

    def person(self, name):
        groups = ["reviewers", *(part for part in name.split("-") if not part.isdigit())]
        return Account.objects.filter(username=name).first() or self.world.person(
            name, groups=groups
        )

    def vote(self, gate, *names, approve=True, **options):
        """Returns the gate's status after the last."""
        for name in names:
            decide(gate, actor=self.person(name), approve=approve, **options)
        gate.refresh_from_db()
        return gate.status

    def stand_in(self, name, *, for_, days=1):
        other, ends_at = self.person(for_), timezone.now() + timedelta(days=days)
        return name_stand_in(other, self.person(name), actor=other, ends_at=ends_at)

    def asked(self, gate, *names):
        """Those of them whose inbox has it."""
        has = Approval.objects.filter(pk=gate.pk).filter
        return [name for name in names if has(awaiting(access_of(self.person(name)))).exists()]


def progress(gate):
    gate.refresh_from_db()
    return progress_of([gate])[gate.pk]


def kinds(gate):
    return list(gate.run.audit.filter(approval=gate).order_by("seq").values_list("kind", flat=True))


@pytest.fixture
def payments(world):
    return Payments(world)
