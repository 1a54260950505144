"""Sending a gate back, and the page of its revision."""

from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from approvals import questions
from approvals.audit.retention import purge_run
from approvals.gates.decisions import request_changes
from approvals.sdk import Review, answered
from portal.web.links import gate_path, run_path
from tests.support.effects import pay
from tests.support.web.bills import CSV, corrected, filed, sent_back, upload
from tests.support.web.pages import AMOUNT, Tab, ask, form_data, refund
from workflows import sdk
from workflows.sdk import ChangesRequested, parallel, step, suspend_for, workspace


def revised(world, *versions):
    """The last gate of a run whose earlier ones were sent back. A version is a gate's terms."""

    @step
    def write(number: int):
        for path, content in versions[number].get("written", {}).items():
            workspace.write(path, content)

    def drafting():
        for number, version in enumerate(versions):
            write(number)
            terms = {key: value for key, value in version.items() if key != "written"}
            try:
                suspend_for(terms.pop("request", {}), revisable=True, **terms)
            except ChangesRequested:
                continue

    run = world.start(drafting)
    for number, sender in zip(range(1, len(versions)), (world.reviewer, world.third), strict=False):
        request_changes(world.gate(run), actor=sender, comment=f"Comment {number}")
        world.advance(run)
    return world.gate(run)


def changed(world, gate):
    return Tab(world.second, gate).text.partition("What changed ")[2].partition(" What is asked")[0]


def test_only_a_revisable_gate_can_be_sent_back(world):
    gate = world.gate(world.start(refund))
    tab = Tab(world.reviewer, gate)
    assert "request_changes" not in tab.buttons
    data = {"action": "request_changes", "comment": "More detail."}
    assert tab.client.post(tab.path, data, follow=True).status_code == 409
    assert world.gate(gate.run) == gate


def test_it_needs_a_comment_and_no_valid_answer(world):
    gate = ask(world, {}, AMOUNT, revisable=True)
    tab = Tab(world.reviewer, gate)
    assert tab.press("request_changes", {"answer.amount": "1", "comment": " "}) == 400
    assert "what has to change" in tab.text and "another look" not in tab.text
    assert form_data(tab.response)["answer.amount"] == "1"
    assert tab.press("request_changes", {"comment": "Add the\r\nreceipt."}) == 200
    assert "Changes requested by you" in tab.text and "reviewer requested changes" in tab.text
    gate.refresh_from_db()
    assert (gate.status, gate.comment) == ("changes_requested", "Add the\nreceipt.")
    assert "Changes requested" in Tab(world.second, "/?view=history&status=changes_requested").text


def test_a_comment_is_kept_when_a_colleague_decided_first(world):
    run = filed(world)
    tab = Tab(world.reviewer, world.gate(run))
    world.approve(run, by=world.second)
    assert tab.press("request_changes", {"comment": "Wrong total."}) == 409
    assert "Your decision was not recorded" in tab.text and "Wrong total." in tab.text


def test_the_revision_shows_the_comment_and_what_changed_and_is_no_repeat(world):
    run = filed(world, upload("bill.csv", CSV))
    first, question = world.gate(run), sent_back(world, run)
    assert f'href="/questions/{question.pk}"' in Tab(world.reviewer, first).html
    gate = corrected(world, question, amount="950.00", scan=upload("new.csv", CSV[:-11]))
    assert changed(world, gate) == (
        "reviewer requested changes to the previous version just now: The total is wrong. "
        "The request Amount Was 12 500 .00 Now 950.00 Scan Was bill.csv Now new.csv "
        "The calls settle \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} Amount "
        "Was 12 500 .00 Now 950.00 "
        "The files bill.csv → new.csv Replaced Old file bill.csv New file new.csv "
        "From line 1 item,amount paper,12000.00 - ink,500.00"
    )
    tab = Tab(world.reviewer, gate)
    assert "You requested changes" in tab.text and "repeats a call" not in tab.text
    assert f'href="{gate_path(first)}"' in tab.html
    assert f'href="{gate_path(gate)}">See the revision' in Tab(world.reviewer, first).html


def test_an_upload_that_the_request_no_longer_names_comes_last_and_says_so(world):
    question = sent_back(world, filed(world, upload("bill.csv", CSV)))
    gate = corrected(world, question, scan=upload("bill.csv", b"a,b\n"))
    tab = Tab(world.reviewer, gate)
    assert "Now bill.csv with other content" in tab.text
    paths = [shown.file.path for shown in tab.response.context["files"]]
    assert paths == [gate.request["scan"]["path"], question.initial["scan"]["path"]]
    assert tab.response.context["unnamed"] == {paths[1]} and "Not in this request" in tab.text

    back = corrected(world, sent_back(world, gate.run), scan=upload("bill.csv", CSV))
    assert "bill.csv Replaced" in changed(world, back)


def test_a_revision_that_changes_nothing_says_so(world):
    tab = Tab(world.reviewer, corrected(world, sent_back(world, filed(world))))
    assert "Nothing changed." in tab.text and "same call" not in tab.text


def test_each_revision_is_compared_with_the_one_before(world):
    gate = revised(world, *({"request": {"n": n}} for n in (1, 2, 3)))
    assert "Comment 2 The request N Was 2 Now 3 No change to the calls or the files." in changed(
        world, gate
    )


