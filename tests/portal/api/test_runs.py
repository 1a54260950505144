import pytest

from approvals.runs import ACTIONS
from approvals.sdk import connector
from portal.api.serializers import SummarySerializer
from portal.demo import workflows as demo
from tests.support.runs import scenes
from tests.support.world import SECRET
from workflows.models import Run
from workflows.sdk import parallel, sleep, step, suspend_for

from .support import ask, ok, refusal, run_path

START = "/workflows/ask/runs"


def test_starting_again_with_the_same_run_id_is_safe(world, api):
    world.define(ask)
    body = {"input": {"order_id": 2**63 + 1}, "runId": "order 7: é?"}
    started = ok(api("requester").post(START, body), 201)
    assert (started["status"], started["version"]) == ("pending", 1)
    assert started["url"].endswith("/workflows/ask/runs/order%207%3A%20%C3%A9%3F")
    assert ok(api("requester").post(START, body)) == started
    assert refusal(api("requester").post(START, body | {"input": {}})) == (409, "conflict")

    world.advance(Run.objects.get())
    summary = ok(api("viewer").get(started["url"].split(":8000")[1]))
    assert summary["suspendPayload"] == {"main": {"order_id": 2**63 + 1}}


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({"input": {"order_id": "7"}}, "invalid_input", "order_id"),
        ({"input": []}, "invalid_input", "object"),
        ({"inputs": {}}, "invalid_request", "inputs"),
        ({"run_id": "a"}, "invalid_request", "run_id"),
        ({"runId": 7}, "invalid_request", "runId"),
        ({"runId": ".."}, "invalid_input", "run ID"),
        ({"onBehalfOf": "nobody"}, "unknown_name", "onBehalfOf"),
        ({"input": {"order_id": SECRET}}, "secret_detected", "secret"),
    ],
)
def test_a_bad_start_names_its_cause_and_stores_nothing(world, api, body, code, cause):
    world.define(ask)
    response = api("requester").post(START, body)
    assert refusal(response) == (400, code)
    assert cause in response.json()["detail"]
    assert not Run.objects.exists()


def test_an_input_that_does_not_fit_lists_the_path_of_each_fault(world, api):
    world.define(ask)
    response = api("requester").post(START, {"input": {"order_id": "7", "oder": 1}})
    assert refusal(response) == (400, "invalid_input")
    assert [error["path"] for error in response.json()["errors"]] == [["oder"], ["order_id"]]


def test_a_hidden_workflow_reads_as_a_missing_one(world, api):
    world.define(ask)
    hidden = api("outsider").post(START)
    assert refusal(hidden) == (404, "not_found")
    assert hidden.content == api("outsider").post("/workflows/nothing/runs").content
    assert refusal(api("viewer").post(START)) == (403, "forbidden")


def test_an_outside_workflow_cannot_be_started(api, outside):
    assert refusal(api("bot").post("/workflows/deploy/runs")) == (409, "conflict")


def test_a_summary_lists_open_gates_and_timers(world, api):
    def waits():
        parallel({"a.b": lambda: suspend_for({"snake_case": 1}), "nap": lambda: sleep(60)})

    run = world.start(waits)
    summary = ok(api("viewer").get(run_path(run)))
    assert summary["suspended"] == [["a.b"], ["nap"]]
    assert summary["suspensionTimers"] == ["nap"]
    assert summary["suspendPayload"]["a\\.b"] == {"snake_case": 1}
    assert summary["suspendedAt"]["a\\.b"] == world.gate(run).suspended_at
    assert summary["resumeCount"] == {"a\\.b": 0, "nap": 0}

    world.approve(run)
    assert ok(api("viewer").get(run_path(run)))["suspended"] == [["nap"]]


def test_a_summarys_status_and_waits_agree_though_the_run_has_moved_on(world):
    read_earlier = world.start(ask)
    world.approve(Run.objects.get())
    summary = SummarySerializer(read_earlier).data
    assert (summary["status"], summary["suspended"]) == ("completed", [])
    assert summary["result"] == {"approved": True}


