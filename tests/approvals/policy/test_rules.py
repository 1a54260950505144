import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.errors import InvalidPolicy
from approvals.policy import limits
from approvals.policy.rules import parse_rules

from .samples import AMOUNT, EMBARGO, LARGE, SMALL, TIERS, rule


def problems(rules):
    with pytest.raises(InvalidPolicy) as raised:
        parse_rules(rules)
    return raised.value.problems


def budget(**changes):
    return {"allow": SMALL["allow"] | changes}


def test_clean_rules_read_back_as_they_were_written():
    assert [one.as_json() for one in parse_rules(TIERS)] == TIERS
    assert parse_rules([]) == ()


def test_rules_as_people_type_them_are_cleaned():
    places = [{"count": " 2", "groups": [" Finance", "FINANCE"]}, {"groups": "cfo"}]
    typed = {"name": " two  keys ", "when": " true\r\n", "require": places, "deny": None}
    assert parse_rules([typed | {"passkey": False}])[0].as_json() == {
        "name": "two keys",
        "when": "true",
        "require": [{"count": 2, "groups": ["FINANCE"]}, {"count": 1, "groups": ["cfo"]}],
    }


@pytest.mark.parametrize(
    ("per", "clean", "seconds"),
    [("90m", "90m", 5400), (" 24 Hours", "24h", 86400), ("day", "1d", 86400), ("30s", "30s", 30)],
)
def test_a_window_has_many_spellings(per, clean, seconds):
    read = rule("true", **budget(per=per)).budget
    assert (read.per, read.seconds) == (clean, seconds)


@pytest.mark.parametrize("most", [0.1, "99.95", "1e3", "12345678901234567890.01", 10**30])
def test_a_budget_survives_json_exactly(most):
    stored = json.loads(json.dumps(rule("true", **budget(max=most)).as_json()))
    assert parse_rules([stored])[0].budget.max == Decimal(str(most))


@pytest.mark.parametrize(
    ("effect", "field", "says"),
    [
        ({}, "", "does nothing"),
        ({"passkey": False}, "", "does nothing"),
        ({"passkey": "yes"}, "passkey", "true or false"),
        ({"deny": "No.", "allow": {}}, "", "only require, deny or allow"),
        ({"passkey": True, "allow": {}}, "", "only require, deny or allow"),
        ({"deny": " "}, "deny", "the reason"),
        ({"deny": True}, "deny", "the reason"),
        ({"deny": "x" * 501}, "deny", "limit of 500"),
        ({"require": []}, "require", "1 to 10"),
        ({"require": [{"count": 1}]}, "require[0].groups", "1 to 20 groups"),
        ({"require": [{"groups": [""]}]}, "require[0].groups", "names"),
        ({"require": [{"count": 0, "groups": ["a"]}]}, "require[0].count", "from 1 to 100"),
        ({"require": [{"count": 1.5, "groups": ["a"]}]}, "require[0].count", "whole number"),
        ({"require": [{"count": True, "groups": ["a"]}]}, "require[0].count", "whole number"),
        ({"allow": True}, "allow", "must be an object"),
        ({"allow": False}, "allow", "must be an object"),
        ({"allow": {"max": 5}}, "allow", "lacks sum and per"),
        *[(budget(max=m), "allow.max", "above 0") for m in (0, -1, "1,000", "NaN", "1e999", None)],
        *[(budget(per=p), "allow.per", "length of time") for p in ("1 month", "5ms", "24", 24)],
        *[(budget(per=p), "allow.per", "at most 366 days") for p in ("0h", "367d")],
        *[
            (budget(sum=text), "allow.sum", "must be an argument")
            for text in ("request.amount", "call.arguments", f"{AMOUNT} - 5", "amount", 5)
        ],
        (budget(sum="0"), "allow.sum", "more than 0"),
    ],
)
def test_a_bad_effect_is_refused_with_its_field(effect, field, says):
    (problem,) = problems([{"name": "r", "when": "true"} | effect])
    assert (problem.rule, problem.field) == ("r", field) and says in problem.message


def test_a_misspelt_key_does_not_quietly_weaken_a_rule():
    (problem,) = problems([LARGE | {"require": [{"cuont": 3, "groups": ["finance"]}]}])
    assert str(problem) == 'Rule "large", require[0]: cuont is not a known key. Did you mean count?'


def test_an_allow_rule_cannot_read_the_request():
    (problem,) = problems([SMALL | {"when": "true &&\n  request.amount < 5"}])
    assert (problem.line, problem.column) == (2, 3) and "cannot read request" in problem.message


