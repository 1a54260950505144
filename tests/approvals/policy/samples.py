"""Rules and calls for the tests of the pure judge."""

from approvals.gates.terms import Call
from approvals.policy.judging import Facts, judge
from approvals.policy.rules import parse_rules

AMOUNT = "call.arguments.amount"
PAY = "call.connector == 'pay'"
LARGE = {
    "name": "large",
    "when": f"{PAY} && double({AMOUNT}) > 10000",
    "require": [{"count": 2, "groups": ["finance"]}, {"count": 1, "groups": ["cfo"]}],
    "passkey": True,
}
EMBARGO = {
    "name": "embargo",
    "when": f"{PAY} && call.arguments.country in ['XX']",
    "deny": "We do not pay there.",
}
SMALL = {
    "name": "small",
    "when": f"{PAY} && double({AMOUNT}) <= 100",
    "allow": {"sum": AMOUNT, "max": 1000, "per": "24h"},
}
TIERS = [LARGE, EMBARGO, SMALL]


def rule(when, **effect):
    return parse_rules([{"name": "r", "when": when, **(effect or {"deny": "No."})}])[0]


def pay(amount, country="DE"):
    return Call("pay", {"amount": amount, "country": country})


def verdict(when, call, **facts):
    """ "certain", "possible" or "failed". None if it does not match."""
    call = Call("pay", call) if isinstance(call, dict) else call
    matches = judge([rule(when)], Facts([call], **facts)).matches
    return matches[0].certainty if matches else None
