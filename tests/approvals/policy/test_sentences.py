import pytest

from approvals.policy.rules import parse_rules
from approvals.policy.sentences import condition, is_plain, outcome, sentence

from .samples import AMOUNT, PAY, TIERS, rule

A = "call.arguments"


def test_each_kind_of_rule_is_a_sentence():
    assert [sentence(one) for one in parse_rules(TIERS)] == [
        "When the call is to pay and the amount is more than 10,000, it needs 2 people from "
        "finance and 1 person from cfo, and whoever approves it must use a passkey.",
        "When the call is to pay and the country is “XX”, it is rejected with the reason "
        "“We do not pay there.”",
        "When the call is to pay and the amount is at most 100, it is approved without review "
        "until the amount adds up to 1,000 in any 24 hours.",
    ]
    always = rule("true", passkey=True)
    assert sentence(always) == "For every gate, whoever approves it must use a passkey."


@pytest.mark.parametrize(
    ("effect", "said"),
    [
        ({"allow": {}}, "it is approved without review"),
        (
            {"allow": {"sum": "1", "max": 5, "per": "1d"}},
            "it is approved without review for up to 5 calls in any day",
        ),
        ({"require": [{"groups": ["a", "b", "c"]}]}, "it needs 1 person from a, b or c"),
    ],
)
def test_an_outcome(effect, said):
    assert outcome(rule("true", **effect)) == said


@pytest.mark.parametrize(
    ("when", "said"),
    [
        (f"1000.50 <= {AMOUNT}", "the amount is at least 1,000.50"),
        (f"!({AMOUNT} > 5)", "the amount is at most 5"),
        ("call.connector in ['pay', 'refund']", "the call is to pay or refund"),
        (f"!({A}.to.country in ['DE', 'FR'])", "the to.country is not one of “DE” or “FR”"),
        (f"!{A}.iban.startsWith('DE')", "the iban does not start with “DE”"),
        (f"!has({A}.order) || {A}.urgent", "the order is not given or the urgent is yes"),
        ("request['cost centre'] == 'x'", "the request's “cost centre” is “x”"),
        ("requestedBy == 'bot'", "the requester is “bot”"),
        ("onBehalfOf != ''", "the person it is for is given"),
        (f"double({AMOUNT}) > double(request.max)", "the amount is more than the request's max"),
        (f"{A}.n * ({A}.a + 1) > 5", "the n times (the a plus 1) is more than 5"),
        (f"size({A}.lines) > 3", "the length of the lines is more than 3"),
        (f"{A}.lines.exists(l, l.n < 0)", "for at least one of the lines, its n is less than 0"),
        (
            f"{PAY} && ({A}.a == 1 || {A}.b == 2)",
            "the call is to pay and (the a is 1 or the b is 2)",
        ),
        (f"!({PAY} && {A}.a == 1)", "it is not so that (the call is to pay and the a is 1)"),
        (f"{A}.a == 'x” or the b is “y'", "the a is 'x” or the b is “y'"),
        (f"{A}.a == 'x\\u202e'", "the a is 'x\\U0000202e'"),
    ],
)
def test_a_condition(when, said):
    assert (condition(rule(when)), is_plain(rule(when))) == (said, True)


def test_what_has_no_plain_words_stays_as_cel():
    mixed = rule(f"{PAY} && {A}.ref.matches(\n  '^A+$')")
    assert condition(mixed) == f"the call is to pay and `{A}.ref.matches( '^A+$')` is true"
    assert not is_plain(mixed)
