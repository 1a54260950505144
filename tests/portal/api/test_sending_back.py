import pytest

from tests.support.runs.invoices import BILL, invoice

from .support import APPROVE, ask, gate_path, ok, refusal

SEND_BACK = {"decision": "request_changes", "comment": "The amount is wrong."}


@pytest.fixture
def run(world):
    return world.start(invoice, bill=BILL)


def test_the_same_reviewer_approves_the_revision_of_what_they_sent_back(world, api, run):
    reviewer, path = api("reviewer"), gate_path(world, run)
    first = ok(reviewer.post(f"{path}/decide", SEND_BACK))
    assert (first["status"], first["decidedBy"]) == ("changes_requested", "reviewer")
    assert (first["revisable"], first["revises"]) == (True, None)
    assert [(v["decision"], v["comment"]) for v in first["votes"]] == [tuple(SEND_BACK.values())]
    assert ok(reviewer.get(path, wait=30)) == first
    assert refusal(reviewer.post(f"{path}/decide", APPROVE)) == (409, "already_closed")

    world.advance(run)
    (question,) = ok(api("requester").get("/questions", status="pending"))["results"]
    assert (question["request"], question["initial"]) == ({"why": SEND_BACK["comment"]}, BILL)
    answer = {"answer": BILL | {"amount": "0.10"}}
    ok(api("requester").post(f"/questions/{question['id']}/answer", answer))
    second = ok(reviewer.post(f"{gate_path(world, world.advance(run))}/decide", APPROVE))
    assert second["revises"] == first["id"]
    assert world.advance(run).result == "0.10"
    assert ok(reviewer.get("/approvals"))["results"] == [second, first]
    assert ok(reviewer.get("/approvals", status="changes_requested"))["results"] == [first]


def test_each_item_of_a_batch_is_sent_back_or_refused_alone(world, api, run):
    revisable, plain = str(world.gate(run).pk), str(world.gate(world.start(ask)).pk)
    items = [
        {"id": plain, **SEND_BACK},
        {"id": revisable, "decision": "request_changes", "comment": " "},
        {"id": revisable, **SEND_BACK, "decision": "Request_Changes"},
    ]
    results = ok(api("reviewer").post("/approvals/batch/decide", {"items": items}))["results"]
    assert [(one["status"], one["code"], one["approvalStatus"]) for one in results] == [
        (409, "not_revisable", None),
        (400, "invalid_input", None),
        (200, None, "changes_requested"),
    ]


def test_whoever_may_not_approve_may_not_send_back(world, api, run):
    path = f"{gate_path(world, run)}/decide"
    assert refusal(api("requester").post(path, SEND_BACK)) == (403, "self_decision")
    assert refusal(api("viewer").post(path, SEND_BACK)) == (403, "not_eligible")


def test_a_gate_lists_the_earlier_payment_of_the_same_bill(world, api, run):
    paid = world.gate(run)
    world.approve(run)
    other = world.start(invoice, bill=BILL | {"number": "INV-2"})
    again = world.start(invoice, bill=BILL)
    assert ok(api("viewer").get(f"{gate_path(world, other)}/repeats"))["results"] == []
    assert ok(api("viewer").get(f"{gate_path(world, again)}/repeats"))["results"] == [
        {
            "entry": 0,
            "connector": "pay-bill",
            "approvalId": str(paid.pk),
            "runId": run.run_id,
            "title": "Pay the bill",
            "outcome": "done",
        }
    ]
