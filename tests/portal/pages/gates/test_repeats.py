"""A repeated call is pointed out on a gate and in the table, and is never approved unseen."""

import re
from functools import partial

from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.accounts.permissions import permit
from approvals.gates import repeats
from approvals.gates.decisions import decide
from portal.web.links import gate_path, run_path
from tests.support.effects import pay
from tests.support.web.pages import Tab, as_, credit, form_data, invoices, refund
from workflows.sdk import child_run, parallel, suspend_for


def amounts(amounts: list[int]):
    def one(name, amount):
        suspend_for({"amount": amount}, title=f"Pay {name}", connectors=[pay.call(amount)])
        return pay(amount)

    parallel({f"n{n}": partial(one, f"n{n}", amount) for n, amount in enumerate(amounts)})


def table(world, run):
    return Tab(world.reviewer, f"{run_path(run)}/gates")


def ticked(tab):
    return sum(name.startswith("item:") for name in form_data(tab.response))


def test_a_gate_names_the_other_gate_and_how_its_call_ended(world):
    first = world.start(refund)
    earlier = world.gate(first)
    assert "repeat" not in Tab(world.reviewer, earlier).text.lower()
    gate = world.gate(world.start(refund))
    assert "is still open and would allow the same call to pay" in Tab(world.reviewer, gate).text
    world.approve(first, by=world.second)
    tab = Tab(world.reviewer, gate)
    assert (
        "This repeats a call Refund 10, approved by second just now, allowed the same call to pay. "
        "That call is done."
    ) in tab.text
    assert f'href="{gate_path(earlier)}"' in tab.html
    assert tab.press("approve") == 200 and "Approved by you" in tab.text


def test_a_repeat_that_came_while_the_page_was_open_stops_the_approval_once(world):
    tab = Tab(world.reviewer, world.gate(world.start(refund)))
    world.approve(world.start(refund), by=world.second)
    assert tab.press("approve", {"comment": "Checked."}) == 409
    assert "already allowed this call to pay" in tab.text and "That call is done" in tab.text
    assert form_data(tab.response)["comment"] == "Checked."
    assert tab.press("approve") == 200 and "Approved by you" in tab.text


def test_a_typed_answer_that_repeats_a_call_stops_the_approval_once(world):
    world.approve(world.start(credit), answer={"amount": 40})
    run = world.start(credit)
    tab = Tab(world.reviewer, world.gate(run))
    assert "This repeats a call" not in tab.text
    assert tab.press("approve", {"answer.amount": "40"}) == 409
    assert "This repeats a call" in tab.text
    assert tab.press("approve") == 200 and run.approvals.get().answer == {"amount": 40}


def test_the_default_answer_is_compared_before_anything_is_typed(world):
    world.approve(world.start(credit), answer={"amount": 100})
    run = world.start(credit)
    assert "This repeats a call" in Tab(world.reviewer, world.gate(run)).text
    assert "Repeats a call" in table(world, run).text


def test_ticking_all_leaves_out_the_repeats_which_can_be_ticked_singly(world):
    world.approve(world.start(amounts, amounts=[3]))
    run = world.start(amounts, amounts=[1, 2, 2, 3, 4])
    tab = table(world, run)
    assert "3 of these gates repeat a call of another gate: Pay n1, Pay n2, Pay n3." in tab.text
    assert "That call is done" in tab.text and "Tick the 2 with no repeat" in tab.text
    tab.press("tick_all")
    tab.press("approve")
    assert sorted(world.gates(run)) == ["n1", "n2", "n3"]
    assert "Tick all 3 repeats" in tab.text
    tab.press("tick_all")
    assert ticked(tab) == 3
    tab.press("approve")
    assert not world.gates(run)


def test_the_table_refuses_a_repeat_that_it_did_not_show(world):
    run = world.start(amounts, amounts=[1, 2])
    tab = table(world, run)
    tab.press("tick_all")
    world.approve(world.start(amounts, amounts=[2]))
    tab.press("approve")
    assert "Pay n1: Another gate has already allowed this call" in tab.text
    assert list(world.gates(run)) == ["n1"]


def test_a_batch_of_child_runs_is_one_table_that_points_a_duplicate_out(world):
    def batch(amounts: list[int]):
        children = (partial(child_run, "refund", {"amount": amount}) for amount in amounts)
        parallel({f"n{n}": child for n, child in enumerate(children)})

    world.define(refund)
    run = world.start(batch, amounts=[1, 2, 2, 3])
    world.sweep()
    gate = world.gate(run.children.first())
    assert "3 more gates are open under its parent, batch" in Tab(world.reviewer, gate).text
    tab = table(world, run)
    assert "4 open gates in batch and its child runs" in tab.text
    tab.press("tick_all")
    tab.press("approve")
    assert "You approved 2 gates" in tab.text
    assert "2 of these gates repeat a call of another gate: Refund 2, Refund 2." in tab.text

    permit(world.outsider, ["view"], [run.workflow], actor="test")
    assert "This run has no open gate" in Tab(world.outsider, tab.path).text


def test_the_table_makes_no_query_for_each_repeat(world):
    def queries(count):
        paid = world.start(invoices, count=count)
        for key in world.gates(paid):
            world.approve(paid, key)
        run = world.start(invoices, count=count)
        with CaptureQueriesContext(connection) as captured:
            assert client.get(f"{run_path(run)}/gates").text.count("Repeats a call") == count
        return len(captured)

    client = as_(world.reviewer)
    assert queries(2) == queries(9)


def test_a_repeat_that_was_shown_as_open_and_is_approved_since_stops_the_approval_once(world):
    first, run = world.start(refund), world.start(refund)
    page, rows = Tab(world.reviewer, world.gate(run)), table(world, run)
    rows.press("tick_all")
    assert "still open" in page.text and "still open" in rows.text
    world.approve(first, by=world.second)
    rows.press("approve")
    assert "Refund 10: Another gate has already allowed this call" in rows.text
    assert page.press("approve") == 409 and "That call is done" in page.text
    assert page.press("approve") == 200 and "Approved by you" in page.text


def test_in_a_long_table_no_number_of_open_repeats_hides_an_approved_one(world, monkeypatch):
    monkeypatch.setattr(repeats, "_DESCRIBED", 24)  # As if these six rows were 250.
    decide(world.gate(world.start(amounts, amounts=[7])), actor=world.second, approve=True)
    tab = table(world, world.start(amounts, amounts=[7] * 6))
    assert tab.text.count("That call is not made yet") == 6


def test_a_gate_with_more_repeats_than_its_row_shows_is_left_to_its_own_page(world, monkeypatch):
    def six_calls():
        suspend_for({}, connectors=[pay.call(amount) for amount in range(6)])

    def beside_another():
        parallel({"six": six_calls, "other": partial(suspend_for, {})})

    monkeypatch.setattr(repeats, "_DESCRIBED", 8)  # As if these two rows were 250.
    decide(world.gate(world.start(beside_another), "six"), actor=world.second, approve=True)
    run = world.start(beside_another)
    gate = world.gate(run, "six")
    tab = table(world, run)
    (box,) = re.findall(f'name="(item:{gate.pk}[^"]*)"', tab.html)
    tab.press("approve", {box: "on"})
    assert "Open this gate, and approve it there" in tab.text
    page = Tab(world.reviewer, gate)
    assert page.press("approve") == 200 and "Approved by you" in page.text
