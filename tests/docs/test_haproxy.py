"""The guide's connector and configuration, with a real HAProxy in front of a mock bank."""

import subprocess
from contextlib import ExitStack, suppress

import httpx
import jwt
import pytest

from approvals.models import Approval
from approvals.sdk import connector, grant_token
from approvals.signing import keyring
from tests.docs.pages import blocks
from tests.support import needs
from tests.support.processes import free_port, wait_for
from tests.support.receivers import http_server
from tests.support.web.accounts import manage
from tests.support.web.api import Caller
from workflows.sdk import suspend_for

GUIDE = "docs/how-to/integrate/enforce-grant-tokens.md"
BASIC, STRICT = blocks(GUIDE, "haproxy")
ISSUER, KEY_FILE = "https://approvals.example.com", "/etc/haproxy/countersign.pem"
BODY = b'{"amount":40,"payee":"sample"}'


class Guard(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.program = needs.program("haproxy", "/usr/sbin/haproxy")
        self.folder, self.port = folder, free_port()
        self.url, self.bank = f"http://127.0.0.1:{self.port}/pay", self.enter_context(http_server())
        self.http = self.enter_context(httpx.Client(trust_env=False, timeout=60))

    def start(self, configuration, pem, issuer=ISSUER):
        (self.folder / "key.pem").write_text(pem)
        ours = {KEY_FILE: "key.pem", ISSUER: issuer, ":8080": f":{self.port}"}
        for sample, real in (ours | {":9000": f":{self.bank.port}"}).items():
            configuration = configuration.replace(sample, real)
        (self.folder / "haproxy.cfg").write_text(f"global\n    maxconn 20\n{configuration}")
        command = [self.program, "-db", "-f", "haproxy.cfg"]
        process = self.enter_context(subprocess.Popen(command, cwd=self.folder))
        self.callback(process.kill)
        wait_for(lambda: process.poll() is not None or self._answers(), "HAProxy")
        assert process.poll() is None

    def _answers(self):
        with suppress(httpx.TransportError):
            return self.status(None)

    def status(self, token, body=BODY):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self.http.post(self.url, content=body, headers=headers).status_code


@pytest.fixture
def guard(tmp_path):
    with Guard(tmp_path) as guard:
        yield guard


@pytest.fixture
def token(world, settings):
    """Approves a call, and returns its token."""
    settings.COUNTERSIGN_BASE_URL = ISSUER

    def token(workflow="payout", name="pay", **more):
        tokens, arguments = [], {"payee": "sample", "amount": 40, **more}
        call = connector(name)(lambda **_: tokens.append(grant_token()))

        def flow():
            suspend_for(arguments, connectors=[call.call(**arguments)])
            call(**arguments)

        world.approve(world.start(world.define(flow, workflow)))
        return tokens[0]

    return token


def pem(*which):
    return "\n".join(manage("public_keys", "--pem", *which))


def test_a_real_servers_approved_call_gets_through(site, guard):
    (site.folder / "payouts.py").write_text(blocks(GUIDE, "python")[0])
    site.environment |= {"COUNTERSIGN_WORKFLOWS": "payouts", "BANK_URL": guard.url, "no_proxy": "*"}
    site.serve()
    issuer = guard.http.get(f"{site.url}/.well-known/openid-configuration").json()["issuer"]
    guard.start(BASIC + STRICT, site.manage("public_keys", "--pem").stdout, issuer)
    with (
        site.api(site.account("asker", "start")) as asker,
        site.api(site.account("reviewer", "review")) as reviewer,
    ):
        start = {"runId": "1", "input": {"payee": "sample", "amount": 40}}
        asker.post("/workflows/payout/runs", json=start).raise_for_status()
        (gate,) = wait_for(lambda: reviewer.get("/approvals").json()["results"])
        reviewer.post(f"/approvals/{gate['id']}/decide", json={"decision": "approve"})
        run = "/workflows/payout/runs/1"
        wait_for(lambda: reviewer.get(run).json()["status"] in ("completed", "failed"))
        assert reviewer.get(run).json()["status"] == "completed"
    (request,) = guard.bank.requests
    assert request.body == BODY
    signature = request.headers["authorization"].rpartition(".")[2].encode()
    written = [path for path in site.folder.rglob("*") if path.is_file()]
    assert [path for path in written if signature in path.read_bytes()] == []


def test_it_refuses_all_but_this_connectors_live_token(world, guard, token, clock, settings):
    guard.start(BASIC, pem())
    good = token()
    claims = jwt.decode(good, options={"verify_signature": False})
    # What a requester can put in a request or an argument must not be read as a claim.
    lookalike = {name: claims[name] for name in ("iss", "aud", "sub", "exp")}
    wrong = {
        "none": None,
        "another connector's": token(name="refund", **lookalike),
        "another workflow's": token("expenses", **lookalike),
        "unsigned": jwt.encode(claims, None, "none"),
        "another key's": jwt.encode(claims, keyring.Keys.new().signer, "ES256"),
    }
    gate = Approval.objects.latest("pk")
    wrong["a receipt"] = Caller(world.viewer).get(f"/approvals/{gate.pk}/receipt").json()["receipt"]
    settings.COUNTERSIGN_BASE_URL = "https://staging.example.com"
    wrong["a copy's"] = token()
    settings.COUNTERSIGN_BASE_URL = ISSUER
    clock.shift(-301)
    wrong["expired"] = token()

    assert {why: guard.status(one) for why, one in wrong.items()} == dict.fromkeys(wrong, 401)
    assert guard.bank.requests == []
    assert (guard.status(good), len(guard.bank.requests)) == (200, 1)


def test_the_strict_lines_allow_only_the_approved_body_and_only_once(guard, token):
    guard.start(BASIC + STRICT, pem())
    first = token()
    assert [guard.status(first, body) for body in (BODY.replace(b"40", b"41"), b"")] == [403, 403]
    assert [guard.status(one) for one in (first, first, token())] == [200, 403, 200]
    assert len(guard.bank.requests) == 2


def test_with_a_second_line_for_the_next_key_a_rotation_refuses_nothing(guard, token):
    manage("rotate_signing_key", "--prepare")
    (guard.folder / "next.pem").write_text(pem("next"))
    (line,) = [line for line in BASIC.splitlines(keepends=True) if KEY_FILE in line]
    guard.start(BASIC.replace(line, line + line.replace(KEY_FILE, "next.pem")), pem())
    before = token()
    manage("rotate_signing_key")
    assert [guard.status(before), guard.status(token())] == [200, 200]
