"""A question's page."""

import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from approvals.runs import cancel_run
from tests.support.web.bills import CSV, corrected, filed, sent_back, upload
from tests.support.web.pages import Tab, as_, form_data
from tests.support.world import SECRET
from workflows.inputs.uploads import path_for
from workflows.sdk import ask


@pytest.fixture
def question(world):
    return sent_back(world, filed(world, upload("bill.csv", CSV)))


def opened(account, question):
    return Tab(account, f"/questions/{question.pk}")


def answer_of(question):
    question.refresh_from_db()
    return question.answer


def test_it_shows_the_comment_once_and_the_earlier_entries(world, question):
    tab = opened(world.requester, question)
    assert "reviewer requested changes to Pay A-1 just now: The total is wrong." in tab.text
    assert tab.text.count("The total is wrong.") == 1
    assert "Who can answer requester (you)" in tab.text
    entries = form_data(tab.response)
    assert (entries["answer.number"], entries["answer.amount"]) == ("A-1", "12500.00")


def test_an_answer_keeps_the_earlier_upload_and_leads_to_the_revision(world, question):
    tab = opened(world.requester, question)
    assert tab.press("answer", {"answer.amount": "950.10"}) == 200
    assert "Answered by you" in tab.text and "950.10" in tab.text and not tab.buttons
    assert answer_of(question) == question.initial | {"amount": "950.10"}
    assert world.approve(world.advance(question.run)).result == "A-1 950.10"


def test_a_refusal_keeps_what_was_typed_and_uploaded(world, question):
    tab = opened(world.requester, question)
    new = {"answer.scan": SimpleUploadedFile("new.csv", b"a,b\n"), "answer.number": "A-2"}
    assert tab.press("answer", new | {"answer.amount": "lots"}) == 400
    assert "One thing needs another look" in tab.text and "new.csv" in tab.text
    assert form_data(tab.response)["answer.amount"] == "lots"
    assert tab.press("answer", {"answer.amount": "5"}) == 200
    scan = {"name": "new.csv", "path": path_for("new.csv", b"a,b\n")}
    assert answer_of(question) == {"number": "A-2", "amount": "5", "scan": scan}


def test_a_refused_upload_is_named_and_loses_nothing_else(world, question):
    tab = opened(world.requester, question)
    leak = SimpleUploadedFile("keys.txt", SECRET.encode())
    assert tab.press("answer", {"answer.scan": leak, "answer.amount": "7"}) == 400
    assert "The file keys.txt" in tab.text and SECRET not in tab.html
    assert form_data(tab.response)["answer.amount"] == "7" and answer_of(question) is None


@pytest.mark.parametrize("ending", ["Answered by second", "Expired", "Withdrawn"])
def test_an_answer_that_comes_too_late_is_kept_to_copy(world, clock, ending):
    question = sent_back(world, filed(world, to=["requester", "second"]))
    tab = opened(world.requester, question)
    if ending == "Expired":
        clock.shift(901)
    elif ending == "Withdrawn":
        cancel_run(question.run, actor=world.operator, reason="Paid by card.")
    else:
        corrected(world, question, by=world.second)
    assert tab.press("answer", {"answer.amount": "12,5 or so"}) == 409
    assert "Your answer was not recorded" in tab.text and f"{ending} on " in tab.text
    assert "12,5 or so" in tab.html and not tab.buttons


def test_a_viewer_reads_it_and_cannot_answer_and_an_outsider_finds_nothing(world, question):
    tab = opened(world.viewer, question)
    assert "You cannot answer this. This question is for requester." in tab.text and not tab.buttons
    data = {"answer.number": "X", "answer.amount": "1"}
    assert tab.client.post(tab.path, data, follow=True).status_code == 403
    for path in ("", "/in-full", f"/files/{question.initial['scan']['path']}"):
        assert as_(world.outsider).get(tab.path + path).status_code == 404
    assert answer_of(question) is None


def test_someone_who_is_only_asked_is_led_to_no_page_that_refuses_them(world):
    question = sent_back(world, filed(world, upload("bill.csv", CSV), to=["outsider"]))
    tab, inbox = opened(world.outsider, question), Tab(world.outsider, "/")
    assert "See your mail." in tab.text and "The total is wrong." not in tab.text
    before = tab.html
    assert tab.press("answer") == 200
    links = set(re.findall(r'<a [^>]*href="(/[^"]*)"', before + tab.html + inbox.html))
    assert len(links) > 6
    assert {link for link in links if tab.client.get(link).status_code != 200} == set()


def test_the_person_whom_a_run_is_for_reads_the_comment_with_no_permission(world):
    tab = opened(world.outsider, sent_back(world, filed(world, on_behalf_of="outsider")))
    assert "reviewer requested changes to Pay A-1" in tab.text and "/approvals/" not in tab.html


def test_only_the_files_that_it_holds_can_be_had_from_it(world, question):
    corrected(world, question, scan=upload("new.csv", b"a,b\n"))
    later, client = sent_back(world, question.run), as_(world.requester)
    old = path_for("bill.csv", CSV)
    assert b"".join(client.get(f"/questions/{question.pk}/files/{old}")) == CSV
    assert client.get(f"/questions/{later.pk}/files/{old}").status_code == 404


def test_a_long_request_can_be_read_in_full_and_rows_can_be_added(world):
    def asking():
        return ask("x" * 200_000, {"type": "array", "items": {"type": "integer"}}, initial=[1])

    question = world.start(asking).questions.get()
    tab = opened(world.requester, question)
    assert "The request is too long for this page" in tab.text
    assert len(json.loads(tab.client.get(f"{tab.path}/in-full").content)["request"]) == 200_000
    add = re.search(r'name="answer:edit" value="(add[^"]*)"', tab.html)[1]
    tab.press("answer", {"answer:edit": add})
    assert answer_of(question) is None and "answer:1" in form_data(tab.response)
