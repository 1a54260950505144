"""A part that the schema marks `readOnly` keeps the value that the workflow gave it."""

import re
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from approvals.errors import AnswerDiffers
from approvals.sdk import Review, answered
from portal.schemaform import SchemaForm
from portal.web.links import run_path
from tests.support.effects import pay
from tests.support.web.pages import Tab, as_, ask, words
from tests.support.web.schema_forms import Inputs, messages, post, submit
from workflows.errors import InvalidAnswer, InvalidInput
from workflows.models import Run
from workflows.sdk import suspend_for

TEXT, COUNT = {"type": "string"}, {"type": "integer"}
UNSET = TEXT | {"readOnly": True}
FIXED = UNSET | {"default": "NL01"}


def having(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


ROW = having("sku", sku=UNSET, qty=COUNT)
ROWS = [{"sku": "A", "qty": 1}, {"sku": "B", "qty": 2}]
LINES = having(lines={"type": "array", "items": ROW, "default": ROWS})
CARD = having("kind", kind={"const": "card"}, fee=COUNT | {"readOnly": True, "default": 1})
WIRE = having("kind", kind={"const": "wire"}, fee=COUNT | {"readOnly": True, "default": 9})
CASH = having("kind", kind={"const": "cash"}, fee=COUNT)
WAYS = having(by={"oneOf": [CARD, WIRE, CASH], "default": {"kind": "card", "fee": 2}})
X = {"x": "NL01"}

# A schema, the answer of its untouched form, and an answer that changes what is fixed.
CASES = {
    "plain": (having(x=FIXED), X, {"x": "XX99"}),
    "required": (having("x", x=FIXED), X, {"x": "XX99"}),
    "no default": (having(x=UNSET), {}, X),
    "required with no default": (having("x", x=UNSET), {}, X),
    "true is not 1": (having(x={"readOnly": True, "default": 1}), {"x": 1}, {"x": True}),
    "a default that breaks its schema": (having(x=UNSET | {"default": None}), {}, X),
    "nested": (having("to", to=having(x=FIXED)), {"to": X}, {"to": {"x": ""}}),
    "the parent's default": (
        having(to=having(x=UNSET | {"default": "own"}) | {"default": X}),
        {"to": X},
        {"to": {"x": "own"}},
    ),
    "an object": (
        having(to=having(x=TEXT) | {"readOnly": True, "default": X}),
        {"to": X},
        {"to": X | {"more": 1}},
    ),
    "the whole answer": (having(x=TEXT | {"default": "NL01"}) | {"readOnly": True}, X, {"x": ""}),
    "behind $ref": (having(x={"$ref": "#/$defs/x"}) | {"$defs": {"x": FIXED}}, X, {"x": ""}),
    "beside $ref": (
        having(x={"$ref": "#/$defs/x", "readOnly": True, "default": "NL01"})
        | {"$defs": {"x": TEXT | {"default": "inner"}}},
        X,
        {"x": "inner"},
    ),
    "allOf": (
        {"allOf": [having(x=TEXT | {"default": "NL01", "readOnly": False}), having(x=UNSET)]},
        X,
        {"x": ""},
    ),
    "nullable": (having(x={"anyOf": [UNSET, {"type": "null"}], "default": "NL01"}), X, {"x": None}),
    "an option": (WAYS, {"by": {"kind": "card", "fee": 2}}, {"by": {"kind": "wire", "fee": 2}}),
    "rows": (LINES, {"lines": ROWS}, {"lines": [ROWS[0], {"sku": "C", "qty": 2}]}),
    "a row twice": (LINES, {"lines": ROWS}, {"lines": [ROWS[0], ROWS[0]]}),
    "rows swapped": (LINES, {"lines": ROWS}, {"lines": ROWS[::-1]}),
    "a row without its fixed part": (LINES, {"lines": ROWS}, {"lines": [{"qty": 1}]}),
    "items": (
        having(x={"type": "array", "items": UNSET, "default": ["a"]}),
        {"x": ["a"]},
        {"x": ["a", "b"]},
    ),
    "a tuple": (
        having(x={"type": "array", "prefixItems": [COUNT, UNSET], "default": [1, "a"]}),
        {"x": [1, "a"]},
        {"x": [1, "b"]},
    ),
    "a map": (
        having(m={"type": "object", "patternProperties": {"^x": UNSET}, "default": X}),
        {"m": X},
        {"m": {"xx": "NL01"}},
    ),
    "recursion": (having(x=FIXED, next={"$ref": "#"}), X, {"next": {"next": {"x": ""}}}),
    "a condition": (
        having(n=COUNT | {"default": 1}, x=TEXT | {"default": "NL01"})
        | {"if": having(n={"minimum": 5}), "else": having(x={"readOnly": True})},
        {"n": 1} | X,
        {"n": 1, "x": ""},
    ),
    "a condition on a pattern": (
        having(bank=TEXT | {"default": "ING"}, x=TEXT | {"default": "NL01"})
        | {"if": having(bank={"pattern": "^TEST"}), "else": having(x={"readOnly": True})},
        {"bank": "ING"} | X,
        {"bank": "ING", "x": ""},
    ),
}


def decided(world, schema, **options):
    return world.approve(ask(world, {}, schema).run, **options).result


@pytest.mark.parametrize(("schema", "untouched", "changed"), CASES.values(), ids=CASES)
def test_a_fixed_part_cannot_be_changed(world, schema, untouched, changed):
    run = ask(world, {}, schema).run
    with pytest.raises(InvalidAnswer, match="read-only"):
        world.approve(run, answer=changed)
    assert submit(schema).value == untouched
    assert world.approve(run, answer=untouched).result == untouched


@pytest.mark.parametrize(
    ("schema", "given", "kept"),
    [
        (having(x=FIXED), {}, X),
        (having("x", x=FIXED), {}, X),
        (having(to=having(x=FIXED)), {"to": {}}, {"to": X}),
        (having(to=having(x=FIXED)), {}, {}),
        (WAYS, {"by": {"kind": "wire"}}, {"by": {"kind": "wire", "fee": 9}}),
        (WAYS, {"by": {"kind": "cash", "fee": 7}}, {"by": {"kind": "cash", "fee": 7}}),
        (LINES, {"lines": [{"sku": "B", "qty": 5}]}, {"lines": [{"sku": "B", "qty": 5}]}),
        (having(x=COUNT | {"readOnly": True, "default": 10}), {"x": 10.0}, {"x": 10}),
        (CASES["a condition"][0], {"n": 5, "x": ""}, {"n": 5, "x": ""}),
        (having(readOnly=TEXT), {"readOnly": "a"}, {"readOnly": "a"}),
        (
            having(approved={"type": "boolean", "readOnly": True, "default": False}),
            {},
            {"approved": True},
        ),
    ],
)
def test_the_rest_stays_open_and_a_fixed_part_that_is_left_out_is_filled_in(
    world, schema, given, kept
):
    assert repr(decided(world, schema, answer=given)) == repr(kept)


def test_a_rejection_carries_no_changed_value_to_the_run(world):
    run = ask(world, {}, having(approved={"type": "boolean"}, x=FIXED)).run
    run = world.reject(run, answer={"x": "XX99"})
    assert (run.status, run.approvals.get().answer) == ("rejected", None)


def test_an_answer_that_takes_too_long_to_compare_is_refused(world):
    rows = [{"sku": str(number)} for number in range(2_000)]
    schema = having(lines={"type": "array", "items": having(sku=UNSET), "default": rows})
    run = ask(world, {}, schema).run
    with pytest.raises(InvalidAnswer, match="too many parts"):
        world.approve(run, answer={"lines": [{}] * 2_000})
    assert world.approve(run, answer={"lines": rows}).result == {"lines": rows}


def editable(form):
    inputs = (attrs for tag, attrs in Inputs(form).tags if tag in ("input", "textarea", "select"))
    return [attrs["name"] for attrs in inputs if attrs.get("type") != "hidden"]


def test_rows_keep_their_own_fixed_parts_when_one_is_removed():
    form = SchemaForm(LINES)
    assert editable(form) == ["answer.lines:0.qty", "answer.lines:1.qty"]
    assert "Add item" not in str(form)
    form = post(form, {"answer:edit": "remove answer.lines:0"})
    assert post(form, {"answer.lines:1.qty": "7"}).value == {"lines": [{"sku": "B", "qty": 7}]}


def test_a_new_row_takes_the_default_of_its_fixed_part():
    schema = having(lines={"type": "array", "items": having(sku=FIXED), "default": [{"sku": "A"}]})
    form = post(SchemaForm(schema), {"answer:edit": "add answer.lines"})
    assert post(form).value == {"lines": [{"sku": "A"}, {"sku": "NL01"}]}


def test_a_form_that_posts_another_value_is_refused():
    assert "read-only" in messages(submit(having(x=FIXED), {"answer.x:fixed": '"XX99"'}))
    assert submit(having(x=FIXED), {"answer.x": "XX99"}).value == X


PAYMENT = having("amount", amount=COUNT | {"default": 5}, currency=FIXED | {"default": "CHF"})


def paying(quorum: int = 1):
    calls = [pay.call(answered("amount"), answered("currency"))]
    answer = suspend_for({}, PAYMENT, connectors=calls, review=Review(quorum=quorum))
    return pay(answer["amount"], answer["currency"])


def test_the_page_shows_it_as_fixed_and_an_amendment_keeps_it(world, log):
    run = world.start(paying, quorum=2)
    world.approve(run, answer={"amount": 3})
    with pytest.raises(InvalidAnswer, match=r"currency: .*read-only"):
        world.approve(run, by=world.second, answer={"amount": 3, "currency": "GBP"}, amend=True)
    tab = Tab(world.second, world.gate(run))
    assert "Currency (fixed) CHF" in tab.text
    assert 'name="answer.currency"' not in tab.html
    tab.press("amend", {"answer.amount": "4"})
    world.approve(run, answer={"amount": 4})
    assert log == [("paid", 4, "CHF")]


def test_a_standing_answer_from_before_the_rule_can_be_put_right(world, log, monkeypatch):
    run = world.start(paying, quorum=2)
    with monkeypatch.context() as earlier:  # Version 0.1.0 took such an answer as it came.
        earlier.setattr("approvals.gates.answers.approving", lambda _, answer, gate: answer)
        world.approve(run, answer={"amount": 3, "currency": "GBP"})
    with pytest.raises(AnswerDiffers):
        world.approve(run, by=world.second, answer={"amount": 3})
    Tab(world.second, world.gate(run)).press("amend")
    world.approve(run, answer={"amount": 3})
    assert log == [("paid", 3, "CHF")]


def test_the_table_of_gates_approves_with_the_fixed_value(world, log):
    run = world.start(paying)
    client, path = as_(world.reviewer), f"{run_path(run)}/gates"
    tags = Inputs(client.get(path).content.decode()).tags
    data = {a["name"]: a["value"] for tag, a in tags if tag == "input" and "name" in a}
    client.post(path, data | {"action": "approve"})
    world.advance(run)
    assert log == [("paid", 5, "CHF")]


READ_ONLY = Field(json_schema_extra={"readOnly": True})


class Bill(BaseModel):
    id: Annotated[int, READ_ONLY]


def release(bill: Bill, region: Annotated[str, READ_ONLY] = "eu"):
    return [bill.id, region]


def test_a_start_cannot_change_a_fixed_default_but_gives_what_is_required(world):
    with pytest.raises(InvalidInput, match=r"region: .*read-only"):
        world.start(release, bill={"id": 7}, region="us")
    client, path = as_(world.requester), "/workflows/release/start"
    page = client.get(path)
    assert "Region (fixed) eu" in words(page)
    data = dict(re.findall(r'name="([^"]+)" value="([^"]*)"', page.text))
    data |= Inputs(page.context["inputs"]).data.dict()
    client.post(path, data | {"input.bill.id": "7", "input.region": "us"})
    assert world.advance(Run.objects.get()).result == [7, "eu"]
