"""The rule for one gate, the filter for lists and the search for too few reviewers all agree."""

import random
from contextlib import suppress

import pytest

from approvals.access import access_of
from approvals.accounts.aliases import move_alias, set_alias
from approvals.accounts.profile import rename_account
from approvals.errors import AlreadyVoted, Blocked, NotEligible
from approvals.gates import too_few_reviewers
from approvals.gates.decisions import decide
from approvals.gates.eligibility import awaiting, eligible_people, refusal
from approvals.models import Account, Approval
from tests.support.runs.outside_engine import Engine, suspended

OPEN = Approval.objects.filter(status="pending")


def fill(world, rng):
    """Random people and gates, then votes, and changes to the people after they have voted."""

    def some(choices, most):
        return rng.sample(choices, rng.randint(0, most))

    groups = ["finance", "fin", "legal"]  # One is part of another, as some of the names are.
    people = [world.reviewer, world.second, world.third, world.viewer]
    people += [world.person(n, groups=["reviewers", *some(groups, 2)]) for n in ("re", "sec", "x")]
    for number, person in enumerate(people):
        set_alias(person, f"alias-{number}", actor="test")
    names = [name.upper() for p in people for name in p.names.values_list("folded", flat=True)]
    names.sort()

    engine = Engine(world)
    for run in range(8):
        reviews = (
            {
                "quorum": rng.randint(1, 4),
                "groups": some(groups, 2) if rng.random() < 0.4 else [],
                "exclude": some([*names, "nobody"], 2),
                "distinct": rng.random() < 0.5,
            }
            for _ in range(5)
        )
        summary = suspended(
            {f"gate-{n}": {"review": review} for n, review in enumerate(reviews)},
            requestedBy=rng.choice(names),
            barred=some([*names, "stranger"], 1),
        )
        for gate in engine.report(summary, f"run-{run}"):
            if rng.random() < 0.6:
                with suppress(NotEligible, Blocked, AlreadyVoted):
                    decide(gate, actor=rng.choice(people), approve=True)

    move_alias("alias-0", rng.choice(people[1:]), actor="test")
    rename_account(rng.choice(people), "renamed", actor="test")
    Account.objects.filter(pk=rng.choice(people).pk).update(is_active=False)


@pytest.mark.parametrize("seed", range(5))
def test_they_agree_on_random_gates(world, seed, monkeypatch):
    fill(world, random.Random(seed))
    gates = list(OPEN.filter(blocked=""))
    allowed = {gate: set() for gate in gates}
    for account in Account.objects.all():
        access = access_of(account)
        theirs = {gate for gate in gates if not refusal(access, gate)}
        voted = {vote.approval for vote in account.votes.filter(void=False)}
        assert set(Approval.objects.filter(awaiting(access))) == theirs - voted, account
        for gate in theirs:
            allowed[gate].add(account.pk)
    assert {g: {p.pk for p in people} for g, people in eligible_people(gates).items()} == allowed

    short = {g.pk: g.quorum - len(able) for g, able in allowed.items() if len(able) < g.quorum}
    assert 0 < len(short) < len(gates)
    for kinds_in_a_filter in (0, 200):
        monkeypatch.setattr(too_few_reviewers, "_KINDS_IN_A_FILTER", kinds_in_a_filter)
        found = too_few_reviewers.shortages(OPEN.filter(blocked=""))
        assert {pk: each.shortfalls[0].best.open[0] for pk, each in found.items()} == short