@pytest.mark.parametrize(
    ("when", "column", "says"),
    [
        ("call.connector = 'pay'", 16, "Write =="),
        ("true and false", 6, "Write &&"),
        ("not true", 1, "Write !"),
        ("call.connector == ‘pay’", 19, "straight quotes"),  # noqa: RUF001
        ("call.connector == 'pay", 19, "no closing quote"),
        ("call.connector == 'p\\ay\\q'", 19, "backslash"),
        ("call.connector == 'p\u200bay'", 21, "U+200B"),
        (f"{AMOUNT} > 10,000", 27, "no commas"),
        (f"{AMOUNT} > ", 24, "ends too soon"),
        ("(true", 6, "expected )"),
        ("call.connector == pay", 19, "Put text in quotes"),
        ("requestedby == 'a'", 1, "Did you mean requestedBy?"),
        ("call.argument.amount > 5", 1, "Did you mean arguments?"),
        ("requestedBy.name == 'a'", 1, "has no parts"),
        (f"duble({AMOUNT}) > 5", 1, "Did you mean double?"),
        ("call.connector.startswith('a')", 1, "Did you mean startsWith?"),
        ("has(call)", 1, "takes a field"),
        (f"double({AMOUNT})", 1, "must be true or false"),
        (f"double({AMOUNT}) == '5'", 1, "without quotes"),
        (f"double({AMOUNT}) * 2 > 5", 1, "like 2.0"),
        (f"1 < {AMOUNT} < 5", 1, "cannot be chained"),
        ("call.connector in 'pay'", 19, "needs a list"),
        ("onBehalfOf == null", 1, "is text"),
        (f"{AMOUNT} > 0.1234567890123456", 25, "15 significant digits"),
        (f"double({AMOUNT}) > 1234567890123456", 33, "15 significant digits"),
        (f"{AMOUNT} > 1e16", 25, "too large"),
        (f"{AMOUNT} > 9223372036854775808", 25, "64 bits"),
        ("call.connector.matches('(')", 24, "unclosed group"),
        ("call.connector.matches(request.pattern)", 1, "pattern in quotes"),
        ("[1].exists(call, true)", 1, "a new name"),
        ("[1].exists(if, true)", 1, "reserved word"),
    ],
)
def test_a_bad_condition_is_refused_with_its_place(when, column, says):
    (problem,) = problems([EMBARGO | {"when": when}])
    assert (problem.field, problem.line, problem.column) == ("when", 1, column)
    assert says in problem.message and str(problem).startswith('Rule "embargo", when, line 1')


HUNDRED = str(list(range(100)))


@pytest.mark.parametrize(
    ("when", "says"),
    [
        ("true" + " " * limits.CONDITION_CHARACTERS, "4,000 characters"),
        ("(" * 1900 + "true" + ")" * 1900, "20 levels"),
        ("[" * 3900, "20 levels"),
        ("!" * 3900 + "true", "20 levels"),
        ("1" + "+1" * 1900 + ">0", "20 levels"),
        ("request" + ".a" * 1900, "20 levels"),
        ("true?true:" * 390 + "true", "20 levels"),
        ("size(['a']" + ".map(x, x + x)" * 10 + ") > 0", "map is not available"),
        ("[1].all(a, [1].all(b, [1].all(c, true)))", "limit of 2"),
        (f"{HUNDRED}.all(a, {HUNDRED}.all(b, b in {HUNDRED}))", "1,000,000 steps"),
        ("call.connector.matches('((a{99}){99}){99}')", "1,000,000 steps"),
        ("call.connector.matches(r'\\w{500}')", "1,000,000 steps"),
        (f"call.connector.matches('{'a' * 201}')", "200 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_condition_past_a_limit_is_refused(when, says):
    assert says in problems([EMBARGO | {"when": when}])[0].message


def test_the_limits_on_a_whole_policy():
    def many(count, when="true"):
        return [EMBARGO | {"name": f"r{n}", "when": when} for n in range(count)]

    assert len(parse_rules(many(limits.RULES, "true".ljust(500)))) == limits.RULES
    assert "101 rules" in str(*problems(many(limits.RULES + 1)))
    assert "limit of 50,000" in str(*problems(many(limits.RULES, "true".ljust(501))))
    costly = f"{HUNDRED}.all(a, {HUNDRED}.all(b, a + b >= 0))"
    assert "steps a call" in str(*problems(many(30, costly)))


def test_every_problem_is_reported_at_once():
    found = problems([LARGE, 5, {"when": "1 +", "deny": ""}, EMBARGO | {"name": "LARGE"}])
    assert [(p.index, p.field) for p in found] == [
        (1, ""),
        (2, "name"),
        (2, "when"),
        (2, "deny"),
        (3, "name"),
    ]
    assert str(found[1]).startswith("Rule 3, name:")
    assert str(*problems({"rules": []})) == "rules must be a list."


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["count", "groups", "sum", "max", "per"]), inner)
    ),
    max_leaves=6,
)
TOKENS = [
    "call",
    ".",
    "arguments",
    "request",
    "a",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    "?",
    "!",
    "-",
    "+",
    "==",
    "<",
    "in",
    "&&",
    "||",
    "1",
    "2.5",
    "0x1",
    "3u",
    "'x'",
    "r'\\'",
    '"',
    "null",
    "true",
    "has",
    "double",
    "exists",
    "size",
    "matches",
]


@given(
    st.sampled_from(TIERS),
    st.dictionaries(st.sampled_from([*LARGE, "deny", "allow"]), JSON, max_size=2),
    st.lists(st.sampled_from(TOKENS), max_size=8).map(" ".join),
)
def test_whatever_is_given_is_either_refused_or_reads_back(base, changes, when):
    for given_rule in (base | changes, base | {"when": when}):
        try:
            parsed = parse_rules([given_rule])
        except InvalidPolicy as refusal:
            assert refusal.problems
        else:
            assert parse_rules([parsed[0].as_json()]) == parsed
