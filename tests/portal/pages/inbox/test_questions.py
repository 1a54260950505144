"""Questions in the inbox."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals import questions
from portal.pages.inbox import listing
from tests.support.web.bills import corrected, filed, sent_back
from tests.support.web.pages import Tab, as_, words
from workflows.sdk import ask


def asking(n: int, timeout: int | None = None):
    return ask({"order": f"O-{n}"}, {"type": "string"}, title=f"Question {n}", timeout=timeout)


def titles(account, query=""):
    return [line.question.title for line in as_(account).get(f"/?{query}").context["questions"]]


def test_the_most_urgent_come_before_the_gates_and_all_have_a_list(world):
    for n in range(1, listing.PAGE + 2):
        world.start(asking, n=n, timeout=60 if n == 9 else None)
    assert titles(world.requester) == ["Question 9", "Question 1", "Question 2"]
    text = Tab(world.requester, "/").text
    assert "Questions 26" in text and "See all 26" in text and "Order O-9" in text
    assert "Nothing is waiting" not in text
    assert titles(world.requester, "view=questions&start=25") == ["Question 26"]
    assert titles(world.requester, "view=questions&q=o-17") == ["Question 17"]
    assert "Question" not in Tab(world.reviewer, "/").text


def test_an_answered_or_overdue_one_leaves_the_list(world, clock):
    answered = world.start(asking, n=1).questions.get()
    world.start(asking, n=2, timeout=60)
    questions.answer(answered, actor=world.requester, answer="yes")
    clock.shift(61)
    assert "No question is waiting for you" in Tab(world.requester, "/?view=questions").text
    assert "Question 1 Answered" in Tab(world.requester, "/?view=questions&closed=yes").text
    assert titles(world.reviewer, "view=questions&closed=yes") == []


def test_a_new_question_reaches_an_open_inbox(world, clock):
    client = as_(world.requester)
    headers = {"HX-Request": "true", "X-Version": client.get("/").context["version"]}
    assert client.get("/", headers=headers).status_code == 204
    world.start(asking, n=1)
    update = words(client.get("/", headers=headers))
    assert "Question 1 Needs your answer" in update and "Questions 1" in update


def test_the_number_of_queries_does_not_grow(world):
    def queries():
        sent_back(world, filed(world, to=["reviewer"]))
        corrected(world, sent_back(world, filed(world)))
        with CaptureQueriesContext(connection) as captured:
            client.get("/")
        return len(captured)

    client = as_(world.reviewer)
    assert queries() == queries() == queries()
