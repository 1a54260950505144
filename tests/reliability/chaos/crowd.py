"""People who start runs and race to decide them over the REST API, and retry when it is away."""

import random
import threading
import time
from collections import Counter

import httpx

WORKFLOWS = ["refund"] * 5 + ["invoices", "release", "hurried"]
_REFUSALS = {"already_closed", "already_voted", "self_decision", "already_final"}
_IN_FLIGHT = 120


class Crowd:
    def __init__(self, installation, seed):
        self.installation = installation
        self.seed = seed
        self.allowed = self.started = 0
        self.accepted = []
        self.replies = Counter()
        self.faults = []
        self.slowest_without_broker = 0.0
        self._done = threading.Event()
        self._client = httpx.Client(timeout=60, trust_env=False)
        people = [self._start_runs, *[self._review] * len(installation.tokens)]
        names = ["requester", *installation.tokens]
        self._threads = [
            threading.Thread(target=self._play, args=role, daemon=True)
            for role in zip(people, names, strict=True)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()
        self._client.close()

    def unfinished(self, limit=1):
        """How many runs have not ended or stalled, counting up to `limit` in each status."""
        dice = random.Random()
        return sum(
            len(
                self._call(dice, "requester", "GET", f"/runs?status={status}&limit={limit}")[
                    "results"
                ]
            )
            for status in ("pending", "running", "suspended", "running", "pending")
        )

    def _play(self, role, name):
        dice = random.Random(f"{self.seed} {role.__name__} {name}")
        try:
            while not self._done.is_set():
                role(dice, name)
        except Exception as error:
            if not self._done.is_set():
                self.faults.append(f"{name} gave up: {error!r}")

    def _start_runs(self, dice, name):
        crowded = (
            self.started % 40 == 0
            and self.started < self.allowed
            and self.unfinished(60) > _IN_FLIGHT / 2
        )
        if self.started >= self.allowed or crowded:
            time.sleep(0.25 if crowded else 0.02)
            return
        run, workflow = f"run-{self.started}", dice.choice(WORKFLOWS)
        self._call(
            dice, name, "POST", f"/workflows/{workflow}/runs", {"runId": run, "input": {"run": run}}
        )
        if dice.random() < 0.03:
            time.sleep(dice.random() / 10)
            self._call(dice, name, "POST", f"/workflows/{workflow}/runs/{run}/cancel")
        self.started += 1

    def _review(self, dice, name):
        gates = self._call(dice, name, "GET", "/approvals?status=pending&limit=30")["results"]
        gates = dice.sample(gates, min(len(gates), 1 if name == "requester" else 8))
        for gate in gates:
            approve = dice.random() < 0.9
            body = {"decision": "approve" if approve else "reject"}
            if "code" not in self._call(
                dice, name, "POST", f"/approvals/{gate['id']}/decide", body
            ):
                self.accepted.append((gate["id"], name, approve))
        time.sleep(0.5 if name == "requester" else 0.1)

    def _call(self, dice, name, method, path, body=None):
        installation = self.installation
        headers = {"Authorization": f"Bearer {installation.tokens[name]}"}
        give_up = time.monotonic() + 180
        while time.monotonic() < give_up and not self._done.is_set():
            url = f"http://127.0.0.1:{dice.choice(installation.ports)}/api/v1{path}"
            began, without_broker = time.monotonic(), installation.broker_is_down
            try:
                reply = self._client.request(method, url, json=body, headers=headers)
            except httpx.TransportError:
                self.replies["no reply"] += 1
                time.sleep(0.1)
                continue
            code = reply.json().get("code") if reply.is_client_error else None
            self.replies[code or str(reply.status_code)] += 1
            if without_broker and path.endswith("/decide") and reply.is_success:
                self.replies["decided with no broker"] += 1
                self.slowest_without_broker = max(
                    self.slowest_without_broker, time.monotonic() - began
                )
            if reply.is_success or code in _REFUSALS:
                return reply.json()
            if reply.status_code != 503 or not installation.may_be_unavailable:
                self.faults.append(f"{method} {path}: {reply.status_code} {reply.text[:200]}")
            time.sleep(0.1)
        raise TimeoutError(f"{method} {path}")
