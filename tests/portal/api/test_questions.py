import pytest

from approvals.runs import cancel_run
from tests.support.runs.invoices import BILL, enquiry
from tests.support.world import SECRET

from .support import ok, refusal, run_path

ANSWER = {"answer": BILL}


def path_of(run):
    return f"/questions/{run.questions.get().pk}"


def test_an_answer_closes_the_question_once_and_reaches_the_run(world, api):
    run = world.start(enquiry)
    asked = ok(api("requester").get(path_of(run)))
    assert (asked["status"], asked["title"], asked["to"]) == (
        "pending",
        "Enter the bill",
        ["requester"],
    )
    assert asked["responseSchema"]["required"] == ["number", "amount", "due"]
    assert asked["url"] == f"http://127.0.0.1:8000{path_of(run)}"
    summary = ok(api("viewer").get(run_path(run)))
    assert (summary["suspensionKinds"], summary["suspensionTimers"]) == ({"main": "question"}, [])

    answered = ok(api("requester").post(f"{path_of(run)}/answer", ANSWER))
    assert (answered["status"], answered["answeredBy"]) == ("answered", "requester")
    assert answered["answer"] == world.advance(run).result == BILL
    again = api("requester").post(f"{path_of(run)}/answer", ANSWER)
    assert refusal(again) == (409, "already_closed")


def test_being_asked_shows_the_question_and_nothing_else_of_the_run(world, api):
    own, other = world.start(enquiry, to=["outsider"], run_id="own"), world.start(enquiry)
    outsider = api("outsider")
    for query in ({}, {"workflow": "enquiry", "runId": "own"}):
        assert [q["runId"] for q in ok(outsider.get("/questions", **query))["results"]] == ["own"]
    assert refusal(outsider.get(run_path(own))) == (404, "not_found")
    assert refusal(outsider.get(path_of(other))) == (404, "not_found")
    assert refusal(outsider.post(f"{path_of(other)}/answer", ANSWER)) == (404, "not_found")
    assert refusal(api("requester").post(f"{path_of(own)}/answer", ANSWER)) == (403, "not_eligible")
    ok(outsider.post(f"{path_of(own)}/answer", ANSWER))


def test_the_list_is_filtered_and_paged(world, api, clock):
    world.start(enquiry, run_id="late", timeout=5)
    cancel_run(world.start(enquiry, run_id="gone"), actor=world.operator)
    world.start(enquiry, run_id="theirs", to=["viewers"])
    world.start(enquiry, run_id="open")
    clock.shift(6)
    world.sweep()

    def listed(path="/questions", **query):
        return [q["runId"] for q in ok(api("viewer").get(path, **query))["results"]]

    assert listed(status="pending") == ["open", "theirs"]
    assert listed(status="expired,withdrawn") == ["gone", "late"]
    assert listed(mine="true") == ["theirs"]
    assert listed(workflow="other") == []
    assert listed(ok(api("viewer").get("/questions", limit=3))["next"]) == ["late"]


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({}, "invalid_request", "answer: This is required"),
        ({"answer": BILL | {"due": "31.01.2027"}}, "invalid_answer", "due"),
        ({"answer": BILL | {"amount": "1,50"}}, "invalid_answer", "amount"),
        (b'{"answer": {"amount": 12345678901234567.89}}', "invalid_answer", "amount"),
        ({"answer": BILL | {"scan": {"name": "a", "base64": "?"}}}, "invalid_answer", "base64"),
        ({"answer": BILL | {"number": SECRET}}, "secret_detected", "number"),
    ],
)
def test_a_refused_answer_names_its_fault_and_leaves_the_question_open(
    world, api, body, code, words
):
    run = world.start(enquiry)
    response = api("requester").post(f"{path_of(run)}/answer", body)
    assert refusal(response) == (400, code)
    assert words in response.json()["detail"]
    assert run.questions.get().is_pending


def test_a_token_can_ask_whose_it_is(api):
    assert ok(api("outsider").get("/me")) == {"username": "outsider", "kind": "human"}
    assert ok(api("bot").get("/me")) == {"username": "bot", "kind": "service"}
