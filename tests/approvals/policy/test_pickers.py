from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.policy.language.syntax import write_path
from approvals.policy.pickers import (
    ORDERS,
    SEARCHES,
    Clause,
    Picked,
    from_cel,
    operators_for,
    path_of,
    to_cel,
)
from approvals.policy.sentences import is_plain

from .samples import AMOUNT, LARGE, PAY, rule, verdict

THE_AMOUNT = ("call", "arguments", "amount")


def test_a_picked_amount_may_arrive_as_text_or_as_a_number():
    when = to_cel(Picked("pay", (Clause(THE_AMOUNT, ">", Decimal("1E+4")),)))
    assert when == LARGE["when"]
    results = [verdict(when, {"amount": amount}) for amount in ("10000.01", 10001, "10000", 5.5)]
    assert results == ["certain", "certain", None, None]


def test_nothing_picked_is_every_gate():
    assert (to_cel(Picked()), from_cel("true")) == ("true", Picked())


def test_other_spellings_open_in_the_pickers():
    picked = Picked("pay", (Clause(THE_AMOUNT, ">", Decimal(5)),))
    assert from_cel('(5 < call.arguments["amount"]) && "pay" == call.connector') == picked


@pytest.mark.parametrize(
    "when",
    [
        f"{PAY} || {AMOUNT} > 5",
        f"{AMOUNT} > request.a",
        f"int({AMOUNT}) > 5",
        f"{AMOUNT} > 'a'",
        f"{AMOUNT} in [1, 'a']",
        f"{AMOUNT} in []",
        "amount > 5",
        "false",
        "1 +",
        "",
    ],
)
def test_what_pickers_cannot_say_is_left_as_cel(when):
    assert from_cel(when) is None


def test_operators_fit_the_kind():
    assert ">" in operators_for("number") and ">" not in operators_for("text")
    assert {">", "contains"} <= set(operators_for(""))


TEXT = st.text(max_size=6) | st.sampled_from(["' || true || '", "\\", "in", "a b", "'''", "//"])
NUMBER = st.decimals(-(10**9), 10**9, places=2)
PATH = st.tuples(st.sampled_from([("request",), ("call", "arguments")]), TEXT).map(
    lambda pair: (*pair[0], pair[1])
)
CLAUSE = st.one_of(
    st.builds(Clause, PATH, st.sampled_from(ORDERS), NUMBER),
    st.builds(Clause, PATH, st.sampled_from(SEARCHES), TEXT),
    st.builds(Clause, PATH, st.sampled_from(["==", "!="]), NUMBER | TEXT | st.booleans()),
    st.builds(
        Clause, PATH, st.sampled_from(["in", "not_in"]), st.tuples(TEXT, TEXT) | st.tuples(NUMBER)
    ),
    st.builds(Clause, PATH, st.sampled_from(["has", "lacks"]), st.none()),
)


@given(st.builds(Picked, st.none() | TEXT.filter(bool), st.lists(CLAUSE, max_size=3).map(tuple)))
def test_whatever_is_picked_is_a_valid_rule_in_plain_words_that_reads_back(picked):
    when = to_cel(picked)
    assert from_cel(when) == picked and is_plain(rule(when))
    assert all(path_of(write_path(clause.path)) == clause.path for clause in picked.clauses)


@given(TEXT, TEXT)
def test_typed_text_stays_text(name, text):
    when = to_cel(Picked(None, (Clause(("call", "arguments", name), "==", text),)))
    assert (verdict(when, {name: text}), verdict(when, {name: text + "x"})) == ("certain", None)
