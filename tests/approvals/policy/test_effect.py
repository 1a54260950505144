from itertools import count

import pytest

from approvals.gates.decisions import decide
from approvals.models import AuditEntry, Charge
from approvals.policy import effect
from approvals.policy.differences import compare
from approvals.policy.effect import effect_of
from approvals.policy.rules import parse_rules
from tests.support.policies import set_policy
from tests.support.runs.outside_engine import engine as engine
from tests.support.runs.outside_engine import suspended

LARGE = {
    "name": "large",
    "when": "double(call.arguments.amount) > 1000",
    "require": [{"count": 2, "groups": ["finance"]}],
}
EMBARGO = {"name": "embargo", "when": "call.arguments.country == 'XX'", "deny": "Not there."}
SMALL = {
    "name": "small",
    "when": "double(call.arguments.amount) <= 100",
    "allow": {"sum": "call.arguments.amount", "max": 100, "per": "1h"},
}
RULES = [LARGE, EMBARGO, SMALL]


@pytest.fixture
def file(engine):
    ids = count()

    def file(terms=None, **arguments):
        payload = {"connectors": [{"connector": "pay", "arguments": arguments}], **(terms or {})}
        return engine.report(suspended({"gate": payload}), f"run-{next(ids)}")[0]

    return file


def change(engine, old, new):
    return effect_of(engine.workflow, parse_rules(old), parse_rules(new))


def test_the_effect_is_what_the_rules_then_really_do(engine, file, clock):
    def history():
        gates = [file(amount=amount, country="DE") for amount in (60, "60", 40, 500, 5000)]
        gates += [file(amount=5, country="XX"), file(amount=5)]
        clock.shift(3_600)
        gates.append(file({"review": {"quorum": 2}}, amount=5, country="DE"))
        return [*gates, file(amount=100, country="DE")]

    past, entries = history(), AuditEntry.objects.count()
    found = change(engine, [], RULES)
    assert AuditEntry.objects.count() == entries and not Charge.objects.exists()
    assert [(past.index(one.approval), one.after.text) for one in found.changed] == [
        (8, "Approved by “small”"),
        (6, "Blocked, since “embargo” cannot be evaluated"),
        (5, "Rejected by “embargo”"),
        (4, "Needs 2 people from finance, by “large”"),
        (2, "Approved by “small”"),
        (0, "Approved by “small”"),
    ]
    assert (found.gates, found.before) == (9, {"people": 9})
    assert found.after == {"allowed": 3, "people": 4, "denied": 1, "blocked": 1}
    assert (found.matches, found.errors) == ({"small": 3, "large": 1, "embargo": 2}, {"embargo": 1})

    set_policy(engine.workflow, RULES)
    kinds = {"approved": "allowed", "rejected": "denied", "pending": "people"}
    foretold = {one.approval: one.after.kind for one in found.changed}
    really = ["blocked" if gate.blocked else kinds[gate.status] for gate in history()]
    assert really == [foretold.get(gate, "people") for gate in past]


def test_renaming_changes_no_outcome_but_another_count_or_a_passkey_does(engine, file):
    file(amount=5000)
    assert not change(engine, [LARGE], [LARGE | {"name": "big"}]).changed
    for edit in ({"require": [{"count": 1, "groups": ["finance"]}]}, {"passkey": True}):
        assert len(change(engine, [LARGE], [LARGE | edit]).changed) == 1


def test_it_takes_the_latest_gates_open_or_closed_and_no_proposal(
    engine, file, world, monkeypatch, django_assert_max_num_queries
):
    monkeypatch.setattr(effect, "GATES", 4)
    gates = [file(amount=5000) for _ in range(7)]
    for gate in gates[::2]:
        decide(gate, actor=world.reviewer, approve=True)
    set_policy(engine.workflow, [SMALL])
    with django_assert_max_num_queries(5):
        found = change(engine, [], [LARGE])
    assert [one.approval for one in found.changed] == gates[:2:-1]


def test_it_says_how_far_it_got_when_time_runs_out(engine, file, monkeypatch):
    monkeypatch.setattr(effect, "SECONDS", -1)
    _, latest = file(amount=5000), file(amount=5000)
    found = change(engine, [], [LARGE])
    assert (found.gates, found.changed[0].approval) == (1, latest)


def test_differences_pair_rules_by_name_and_then_by_content():
    same, added = ({"name": name, "when": "true", "deny": name} for name in ("same", "added"))
    new = [added, SMALL | {"name": "petty"}, LARGE | {"passkey": True}, same]
    found = compare([same, *RULES], new)
    assert [(d.kind, d.before and d.before.name, d.after and d.after.name) for d in found] == [
        ("added", None, "added"),
        ("renamed", "small", "petty"),
        ("changed", "large", "large"),
        ("same", "same", "same"),
        ("removed", "embargo", None),
    ]


def test_the_people_of_several_rules_are_not_added_up(engine, file):
    def needing(name, **counts):
        places = [{"count": count, "groups": [group]} for group, count in counts.items()]
        return LARGE | {"name": name, "require": places}

    file(amount=5000)
    old = [needing("low", finance=1), needing("high", finance=2, cfo=1)]
    for redundant in (needing("chief", CFO=1), needing("twin", cfo=1, finance=2)):
        assert not change(engine, old, [*old, redundant]).changed
    [gate] = change(engine, old, [*old, needing("law", legal=1) | {"passkey": True}]).changed
    assert gate.before.text == "Needs 2 people from finance and 1 person from cfo, by “high”"
    assert gate.after.text == (
        f"{gate.before.text}; 1 person from legal, by “law”; a passkey, by “law”"
    )
