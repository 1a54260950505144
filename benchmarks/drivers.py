"""The benchmark's requester and reviewer, and the three ways in which they reach Countersign."""

import http.client
import json
import os
import socket
import threading
from typing import Any

import bench_workflows
import harness
import services
from django.core.management import call_command
from django.utils import timezone

from approvals.access import find_account
from approvals.accounts.permissions import permit
from approvals.accounts.profile import create_account
from approvals.accounts.tokens import issue_token
from approvals.gates.decisions import decide
from approvals.models import Account, Approval, Sweep
from approvals.runs import start_run
from portal.ops.startup import warm_up
from portal.worker import dispatch
from workflows.db.mapping import all_but, reading
from workflows.models import Workflow
from workflows.runtime.executor import execute
from workflows.runtime.registry import get_workflow

WORKER_NAME = "bench-worker"  # What PostgreSQL calls the workers' connections.
# Every engine's approver reads the request outside the timing. `decide` reads the rest.
_CONTENT = all_but(
    Approval, "workflow", "run", "suspension", "requester", "review", "needs", "is_proposal"
)


def account_with(name: str, permission: str) -> Account:
    if not (account := find_account(name)):
        account = create_account(name, actor="benchmark")
        permit(account, [permission], Workflow.objects.all(), actor="benchmark")
    return account


class Driver:
    """It calls the same actions as the pages and the API."""

    def __init__(self) -> None:
        call_command("migrate", verbosity=0, skip_checks=True)
        warm_up()
        self.workflows = {name: get_workflow(name) for name in bench_workflows.NAMES}
        self.requester = account_with("sample-requester", "start")
        self.reviewer = account_with("sample-reviewer", "review")
        self.colleague = account_with("sample-colleague", "review")

    def start(self, workflow: str, run_id: str, **input: object) -> int:
        found, input = self.workflows[workflow], {"run_id": run_id, **input}
        return start_run(found, input, actor=self.requester, run_id=run_id)[0].pk

    def gate(self, run_id: str) -> Approval:
        """The harness names a run where a reviewer would name an approval, so this is timed too."""
        run = "(SELECT id FROM workflows_run WHERE workflow_id = %s AND run_id = %s)"
        keys = [self.workflows["release"].pk, run_id]
        return reading(Approval, f"run_id = {run}", keys, without=_CONTENT).get()[0]

    def request(self, run_id: str) -> object:
        return self.gate(run_id).request

    def approve(self, gate: Approval) -> int:
        """Whoever approves a gate has asked for the next, so two reviewers take turns."""
        actor = self.colleague if gate.requester_id == self.reviewer.pk else self.reviewer
        return decide(gate, actor=actor, approve=True, answer=harness.ANSWER).run_id


class Inline(Driver):
    def execute(self, run_pk: int, expected: str) -> None:
        run = execute(run_pk)
        if run is None or run.status != expected:
            raise RuntimeError(f"run {run_pk} is not {expected}")

    def park(self, run_id: str, steps: int) -> None:
        self.execute(self.start("release", run_id, steps=steps), "suspended")

    def finish(self, run_id: str) -> None:
        self.execute(self.approve(self.gate(run_id)), "completed")


class ThroughCelery(Driver):
    def __init__(self, workers: int) -> None:
        super().__init__()
        dispatch.publisher.start()  # As a web process does.
        self._expected: dict[str, threading.Event] = {}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(address := os.path.abspath(f"caller-{os.getpid()}"))
        threading.Thread(target=self._listen, daemon=True).start()
        environment = {bench_workflows.CALLER_SOCKET: address, "PGAPPNAME": WORKER_NAME}
        self.workers = [services.start_celery("worker", **environment) for _ in range(workers)]
        services.start_celery("beat")
        swept = Sweep.objects.filter(finished_at__gt=timezone.now())
        services.wait_until(swept.exists, "a sweep")  # So the broker, beat and a worker are up.
        services.wait_until(lambda: all(w.children() for w in self.workers), "every worker")

    def _listen(self) -> None:
        while True:
            if event := self._expected.get(self._socket.recv(256).decode()):
                event.set()

    def expect(self, run_id: str) -> None:
        self._expected[run_id] = threading.Event()

    def join(self, run_id: str) -> None:
        """Wait until an expected run has filed its gate or completed."""
        if not self._expected[run_id].wait(harness.CALL_TIMEOUT_S):
            raise TimeoutError(f"run {run_id} did not move")
        del self._expected[run_id]

    def start_slow(self, run_id: str, seconds: float) -> None:
        self.expect(run_id)
        self.start("slow", run_id, seconds=seconds)

    def park(self, run_id: str, steps: int) -> None:
        self.expect(run_id)
        self.start("release", run_id, steps=steps)
        self.join(run_id)

    def finish(self, run_id: str) -> None:
        self.expect(run_id)
        self.approve(self.gate(run_id))
        self.join(run_id)


class ThroughHttp(ThroughCelery):
    """Three requests a cycle: start the run, find its approval, and decide."""

    def __init__(self, workers: int) -> None:
        super().__init__(workers)
        self._port = services.start_web()
        self._thread = threading.local()
        self._requester = issue_token(self.requester, actor="benchmark")
        self._reviewer = issue_token(self.reviewer, actor="benchmark")

    def _call(self, token: str, path: str, body: object = None) -> Any:
        if not hasattr(self._thread, "web"):
            self._thread.web = http.client.HTTPConnection(services.HOST, self._port)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        method, content = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        self._thread.web.request(method, f"/api/v1/{path}", content, headers)
        reply = self._thread.web.getresponse()
        if reply.status not in (200, 201):
            raise RuntimeError(f"{path} answered {reply.status}: {reply.read()}")
        return json.load(reply)

    def park(self, run_id: str, steps: int) -> None:
        self.expect(run_id)
        body = {"runId": run_id, "input": {"run_id": run_id, "steps": steps}}
        self._call(self._requester, "workflows/release/runs", body)
        self.join(run_id)

    def finish(self, run_id: str) -> None:
        self.expect(run_id)
        [gate] = self._call(self._reviewer, f"approvals?workflow=release&runId={run_id}")["results"]
        body = {"decision": "approve", "answer": harness.ANSWER}
        self._call(self._reviewer, f"approvals/{gate['id']}/decide", body)
        self.join(run_id)
