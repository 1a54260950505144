"""The rules and conditions that the reference shows are ones that work."""

import json
import re

from approvals.gates.terms import Call
from approvals.policy.judging import Facts, judge
from approvals.policy.rules import parse_rules
from tests.support.processes import ROOT

PAGE = (ROOT / "docs/reference/policy.md").read_text()


def results(conditions, arguments):
    rules = [{"name": str(n), "when": when, "passkey": True} for n, when in enumerate(conditions)]
    return [m.certainty for m in judge(parse_rules(rules), Facts([Call("a", arguments)])).matches]


def test_the_example_policy():
    rules = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])["rules"]
    assert [rule.as_json() for rule in parse_rules(rules)] == rules


def test_the_example_conditions():
    conditions = re.findall(r"`(.*)`", PAGE.partition("| To test |")[2].partition("\n\n")[0])
    arguments = {"amount": "10000.01", "country": "DE", "urgent": True, "cost centre": "R&D"}
    arguments |= {"ref": "refs/tags/1", "stage": "PROD", "lines": [{"price": 501}]}
    arguments |= {"price": "250.50", "count": 2, "due": "2029-12-31"}
    assert results(conditions, arguments) == ["certain"] * (len(conditions) - 1)


def test_each_function_on_timestamps():
    names = re.findall(r"`(get\w+)`", PAGE)
    conditions = [f"timestamp('2030-01-01T00:00:00Z').{name}() >= 0" for name in names]
    assert results(conditions, {}) == ["certain"] * 9


def test_the_lists_that_are_said_to_fit():
    for count, when in (
        (15_000, "{0}.all(x, double(x) >= 0)"),
        (900, "size({0}.filter(x, x >= 0)) > 0"),
        (300, "{0}.all(x, {0}.all(y, x + y >= 0))"),
    ):
        assert results([when.format("call.arguments.l")], {"l": [1] * count}) == ["certain"]