def test_the_journal_and_audit_read_oldest_first(world, api):
    run = world.approve(world.start(demo.refund, order="A-1", amount=10))
    for part, key, first in (("events", "type", "run_started"), ("audit", "kind", "run_started")):
        page = ok(api("viewer").get(f"{run_path(run)}/{part}", limit=2))
        rows = page["results"]
        while page["next"]:
            page = ok(api("viewer").get(page["next"]))
            rows += page["results"]
        assert [row["seq"] for row in rows] == list(range(1, getattr(run, part).count() + 1))
        assert rows[0][key] == first
        assert run.key not in str(rows)


@pytest.mark.parametrize("name", ["requester", "operator"])
def test_the_starter_or_an_operator_cancels_once(world, api, name):
    cancel = f"{run_path(world.start(ask))}/cancel"
    assert refusal(api("reviewer").post(cancel)) == (403, "forbidden")
    summary = ok(api(name).post(cancel, {"comment": "Wrong order."}))
    assert (summary["status"], summary["suspended"]) == ("cancelled", [])
    assert refusal(api(name).post(cancel)) == (409, "already_final")


def test_resuming_carries_no_answer_and_ends_no_wait(world, api):
    run = world.start(ask)
    resume = f"{run_path(run)}/resume"
    assert refusal(api("requester").post(resume)) == (403, "forbidden")
    assert refusal(api("operator").post(resume, {"answer": {}})) == (400, "invalid_request")
    ok(api("operator").post(resume))
    assert world.advance(run).status == "suspended"


def test_a_failed_run_is_retried(world, api):
    attempts = []

    @step
    def flaky():
        attempts.append(1)
        return 1 / (len(attempts) - 1)

    def divide():
        return flaky()

    run = world.start(divide)
    assert "ZeroDivisionError" in ok(api("viewer").get(run_path(run)))["error"]
    assert ok(api("operator").post(f"{run_path(run)}/retry"))["status"] == "pending"
    assert world.advance(run).result == 1
    assert refusal(api("operator").post(f"{run_path(run)}/retry")) == (409, "conflict")


def test_settling_gives_a_call_its_result_without_making_it_again(world, api):
    calls = []

    @connector("wire")
    def wire():
        calls.append(1)
        raise TimeoutError

    def transfer():
        suspend_for({}, connectors=["wire"])
        return wire()

    run = world.start(transfer)
    settle = f"{run_path(run)}/settle"
    body = {"outcome": " Done", "result": "ref-1", "comment": "Seen at the bank."}
    assert refusal(api("operator").post(settle, body)) == (409, "conflict")
    assert world.approve(run).status == "stalled"
    assert refusal(api("operator").post(settle, {"outcome": "done"})) == (400, "invalid_request")
    assert refusal(api("reviewer").post(settle, body)) == (403, "forbidden")
    ok(api("operator").post(settle, body))
    assert (world.advance(run).result, calls) == ("ref-1", [1])


def test_a_call_that_is_settled_as_failed_is_journaled_as_failed(world, api):
    run = scenes.outcome_unknown(world)
    ok(api("operator").post(f"{run_path(run)}/settle", {"outcome": "failed", "comment": "No."}))
    assert world.events(run, "call_failed")
    assert not world.events(run, "call_completed")


@pytest.mark.parametrize("action", ACTIONS)
def test_an_action_checks_that_the_run_may_be_viewed_and_then_its_body(world, api, action):
    path = f"{run_path(world.start(ask))}/{action}"
    assert refusal(api("outsider").post(path, b"{")) == (404, "not_found")
    for parameter in ({"reason": "x"}, {"done": True}, {"actor": "operator"}):
        response = api("operator").post(path, parameter)
        assert refusal(response) == (400, "invalid_request")
        assert [*parameter] in [error["path"] for error in response.json()["errors"]]


def test_a_repeated_settle_that_names_its_call_leaves_the_next_call_alone(world, api):
    run = scenes.outcome_unknown(world)
    events = ok(api("operator").get(f"{run_path(run)}/events"))["results"]
    [seq] = [event["seq"] for event in events if event["type"] == "call_started"]
    body = {"outcome": "done", "comment": "Seen at the bank.", "callSeq": seq}
    ok(api("operator").post(f"{run_path(run)}/settle", body))
    assert scenes.die_in_the_call(world, run).status == "stalled"

    assert refusal(api("operator").post(f"{run_path(run)}/settle", body)) == (409, "conflict")
    assert world.advance(run).status == "stalled"
