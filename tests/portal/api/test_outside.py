import json
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from approvals.models import AuditEntry
from tests.support.world import SECRET
from workflows.models import Workflow

from .support import APPROVE, ask, ok, refusal, run_path, suspended

RUN = "/workflows/deploy/runs/r1"
SAMPLES = sorted((Path(__file__).parents[2] / "samples" / "summaries").glob("*.json"))


def test_every_sample_summary_is_taken_as_it_is(api, outside):
    assert SAMPLES
    for sample in SAMPLES:
        path = f"/workflows/deploy/runs/{json.loads(sample.read_bytes())['runId']}/summary"
        first = ok(api("bot").put(path, sample.read_bytes()))
        assert ok(api("bot").put(path, sample.read_bytes())) == first


def test_an_outside_run_waits_until_its_engine_says_otherwise(api, outside):
    attached = {"gate": [{"path": "plan.bin", "base64": "AP8="}]}
    [gate] = ok(api("bot").put(f"{RUN}/summary", suspended(attachments=attached)))["approvals"]
    assert api("viewer").get(f"/approvals/{gate['id']}/files/plan.bin").getvalue() == b"\0\xff"
    ok(api("reviewer").post(f"/approvals/{gate['id']}/decide", APPROVE))
    summary = ok(api("viewer").get(RUN))
    assert (summary["suspended"], summary["version"]) == ([["gate"]], None)
    assert (summary["requestedBy"], summary["requestedByKind"]) == ("requester", "human")

    assert ok(api("bot").put(f"{RUN}/summary", {"status": "success"})) == {"approvals": []}
    summary = ok(api("viewer").get(RUN))
    assert (summary["status"], summary["suspended"]) == ("completed", [])


def test_only_an_outside_workflows_reporter_reports(world, api, outside):
    assert refusal(api("outsider").put(f"{RUN}/summary", suspended())) == (404, "not_found")
    assert refusal(api("reviewer").put(f"{RUN}/summary", suspended())) == (403, "forbidden")
    native = f"{run_path(world.start(ask))}/summary"
    assert refusal(api("bot").put(native, suspended())) == (409, "conflict")
    malformed = api("bot").put(f"{RUN}/summary", suspended(suspended="gate"))
    assert refusal(malformed) == (400, "invalid_input")
    assert "suspended" in malformed.json()["detail"]


def test_bad_gates_are_filed_as_blocked_beside_their_sibling(api, outside):
    payloads = {
        "good": str(2**64),
        "surrogate": r'"\ud800"',
        "deep": "[" * 200 + "]" * 200,
        "large": json.dumps("x " * 2**20),
        "nan": "NaN",
        "long": "9" * 5000,
        "secret": json.dumps(SECRET),
    }
    summary = suspended(suspended=[[key] for key in payloads], suspendPayload="HERE")
    written = ",".join(f'"{key}": {{"value": {text}}}' for key, text in payloads.items())
    body = json.dumps(summary).replace('"HERE"', f"{{{written}}}").encode()

    response = api("bot").put(f"{RUN}/summary", body)
    good, *bad = ok(response)["approvals"]
    assert (good["blocked"], good["request"]) == (None, {"value": 2**64})
    assert [bool(gate["blocked"]) for gate in bad] == [True] * 6
    assert SECRET not in response.text
    decide = f"/approvals/{bad[0]['id']}/decide"
    assert refusal(api("reviewer").post(decide, APPROVE)) == (409, "blocked")


def test_a_grant_is_redeemed_once_for_its_own_call_and_suspension(api, outside):
    call = {"connector": "apply", "arguments": {"account_id": 2**63}}
    summary = suspended({"connectors": [call]}, suspendedAt={"gate": 1772357400000})
    [gate] = ok(api("bot").put(f"{RUN}/summary", summary))["approvals"]
    redeem, denied = f"/approvals/{gate['id']}/redeem", (403, "grant_denied")
    body = call | {"suspendedAt": gate["suspendedAt"], "idempotencyKey": "k1"}

    assert refusal(api("bot").post(redeem, body)) == denied
    ok(api("reviewer").post(f"/approvals/{gate['id']}/decide", APPROVE))
    assert refusal(api("reviewer").post(redeem, body)) == (403, "forbidden")
    for other in ({"suspendedAt": None}, {"resumeCount": 1}, {"arguments": {"account_id": 1}}):
        assert refusal(api("bot").post(redeem, body | other)) == denied
    assert ok(api("bot").post(redeem, body))["replayed"] is False
    assert ok(api("bot").post(redeem, body))["replayed"] is True
    assert refusal(api("bot").post(redeem, body | {"idempotencyKey": "k2"})) == denied


def test_adding_an_outside_workflow_is_audited_once(db):
    call_command("add_outside_workflow", "terraform")
    call_command("add_outside_workflow", "terraform ")
    assert Workflow.objects.get(name="terraform").outside
    entry = AuditEntry.objects.get(kind="outside_workflow_added")
    assert entry.detail == {"subject": "terraform"}


@pytest.mark.parametrize(("name", "cause"), [("ask", "native workflow"), ("a/b", "slash")])
def test_an_outside_workflow_cannot_take_a_native_or_unusable_name(world, name, cause):
    world.define(ask)
    with pytest.raises(CommandError, match=cause):
        call_command("add_outside_workflow", name)
    assert not Workflow.objects.filter(outside=True).exists()


def test_a_time_reported_with_a_decimal_point_is_redeemed_the_same_way(api, outside):
    at = 1772357400000.0
    summary = suspended({"connectors": ["pay"]}, suspendedAt={"gate": at})
    [gate] = ok(api("bot").put("/workflows/deploy/runs/r1/summary", summary))["approvals"]
    ok(api("reviewer").post(f"/approvals/{gate['id']}/decide", APPROVE))
    redeem, call = f"/approvals/{gate['id']}/redeem", {"connector": "pay", "idempotencyKey": "1"}
    between = api("bot").post(redeem, call | {"suspendedAt": at + 0.5})
    assert refusal(between) == (400, "invalid_request")
    assert ok(api("bot").post(redeem, call | {"suspendedAt": at}))["replayed"] is False
