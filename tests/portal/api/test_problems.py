import json
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.test import Client

from approvals.accounts.tokens import issue_token, revoke_token
from approvals.models import Token
from tests.support.world import SECRET

from .support import APPROVE, ask, ask_anything, gate_path, ok, refusal, run_path, suspended

UNAUTHENTICATED = (401, "unauthenticated")


def with_header(value):
    return Client().get("/api/v1/runs", headers={"Authorization": value})


def test_only_a_bearer_token_signs_in(world, api):
    token = api("viewer").token
    ok(with_header(f"bearer  {token}"))
    for value in ("", "Bearer", f"Token {token}", f"Bearer {token}x", "Bearer é\0", "Bearer a b"):
        response = with_header(value)
        assert refusal(response) == UNAUTHENTICATED
        assert response["WWW-Authenticate"] == "Bearer"

    signed_in = Client()
    signed_in.force_login(world.viewer)
    assert refusal(signed_in.get("/api/v1/runs")) == UNAUTHENTICATED


def test_a_token_ends_when_it_expires_is_revoked_or_its_account_is_deactivated(world, api, clock):
    brief = issue_token(world.second, actor="test", lifetime=timedelta(hours=1))
    headers = [f"Bearer {token}" for token in (brief, api("viewer").token, api("third").token)]
    assert [with_header(value).status_code for value in headers] == [200] * 3
    lasting = api("reviewer")

    clock.shift(timedelta(days=4000))
    revoke_token(Token.objects.get(user=world.viewer), actor="test")
    world.third.is_active = False
    world.third.save()
    assert [refusal(with_header(value)) for value in headers] == [UNAUTHENTICATED] * 3
    ok(lasting.get("/runs"))


def test_each_token_has_its_own_allowance(api, settings):
    settings.COUNTERSIGN_API_REQUESTS_PER_MINUTE = 2
    ok(api("viewer").get("/runs"))
    ok(api("viewer").get("/runs"))
    response = api("viewer").get("/runs")
    assert refusal(response) == (429, "throttled")
    assert 0 < int(response["Retry-After"]) <= 30
    ok(api("reviewer").get("/runs"))


def test_an_unknown_route_is_a_problem_too(world, api):
    run = run_path(world.start(ask))
    for path in ("", "/", "/runs/", "/no%0Aroute", "/approvals/7", f"{run}%00", f"{run}%ED%A0%80"):
        assert refusal(api("viewer").get(path)) == (404, "not_found")
    assert refusal(api("viewer").get("/workflows/%00/runs/1")) == (404, "not_found")
    assert refusal(Client(enforce_csrf_checks=True).post("/api/v1/nothing")) == (404, "not_found")


def test_a_wrong_method_or_host_is_a_problem_too(world, api):
    response = api("reviewer").get(f"{gate_path(world, world.start(ask))}/decide")
    assert (refusal(response), response["Allow"]) == ((405, "method_not_allowed"), "POST")
    assert refusal(api("reviewer").post("/openapi.json")) == (405, "method_not_allowed")
    stranger = Client().get("/api/v1/runs", headers={"Host": "other.example"})
    assert refusal(stranger) == (400, "invalid_request")
    ok(api("viewer").client.get("/api/v1/runs", headers={"Accept": "text/html"}))


@pytest.mark.parametrize(
    ("failure", "expected"),
    [(OperationalError, (503, "unavailable")), (ZeroDivisionError, (500, "server_error"))],
)
def test_a_failure_underneath_is_a_problem_that_reveals_nothing(world, api, failure, expected):
    def fail(*_):
        raise failure("private detail")

    viewer = api("viewer")
    world.define(ask)
    viewer.client.raise_request_exception = False
    with connection.execute_wrapper(fail):
        response = viewer.get("/runs")
    assert refusal(response) == expected
    assert "private detail" not in response.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_json_is_read_as_windows_and_editors_save_it(world, api, encoding):
    text = '{\r\n\t"decision": "approve",\r\n\t"comment": "Größe 確認 🙂"\r\n}\r\n'
    decide = f"{gate_path(world, world.start(ask))}/decide"
    assert ok(api("reviewer").post(decide, text.encode(encoding)))["comment"] == "Größe 確認 🙂"


