"""A real server, a faulty network in front of it, and the processes that report to it."""

import json
import os
import signal
import subprocess
import threading
import uuid
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from countersign_client import Client, Refused

from tests.support.processes import ROOT, Site, wait_for
from tests.support.tokens import claims_of

REVIEWERS = ["reviewer-a", "reviewer-b", "reviewer-c"]
# They may review too, so only being who asked can bar them.
ASKERS = ["author", "rerunner"]
WORKFLOWS = ["deploy", "agent", "payouts"]

# In one process, because each `manage.py` takes seconds to start.
SET_UP = f"""
import io, json
from django.core.management import call_command

def manage(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()))
    return output.getvalue().split()[-1:]

for workflow in {WORKFLOWS}:
    manage("add_outside_workflow", workflow)
tokens = dict()
[tokens["engine"]] = manage("create_account", "engine", "--service", "--token")
manage("permit", "engine", "report", "start", "manage", "--all")
for name in {REVIEWERS + ASKERS}:
    [tokens[name]] = manage("create_account", name, "--email", name + "@example.com", "--token")
    manage("permit", name, "review", "govern", "--all")
print(json.dumps(tokens))
"""


class Portal(ExitStack):
    def __init__(self, site):
        super().__init__()
        site.serve()
        self.site, self.url = site, site.url
        self.tokens = json.loads(site.manage("shell", "-c", SET_UP).stdout.splitlines()[-1])
        self.clients = {
            name: self.enter_context(Client(self.url, token)) for name, token in self.tokens.items()
        }
        self.engine = self.clients["engine"]

    def decide(self, gate, decision="approve", **options):
        """As the first reviewer who is not barred by having made the run's last decision."""
        for name in REVIEWERS[:-1]:
            try:
                return self.clients[name].decide(gate, decision, **options)
            except Refused as refusal:
                if refusal.code != "self_decision":
                    raise
        return self.clients[REVIEWERS[-1]].decide(gate, decision, **options)

    def claims(self, token):
        """As a receiver finds the key: by discovery."""
        with httpx.Client(trust_env=False, timeout=60) as http:
            found = http.get(f"{self.url}/.well-known/openid-configuration").json()
            keys = http.get(f"{self.url}{httpx.URL(found['jwks_uri']).path}").json()
        claims = claims_of(token, keys)
        assert claims["iss"] == found["issuer"]
        return claims

    def set_policy(self, workflow, rules):
        proposer, approver = (self.clients[name] for name in REVIEWERS[:2])
        proposal = proposer._call("POST", f"/workflows/{workflow}/policy", {"rules": rules})
        approver.decide(approver.approval(proposal["id"]), "approve")


class Relay(ThreadingHTTPServer):
    """Passes requests to the server. A fault replaces the next request that ends as it says."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Relayed)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = httpx.Client(base_url=target, timeout=60, trust_env=False)
        self.faults, self.seen = [], []
        self.is_down = False
        # The fields of a summary that the server is to seem too old for.
        self.unknown_fields = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A killed client resets its connection."""

    def lose(self, ending, *, arrives=True, holding=b"", then=lambda: None):
        """No reply comes, whether or not the request `arrives`."""
        self.faults.append((ending, holding, arrives, then))


class Relayed(BaseHTTPRequestHandler):
    def relay(self):
        relay = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        relay.seen.append(self.path)
        if relay.is_down:
            return self.send_error(502)
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
        # Held for less time, so that the polls of killed clients do not use up the server's places.
        path = self.path.replace("wait=25", "wait=1")

        def forward():
            return relay.upstream.request(self.command, path, content=body, headers=headers)

        for fault in relay.faults:
            ending, holding, arrives, then = fault
            if self.path.partition("?")[0].endswith(ending) and holding in body:
                relay.faults.remove(fault)
                if arrives:
                    forward()
                return then()
        reply = forward()
        content = reply.content
        for name in relay.unknown_fields:
            content = content.replace(f'"{name}"'.encode(), b'"other"')
        self.send_response(reply.status_code)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = relay

    def log_message(self, *_):
        pass


class Job(ExitStack):
    """One run, and the processes that work on it. Side effects are lines of `effects.log`."""

    def __init__(self, portal, relay, folder, run_id):
        super().__init__()
        self.portal, self.relay, self.folder, self.run_id = portal, relay, folder, run_id
        self.processes = []

    def spawn(self, *command, stdin=subprocess.DEVNULL, **variables):
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": f"{ROOT / 'client/src'}{os.pathsep}{ROOT}",
            "TMPDIR": str(self.folder),
            "COUNTERSIGN_URL": self.relay.url,
            "COUNTERSIGN_TOKEN": self.portal.tokens["engine"],
            **variables,
        }
        log = self.folder / f"process-{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdin=stdin,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        process.log = log
        self.processes.append(process)
        self.callback(self._end, process)
        return process

    def _end(self, process):
        self.kill(process)
        process.wait()
        print(f"--- {process.args}\n{process.log.read_text()[-3000:]}")

    def govern(self, workflow, rules):
        """Put a policy in force until the test ends."""
        self.portal.set_policy(workflow, rules)
        self.callback(self.portal.set_policy, workflow, [])

    def kill(self, process=None):
        """kill -9, by default of the latest process."""
        process = process or self.processes[-1]
        with suppress(ProcessLookupError):
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)

    def ends(self, process):
        return process.wait(120)

    def approvals(self, status=None, run_id=None):
        return list(self.portal.engine.approvals(run_id=run_id or self.run_id, status=status))

    def gates(self, *titles):
        """Wait until exactly these gates are pending, and return them in that order."""

        def pending():
            gates = self.approvals("pending")
            if sorted(gate.title for gate in gates) == sorted(titles):
                return sorted(gates, key=lambda gate: titles.index(gate.title))
            alive = [process for process in self.processes if process.poll() is None]
            assert alive, f"Nothing is running, and these wait: {[g.title for g in gates]}"

        return wait_for(pending, f"the gates {titles}")

    def gate(self, title):
        return self.gates(title)[0]

    def summary(self):
        return self.portal.engine.run(self.approvals()[0].workflow, self.run_id)

    @property
    def effects(self):
        log = self.folder / "effects.log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture(scope="package")
def portal(tmp_path_factory):
    """One real server for all of these tests. Each keeps to a run of its own."""
    folder = tmp_path_factory.mktemp("portal")
    with (
        Site(folder, COUNTERSIGN_WORKFLOWS="portal.demo.workflows") as site,
        Portal(site) as portal,
    ):
        yield portal


@pytest.fixture
def relay(portal):
    with Relay(portal.url) as relay:
        yield relay


@pytest.fixture
def job(portal, relay, tmp_path):
    with Job(portal, relay, tmp_path, str(uuid.uuid4())) as job:
        yield job
