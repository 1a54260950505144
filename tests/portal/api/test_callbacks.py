from urllib.parse import quote

import pytest

from approvals.runs import cancel_run
from portal.web.run_ids import in_path
from tests.support.runs.invoices import bank_for, confirmed
from tests.support.web.api import Caller
from workflows.sdk import wait_for_callback

from .support import ok, refusal, run_path, suspended

PAID = {"reference": "B-7", "amount": "12345678901234567.80"}


@pytest.fixture
def bank(world):
    return Caller(bank_for(world.define(confirmed)))


def test_a_repeat_under_one_key_is_accepted_and_dropped_even_after_the_run_ends(world, api, bank):
    run = world.start(confirmed, timeout=60)
    summary = ok(api("viewer").get(run_path(run)))
    assert summary["suspensionKinds"] == {"main": "callback"}
    assert summary["suspensionTimers"] == ["main"]
    (wait,) = ok(api("viewer").get(f"{run_path(run)}/waits"))["results"]
    assert (wait["kind"], wait["name"], wait["status"]) == ("callback", "bank", "open")
    assert wait["deadline"] and wait["schema"]["required"] == ["reference", "amount"]

    path, body = f"{run_path(run)}/callbacks/bank", {"data": PAID, "idempotencyKey": "B-7"}
    assert ok(bank.post(path, body), 202) == {"replayed": False}
    assert world.advance(run).result == PAID
    assert ok(bank.post(path, body), 202) == {"replayed": True}
    assert refusal(bank.post(path, {"data": PAID})) == (409, "already_final")
    assert run.callbacks.count() == 1
    assert ok(api("viewer").get(f"{run_path(run)}/waits"))["results"] == []


def test_a_sender_learns_nothing_else_of_the_run(world, api, bank):
    run, ended = world.start(confirmed, gate_first=True), world.start(confirmed)
    for part in ("", "/callbacks", "/waits", "/events", "/children"):
        assert refusal(bank.get(run_path(run) + part)) == (404, "not_found")
    for path in ("/runs", "/approvals", "/questions"):
        assert ok(bank.get(path))["results"] == []
    assert ok(bank.post(f"{run_path(run)}/callbacks/bank", {"data": PAID}), 202) == {
        "replayed": False
    }
    cancel_run(ended, actor=world.operator)
    assert "cancel" not in bank.post(f"{run_path(ended)}/callbacks/bank", {"data": PAID}).text


def test_it_takes_the_callback_permission_on_that_workflow(world, api, bank):
    path = f"{run_path(world.start(confirmed))}/callbacks/bank"
    other = f"{run_path(world.start(lambda: wait_for_callback('bank')))}/callbacks/bank"
    assert refusal(api("operator").post(path, {"data": PAID})) == (403, "forbidden")
    assert refusal(api("outsider").post(path, {"data": PAID})) == (404, "not_found")
    assert refusal(bank.post(other, {"data": PAID})) == (404, "not_found")


def test_an_early_one_that_does_not_fit_is_listed_as_set_aside(world, api, bank):
    run = world.start(confirmed, gate_first=True)
    path = f"{run_path(run)}/callbacks"
    ok(bank.post(f"{path}/bank", {"data": {"reference": 7}, "idempotencyKey": "k"}), 202)
    world.approve(run)
    refused = bank.post(f"{path}/bank", {"data": PAID | {"amount": "lots"}})
    assert refusal(refused) == (400, "invalid_answer")
    assert refused.json()["errors"][0]["path"] == ["amount"]
    ok(bank.post(f"{path}/bank", {"data": PAID, "idempotencyKey": "k"}), 202)

    bad, good = ok(api("viewer").get(path))["results"]
    assert (bad["status"], bad["data"], bad["sentBy"]) == ("set_aside", {"reference": 7}, "bank")
    assert "reference" in bad["problem"]
    assert (good["status"], good["problem"], good["idempotencyKey"]) == ("taken", None, "k")
    assert ok(api("viewer").get(path, status="set_aside"))["results"] == [bad]


def test_a_number_arrives_exactly_or_is_refused(world, bank):
    run = world.start(confirmed)
    path, body = f"{run_path(run)}/callbacks/bank", b'{"data": {"reference": "B", "amount": %s}}'
    rounded = bank.post(path, body % b"12345678901234567.89")
    assert refusal(rounded) == (400, "unretainable")
    assert "amount" in rounded.json()["detail"]
    ok(bank.post(path, body % b"1234.56"), 202)
    assert world.advance(run).result["amount"] == "1234.56"


@pytest.mark.parametrize(
    ("run_id", "name"),
    [("a/b", "bank"), ("a", "cancel"), ("a", "callbacks"), ("a/callbacks", "é 1"), ("a", "--")],
)
def test_a_run_id_or_a_name_may_look_like_a_route(world, api, run_id, name):
    run = world.start(lambda: wait_for_callback(name), run_id=run_id)
    path = f"/workflows/lambda/runs/{in_path(run_id)}"
    ok(Caller(bank_for(run.workflow)).post(f"{path}/callbacks/{quote(name)}", {"data": None}), 202)
    world.advance(run)
    assert ok(api("viewer").get(path))["status"] == "completed"


def test_a_malformed_one_is_refused_by_name(world, bank):
    path = f"{run_path(world.start(confirmed))}/callbacks"
    for name, body, code, words in [
        ("bank", PAID, "invalid_request", "data: This is required"),
        ("bank", {"data": PAID, "idempotencyKey": 7}, "invalid_request", "idempotencyKey"),
        ("bank", {"data": PAID, "idempotencyKey": "k" * 201}, "unretainable", "key"),
        ("a%00", {"data": PAID}, "invalid_input", "name"),
    ]:
        response = bank.post(f"{path}/{name}", body)
        assert refusal(response) == (400, code)
        assert words in response.json()["detail"]


def test_an_outside_run_takes_none(api, outside):
    path = "/workflows/deploy/runs/build"
    ok(api("bot").put(f"{path}/summary", suspended()))
    assert ok(api("viewer").get(path))["suspensionKinds"] == {"gate": "gate"}
    response = Caller(bank_for(outside)).post(f"{path}/callbacks/bank", {"data": {}})
    assert refusal(response) == (409, "conflict")
