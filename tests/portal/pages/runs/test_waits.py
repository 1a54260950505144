"""Sending back, questions, callbacks, patches and uploads on a run's pages."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.utils import timezone

from approvals.accounts.deactivation import deactivate_account
from approvals.accounts.permissions import permit
from approvals.accounts.tokens import issue_token
from approvals.audit.retention import purge_run
from approvals.runs import cancel_run
from portal.pages.runs.diagram.nodes import state_of_suspension
from portal.pages.runs.waits.kinds import KINDS
from portal.web.links import question_path, run_path
from tests.support.runs import wait_scenes as scenes
from tests.support.web.pages import words
from workflows.models import Suspension
from workflows.sdk import ask, parallel, patched, sleep, wait_for_callback


def test_every_kind_and_state_of_a_wait_can_be_drawn():
    assert set(KINDS) == set(Suspension.Kind)
    assert all(state_of_suspension(state, "gate", False) for state in Suspension.State.values)


def test_one_sentence_names_all_that_the_run_waits_for(world, visit, read):
    run = scenes.of_every_kind(world)
    assert "Waiting for a decision, an answer, a callback, a child run and a timer" in read(run)
    assert "Waits for Sign and 4 more" in words(visit(world.viewer).get("/runs"))
    scenes.send(world.approve(run), {"reference": "R-1"})
    assert "Waiting for an answer, a child run and a timer" in read(run)
    assert "an answer to Which account? and 2 more" in words(visit(world.viewer).get("/runs"))


def test_a_gate_that_was_sent_back_leads_to_a_question_and_its_answerer(world, visit, read):
    run = scenes.sent_back(world)
    text = read(run, by=world.requester)
    assert "Gate Pay the bill Sent back by reviewer · just now The total is wrong." in text
    assert "Correct the bill You can answer Who can answer: requester" in text
    assert "You can answer" not in read(run, by=world.reviewer)
    assert (
        visit(world.viewer).get(run_path(run)).text.count(question_path(run.questions.get())) == 3
    )

    text = read(scenes.corrected(world, run))
    assert "Question Correct the bill Answered by requester · just now Gate Pay the bill" in text
    assert "requester answered the question Correct the bill" in text
    assert "reviewer requested changes to Pay the bill" in text


def test_a_question_that_nobody_can_answer_is_linked_from_stuck(world, visit, read):
    run = scenes.sent_back(world)
    deactivate_account(world.requester, actor="test")
    assert "Nobody can answer it at present" in read(run)
    stuck = visit(world.viewer).get("/stuck")
    assert f'href="{question_path(run.questions.get())}"' in stuck.text
    assert "Correct the bill: " in words(stuck)


def test_waits_that_expire_or_are_withdrawn_say_so(world, clock, read):
    branches = {
        "a": lambda: ask({}, {"type": "string"}, title="Soon", timeout=5),
        "b": lambda: wait_for_callback("soon", timeout=5),
        "c": lambda: ask({}, {"type": "string"}, title="Later"),
        "d": lambda: wait_for_callback("later"),
    }
    run = world.start(lambda: parallel(branches, return_exceptions=True))
    assert "The callback later, with no deadline" in read(run)
    clock.shift(6)
    world.sweep()
    cancel_run(run, actor=world.operator)
    text = read(run)
    assert "Question Soon Expired" in text and "Callback soon Expired" in text
    assert "Question Later Withdrawn · just now The run is cancelled." in text
    assert "Callback later Withdrawn" in text
    assert "Waiting for" not in text


@pytest.mark.parametrize("run_id", ["plain", "with/a slash"])
def test_the_address_that_the_page_gives_takes_the_callback(world, client, read, run_id):
    run = world.start(lambda: wait_for_callback("bank é", scenes.RECEIPT), run_id=run_id)
    text = read(run)
    assert "has the callback permission on lambda" in text
    assert '"required": [ "reference" ]' in text
    permit(world.bot, ["callback"], [run.workflow], actor="test")
    reply = client.post(
        re.search(r"POST https?://[^/]+(\S+)", text)[1],
        {"data": {"reference": "R-1"}, "idempotencyKey": "1"},
        content_type="application/json",
        headers={"Authorization": f"Bearer {issue_token(world.bot, actor='test')}"},
    )
    assert reply.status_code == 202
    assert 'bank é Sent by bot · just now {"reference": "R-1"}' in read(world.advance(run))


def test_callbacks_that_no_wait_took_are_listed_with_the_reason(world, read):
    run = scenes.with_untaken_callbacks(world)
    problem = run.callbacks.get(state="set_aside").problem
    text = read(run)
    assert "Callback bank Waiting · Expires in 3 days" in text
    assert re.search(f"Callbacks set aside .* bank from bot, [^.]* {re.escape(problem)}", text)
    assert re.search("Callbacks that came early .* courier from bot", text)
    assert f"was set aside {problem}" in read(run, "/history")

    text = read(scenes.send(run, {"reference": "R-1"}))
    assert re.search("Callbacks never used .* courier from bot", text)
    assert "came early." not in text.partition("Callbacks never used")[2]
    assert "sent again" not in text


def test_many_early_callbacks_are_counted(world, read):
    run = world.start(lambda: sleep(60))
    for number in range(8):
        scenes.send(run, number, f"tick-{number}")
    assert re.search("tick-4 from bot, [^.]* 3 more in the history", read(run))


def test_each_patch_is_drawn_apart_from_the_call_that_follows(world, read):
    run = world.start(lambda: (patched("first"), patched("second"), sleep(60)))
    assert re.search(
        "Patch first Applied .* Patch second Applied .* Timer Wait 1 minute", read(run)
    )
    page = read(run, "/events/2")
    assert "took the new code" in page and "second" not in page


def test_an_events_page_tells_what_a_wait_asked_and_got(world, read):
    run = scenes.send(scenes.with_untaken_callbacks(world), {"reference": "R-1"})
    pages = [read(run, f"/events/{e.seq}") for e in world.events(run, "suspension_ended")]
    assert re.search("Gate: Pay the bill .* Sent back by reviewer", pages[0])
    assert re.search("Question: Correct the bill .* Answered by requester Answer 120", pages[1])
    assert re.search("Callback: bank .* with data from bot Data Reference R-1", pages[3])
    for event in world.events(run):
        assert f"Event {event.seq} as JSON" in read(run, f"/events/{event.seq}")


@pytest.mark.parametrize("name", ["bill.csv", "cancel", "<b>&path=#é.html"])
def test_an_upload_in_the_input_is_downloaded_by_its_name(world, visit, read, name):
    run, viewer = scenes.uploaded(world, name, run_id="a/b"), visit(world.viewer)
    assert f"Input Scan {name} As JSON" in read(run)
    address = unescape(
        re.search('class="upload" href="([^"]+)"', viewer.get(run_path(run)).text)[1]
    )
    reply = viewer.get(address)
    assert reply.getvalue() == scenes.SCAN
    assert reply["Content-Disposition"].startswith("attachment")
    assert visit(world.outsider).get(address).status_code == 404


def test_only_an_upload_that_the_input_or_result_holds_is_served(world, visit):
    run, viewer = scenes.uploaded(world), visit(world.viewer)
    run.files.create(path="notes.txt", version=1, digest=run.files.get().digest, size=1)
    for query in ({}, {"path": "notes.txt"}, {"path": "\0"}):
        assert viewer.get(f"{run_path(run)}/upload", query).status_code == 404


def test_a_purged_run_keeps_who_sent_back_answered_and_sent(world, visit, read, clock):
    run = scenes.send(scenes.with_untaken_callbacks(world), {"reference": "R-1"})
    upload = {"path": run.input["scan"]["path"]}
    clock.shift(timedelta(seconds=1))
    assert purge_run(run.pk, before=timezone.now(), actor="operator", forget=lambda run: None)
    text = read(run) + read(run, "/history")
    for expected in ("Sent back by reviewer", "Answered by requester", "bank Sent by bot"):
        assert expected in text
    assert "R-1" not in text
    assert visit(world.viewer).get(f"{run_path(run)}/upload", upload).status_code == 404


def test_users_text_in_a_question_or_callback_stays_text(world, visit):
    nasty = "<img src=x>\u202e"
    branches = {
        "a": lambda: ask(nasty, {"type": "string"}, title=nasty),
        "b": lambda: wait_for_callback("<img src=x>", {"const": nasty}),
    }
    run = scenes.send(world.start(lambda: parallel(branches)), 1, "<i>")
    for path in ("/runs", run_path(run), f"{run_path(run)}/history"):
        page = visit(world.viewer).get(path).text
        assert "<img src=x" not in page and "<i>" not in page and "\u202e" not in page


def test_the_cancel_page_says_what_else_ends(world, read):
    run = scenes.of_every_kind(world)
    text = read(run, "/cancel", by=world.operator)
    assert "its open gate is withdrawn. Its open question is withdrawn. It takes no more" in text
    assert "Its unfinished child run is cancelled too" in text
    of_child = read(run.children.get(), "/cancel", by=world.operator)
    assert "Its parent is told that it was cancelled" in of_child
    assert "cancelled too" not in of_child and "question" not in of_child
