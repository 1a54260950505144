"""Under a policy and with stand-ins, the inbox's filter agrees with the rule for one gate."""

import random
from contextlib import suppress

import pytest

from approvals.access import access_of_each
from approvals.accounts.groups import find_group, set_groups
from approvals.errors import AlreadyClosed, AlreadyVoted, NotEligible
from approvals.gates.eligibility import awaiting, refusal, ruled_out_of
from approvals.models import Account, Approval
from approvals.policy.needs import progress_of
from approvals.sweep import sweep
from tests.support.payments import requiring
from tests.support.runs.outside_engine import suspended

GROUPS = ["finance", "fin", "cfo"]  # One is part of another.
PEOPLE = ["reviewer", "second", "finance-1", "finance-2", "fin", "cfo", "finance-cfo", "fin-cfo"]


def rules(rng):
    for number in range(3):
        counts = {group: rng.randint(1, 2) for group in rng.sample(GROUPS, rng.randint(1, 2))}
        yield requiring(f"rule {number}", f"request.tier == {number}", **counts)


@pytest.mark.parametrize("seed", range(3))
def test_they_agree_on_random_gates(payments, seed):
    rng = random.Random(seed)
    people = [*map(payments.person, PEOPLE)]
    for name in rng.sample(PEOPLE, 4):
        payments.stand_in(name, for_=rng.choice([other for other in PEOPLE[2:] if other != name]))
    payments.rules(*rules(rng))
    for run in range(6):
        terms = {
            f"gate-{n}": {
                "tier": rng.randint(0, 3),
                "review": {
                    "quorum": rng.randint(1, 3),
                    "groups": rng.sample(GROUPS, rng.randint(0, 1)),
                    "exclude": rng.sample(PEOPLE, rng.randint(0, 1)),
                    "distinct": rng.random() < 0.3,
                },
            }
            for n in range(4)
        }
        for gate in payments.report(suspended(terms), f"run-{run}"):
            for name in rng.sample(PEOPLE, rng.randint(0, 3)):
                with suppress(NotEligible, AlreadyVoted, AlreadyClosed):
                    payments.vote(gate, name)
    payments.rules(*rules(rng))
    set_groups(rng.choice(people), map(find_group, ["reviewers", "cfo"]), actor="test")
    sweep()

    gates = list(Approval.objects.filter(status="pending"))
    progress, ruled_out, asked = progress_of(gates), ruled_out_of(gates), 0
    assert not any(one.is_met for one in progress.values())
    for access in access_of_each(Account.objects.all()):
        theirs = {gate for gate in gates if progress[gate.pk].asks(access, ruled_out[gate])}
        assert set(Approval.objects.filter(awaiting(access))) == theirs, access.account
        assert not any(refusal(access, g, ruled_out[g], progress[g.pk].votes) for g in theirs)
        asked += len(theirs)
    assert 0 < asked < len(gates) * len(people)
