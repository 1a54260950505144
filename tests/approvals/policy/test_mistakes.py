import pytest

from approvals.gates.terms import Call
from approvals.policy import mistakes
from approvals.policy.rules import parse_rules
from approvals.policy.usage import usage_of
from tests.support import effects
from tests.support.runs.outside_engine import Engine, suspended
from workflows.sdk import suspend_for

from .samples import AMOUNT, PAY, TIERS

A = "call.arguments"


def path(name):
    return ("call", "arguments", name)


@pytest.fixture
def workflow(world):
    """It has paid twice, with amounts as text, and sent a mail."""
    for name, groups in ("ledger", ["finance"]), ("books", ["finance"]), ("chief", ["cfo"]):
        world.person(name, groups=["reviewers", *groups])
    payments = [
        {"amount": "12.50", "country": "DE", "days": 30, "account": "0042", "note": "Rent"},
        {"amount": "99", "country": "FR", "days": 7.5, "account": "0043"},
    ]
    calls = [
        *(Call("pay", arguments) for arguments in payments),
        Call("mail", {"to": "a", "copy": None}),
    ]
    return world.start(lambda: suspend_for({"total": 5}, connectors=calls)).workflow


def find(workflow, when, **effect):
    rules = parse_rules([{"name": "r", "when": when, **(effect or {"deny": "No."})}])
    return mistakes.find(rules, workflow)


def test_sound_rules_raise_nothing(workflow, django_assert_max_num_queries):
    with django_assert_max_num_queries(8):
        assert mistakes.find(parse_rules(TIERS), workflow) == []
    for when in (
        f"{PAY} && has({A}.note) && {A}.note == 'Rent'",
        f"{PAY} && {A}.days > 7 || call.connector == 'mail' && {A}.to == 'a'",
        f"call.connector != 'pay' || double({AMOUNT}) >= 5 && double({AMOUNT}) <= 5",
        f"call.connector == 'mail' && {A}.copy != null && {A}.copy.endsWith('.org')",
        "request.total > 1 && requestedBy == 'Requester'",
    ):
        assert find(workflow, when) == []


WARNINGS = {
    "call.connector == 'pya' || call.connector == 'Pay'": "Did you mean pay?",
    "call.connector in ['wire']": "They have called mail, pay.",
    f"{PAY} && double({A}.amuont) > 5": f"Did you mean {AMOUNT}?",
    f"{PAY} && has({A}.zzz)": "They have account, amount, country, days, note.",
    "request.totl > 5": "Did you mean request.total?",
    f"double({AMOUNT}) > 5": "Calls to mail have no call.arguments.amount. For them the gate is",
    f"{PAY} && {A}.note == 'Rent'": "Some recent gates have no call.arguments.note",
    f"{PAY} && {A}.country in ['de']": "'de' does not match 'DE'",
    f"{PAY} && double({A}.country) > 5": "text that is no amount",
    f"{PAY} && int({A}.days) > 5": "drops cents",
    f"{PAY} && {A}.days * 2 > 5": "cannot mix whole and decimal",
    "requestedBy == 'nobody'": "No account is named nobody.",
}
ERRORS = {
    f"{PAY} && {AMOUNT} > 5": f"write double({AMOUNT})",
    f"{PAY} && {AMOUNT} == 5": f"write double({AMOUNT})",
    f"{PAY} && {AMOUNT} in [5, 6]": f"write double({AMOUNT})",
    f"{PAY} && {AMOUNT} > '100'": "as text, so '9' is more than '100'",
    f"{PAY} && {A}.days == '30'": "Write a number without quotes.",
    f"{PAY} && {A}.country": "must be true or false",
    f"{PAY} && call.connector == 'mail'": "never matches",
    f"{PAY} && {A}.days > 9 && {A}.days <= 9": "never matches",
    f"{PAY} && {A}.days == 3 && {A}.days > 3": "never matches",
    "requestedBy == 'requester@example.com'": "Write requester for",
}


def test_likely_mistakes_in_a_condition(workflow):
    for when, says in (WARNINGS | ERRORS).items():
        (problem,) = [p for p in find(workflow, when) if says in p.message] or [None]
        assert problem, (when, find(workflow, when))
        assert (problem.is_warning, problem.field, problem.line) == (when in WARNINGS, "when", 1)
    (problem,) = find(workflow, f"{PAY} &&\n  {AMOUNT} > 5")
    assert (problem.rule, problem.line, problem.column) == ("r", 2, 3)


def test_likely_mistakes_in_who_must_approve(workflow, world):
    def says(*places):
        require = [{"count": count, "groups": [group]} for count, group in places]
        (problem,) = find(workflow, "true", require=require)
        return problem.is_warning, problem.message

    assert says((1, "finanse")) == (False, "There is no group finanse. Did you mean finance?")
    assert "they fill 2 of its 3 places" in says((3, "Finance"))[1]
    assert "they fill 2 of its 3 places" in says((2, "finance"), (1, "finance"))[1]
    assert says((1, "viewers"))[1].startswith("Nobody could meet it")


def test_likely_mistakes_in_a_standing_approval(workflow):
    (problem,) = find(workflow, f"double({AMOUNT}) < 5", allow={})
    assert "names no connector" in problem.message
    for name, says in ("amont", "Did you mean"), ("country", "not always been a number"):
        (problem,) = find(workflow, PAY, allow={"sum": f"{A}.{name}", "max": 5, "per": "1d"})
        assert problem.field == "allow.sum" and says in problem.message


def test_a_rule_may_be_written_before_any_gate(world):
    workflow = world.define(lambda: None)
    (problem,) = find(workflow, f"{PAY} && {AMOUNT} > 5 && request.a == 1")
    assert (problem.is_warning, problem.message) == (True, "No recent gate calls pay.")


def test_usage_says_what_to_pick_by(workflow):
    usage = usage_of(workflow.pk)
    kinds = {key[-1]: seen.kind for key, seen in usage.calls["pay"].seen.items()}
    assert kinds == {
        "amount": "number",
        "country": "text",
        "days": "number",
        "account": "text",
        "note": "text",
    }
    assert (list(usage.calls), list(usage.request.seen)) == (
        ["mail", "pay"],
        [("request", "total")],
    )


def test_usage_learns_a_bare_name_s_arguments_from_its_calls(world):
    run = world.start(lambda: [suspend_for("?", connectors=["pay"]), effects.pay(10)])
    assert usage_of(run.workflow_id).calls["pay"].seen == {}
    world.approve(run)
    assert usage_of(run.workflow_id).calls["pay"].seen[path("amount")].kind == "number"


def test_usage_learns_what_a_reviewer_supplies(world):
    call = Call("pay", {}, {"amount": "total"})
    run = world.start(lambda: suspend_for("?", connectors=[call]))
    assert usage_of(run.workflow_id).calls["pay"].seen[path("amount")].kind == ""
    world.approve(run, answer={"total": "5.00"})
    assert usage_of(run.workflow_id).calls["pay"].seen[path("amount")].kind == "number"


def test_usage_reads_only_the_first_grants_of_a_huge_gate(world):
    calls = [Call("pay", {"amount": n, "note": "word " * 100}) for n in range(100)]
    run = world.approve(world.start(lambda: suspend_for("?", connectors=calls)))
    assert usage_of(run.workflow_id).calls["pay"].samples == 2


def test_usage_passes_over_terms_that_make_no_sense(world):
    engine = Engine(world)
    engine.report(suspended({"a": {"connectors": [5]}, "b": {"connectors": ["deploy"]}}))
    assert list(usage_of(engine.workflow.pk).calls) == ["deploy"]