def test_the_gate_after_an_approved_revision_is_no_revision(world):
    def two():
        with pytest.raises(ChangesRequested):
            suspend_for(1, revisable=True)
        suspend_for(2)
        suspend_for(3)

    run = world.start(two)
    request_changes(world.gate(run), actor=world.reviewer, comment="No.")
    assert "What changed" in Tab(world.second, world.gate(world.advance(run))).text
    assert "Revised for you" not in Tab(world.reviewer, "/?view=open").text  # They asked for it.
    world.approve(run, by=world.third)
    assert "What changed" not in Tab(world.second, world.gate(run)).text


def test_calls_that_are_added_removed_or_left_open_are_named(world):
    gate = revised(world, {"connectors": [pay.call(1), "mail"]}, {"connectors": ["pay", "ship"]})
    assert (
        "The calls pay Was Amount 1 Currency EUR Now Any details "
        "ship Added Any details mail Removed Any details"
    ) in changed(world, gate)


def test_files_that_are_added_removed_or_replaced_are_named(world):
    first = {"a.txt": "one", "b.bin": b"\0\1", "c.txt": "x\n", "gone.md": "bye", "same.txt": "="}
    second = {"a.txt": "two", "b.bin": b"\0\2", "c.txt": "x\r\n", "new.txt": "hello"}
    gate = revised(world, {"written": first}, {"written": second, "files": ["*.txt", "*.bin"]})
    text = changed(world, gate)
    assert "a.txt Replaced Old file a.txt New file a.txt From line 1 - one + two" in text
    assert "New file b.bin It is not text" in text and "New file c.txt Its text is the same" in text
    assert "new.txt Added" in text and "gone.md Removed" in text and "same.txt" not in text


def test_a_huge_change_is_cut_short_and_cannot_hide_a_changed_call(world):
    versions = (
        {"request": {f"k{key}": n for key in range(20_000)}, "connectors": [pay.call(n)]}
        for n in (1, 2)
    )
    text = changed(world, revised(world, *versions))
    assert "Amount Was 1 Now 2" in text and "More changed than is shown here." in text
    assert len(text) < 5_000


def test_a_purged_revision_still_links_to_the_gate_before(world):
    run = filed(world, upload("bill.csv", CSV))
    first = world.gate(run)
    gate = corrected(world, sent_back(world, run), amount="1.00")
    world.approve(run)
    tomorrow = timezone.now() + timedelta(days=1)
    assert purge_run(run.pk, before=tomorrow, actor="test", forget=lambda run: None)
    tab = Tab(world.reviewer, gate)
    assert gate_path(first) in tab.html and "Nothing changed" not in tab.text


def test_the_inbox_gives_the_revision_to_the_reviewer_who_sent_it_back(world):
    run = filed(world)
    question = sent_back(world, run)
    assert "Revised" not in Tab(world.reviewer, "/").text
    corrected(world, question, amount="1.00")
    filed(world, number="B-2")
    assert "Pay A-1 Revised for you" in Tab(world.reviewer, "/").text
    own = Tab(world.reviewer, "/?view=revised").text
    assert "Revised 1" in own and "Pay A-1" in own and "Pay B-2" not in own
    others = Tab(world.second, "/").text
    assert "Pay A-1 Revision" in others and "Revised" not in others
    world.approve(run)
    assert "Revised" not in Tab(world.reviewer, "/").text


def test_ticked_gates_are_sent_back_together_and_their_revisions_keep_their_own_lines(world):
    def one(n):
        with pytest.raises(ChangesRequested):
            suspend_for(n, title=f"Draft {n}", revisable=True)
        sdk.ask(n, {})
        suspend_for(n + 10, title=f"Final {n}")

    def many():
        parallel({f"n{n}": partial(one, n) for n in range(5)})

    run = world.start(many)
    tab = Tab(world.reviewer, f"{run_path(run)}/gates")
    tab.press("tick_all")
    assert tab.press("request_changes") == 400 and "Nothing was sent back" in tab.text
    tab.press("request_changes", {"comment": "Add ten."})
    assert "You sent back 5 gates" in tab.text
    for question in world.advance(run).questions.all():
        questions.answer(question, actor=world.requester, answer={})
    world.advance(run)
    assert Tab(world.reviewer, tab.path).text.count("Revised for you: see what changed") == 5
    assert Tab(world.reviewer, "/").text.count("Revised for you") == 5
    assert "5 gates in one table" in Tab(world.second, "/").text


def test_a_change_to_the_title_the_form_or_the_review_is_shown(world):
    def version(payee, default, quorum):
        schema = {"type": "object", "properties": {"sum": {"type": "integer", "default": default}}}
        terms = {
            "title": f"Pay {payee}",
            "response_schema": schema,
            "review": Review(quorum=quorum),
        }
        return terms | {"connectors": [pay.call(answered("sum"))]}

    text = changed(world, revised(world, version("Acme", 100, 2), version("Apex", 9000, 1)))
    assert "Nothing changed" not in text and "Title Was Pay Acme Now Pay Apex" in text
    assert "Default Was 100 Now 9000" in text and "Quorum" in text