def test_a_bad_decision_names_its_cause_and_leaves_the_gate_open(world, api):
    def approving(rest):
        return f'{{"decision": "approve", {rest}}}'.encode()

    run = world.start(ask_anything)
    decide = f"{gate_path(world, run)}/decide"
    for body, code, cause in [
        (b"", "invalid_request", "decision: This is required"),
        (b"[]", "invalid_request", "object"),
        (b'{"decision": "approve",}', "invalid_json", "line 1, column"),
        ('{"comment": "é"}'.encode("cp1252"), "invalid_json", "UTF-8"),
        (b'{"decision": "yes"}', "invalid_request", "'approve', 'reject' or 'request_changes'"),
        (b'{"decision": true}', "invalid_request", "decision"),
        (approving('"decision": "reject"'), "invalid_json", "decision twice"),
        (approving('"answer": {"n": 1, "n": 900}'), "invalid_json", "n twice"),
        (approving('"anwser": {"n": 1}'), "invalid_request", "anwser"),
        (approving('"amend": "no"'), "invalid_request", "amend"),
        (approving('"amend": 0'), "invalid_request", "amend"),
        (approving('"comment": 7'), "invalid_request", "comment"),
        (approving(r'"comment": "\u0000"'), "invalid_answer", "NUL"),
        (approving(r'"answer": "\udc00"'), "invalid_answer", "surrogate"),
        (approving(r'"\udc00": 1'), "invalid_request", "surrogate"),
        (approving('"answer": NaN'), "invalid_answer", "finite"),
        (approving('"answer": 1e999'), "invalid_answer", "finite"),
        (approving(f'"answer": {"9" * 4301}'), "invalid_answer", "4,300 digits"),
        (approving(f'"answer": {"[" * 65}{"]" * 65}'), "invalid_answer", "64 levels"),
        (approving(f'"answer": {"[" * 10**6}'), "invalid_json", "64 levels"),
        (approving(f'"answer": "{"x" * 2**20}"'), "invalid_answer", "1 MiB"),
        (approving(f'"answer": "{SECRET}"'), "secret_detected", "The answer"),
        (approving(f'"comment": "{SECRET}"'), "secret_detected", "The comment"),
        (approving(f'"{SECRET}": 1'), "invalid_request", "withheld"),
        (approving(f'"{SECRET}": 1, "{SECRET}": 2'), "invalid_json", "withheld"),
    ]:
        response = api("reviewer").post(decide, body)
        assert refusal(response) == (400, code), body[:80]
        assert cause in response.json()["detail"]
        assert SECRET not in response.text
    assert world.gate(run).is_pending


def test_a_body_must_be_json_of_at_most_8_mib(world, api):
    decide = f"{gate_path(world, world.start(ask))}/decide"
    form = api("reviewer").post(decide, APPROVE, content_type="application/x-www-form-urlencoded")
    assert refusal(form) == (415, "unsupported_media_type")
    full = json.dumps(APPROVE).encode().ljust(8 * 2**20)
    assert refusal(api("reviewer").post(decide, full + b" ")) == (413, "too_large")
    ok(api("reviewer").post(decide, full, content_type="Application/JSON; charset=utf-8"))


def test_a_chunked_body_that_never_arrived_is_not_taken_for_an_empty_one(world, api):
    world.define(ask)
    chunked = {"Transfer-Encoding": "chunked"}
    response = api("bot").client.generic("POST", "/api/v1/workflows/ask/runs", headers=chunked)
    assert refusal(response) == (411, "length_required")


AWKWARD = [
    r'"\u0000"',
    r'"a\ud800"',
    r'{"\ud800": "\u0000"}',
    r'[["\ud800"]]',
    "NaN",
    "-" + "9" * 5000,
    f'{{"gate": {"9" * 5000}}}',
    str(2**64),
    "[" * 500 + "]" * 500,
    json.dumps("x" * 20_000),
    json.dumps(SECRET),
    "null",
]


def test_no_value_in_any_field_crashes_a_call_or_is_quoted_as_a_secret(world, api, outside):
    run = world.start(ask)
    gate = gate_path(world, run)
    reported = suspended(
        **dict.fromkeys(["runId", "suspensionTimers", "suspendedAt", "resumeCount", "attachments"]),
        **dict.fromkeys(["requestedByKind", "startedBy", "onBehalfOf", "updatedAt"]),
        **dict.fromkeys(["result", "error"]),
    )
    redemption = {"connector": "a", "idempotencyKey": "k", "arguments": {}, "suspendedAt": 1}
    calls = [
        ("bot", "PUT", "/workflows/deploy/runs/r{}/summary", reported),
        ("bot", "POST", "/workflows/ask/runs", {"input": {}, "runId": None, "onBehalfOf": None}),
        ("bot", "POST", f"{gate}/redeem", redemption | {"resumeCount": 0}),
        ("reviewer", "POST", f"{gate}/delegate", {"to": ""}),
        ("reviewer", "POST", f"{gate}/comments", {"text": ""}),
        ("reviewer", "POST", "/approvals/batch/decide", {"items": []}),
        ("reviewer", "POST", f"{gate}/decide", {"decision": ""}),
        ("operator", "POST", f"{run_path(run)}/resume", {"comment": ""}),
        (
            "operator",
            "POST",
            f"{run_path(run)}/settle",
            {"outcome": "", "comment": "", "result": 0},
        ),
    ]
    for name, method, path, body in calls:
        for field in body:
            for number, text in enumerate(AWKWARD):
                sent = json.dumps(body | {field: "HERE"}).replace('"HERE"', text).encode()
                response = api(name).send(method, path.format(f"{field}{number}"), sent)
                assert response.status_code < 500
                assert SECRET not in response.text
