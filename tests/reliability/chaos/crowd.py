"""People who start, decide, answer, cancel and settle runs over the REST API.

One thread finds their work in the database, since polling the API would take most of the machine.
"""

import json
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from .api import Api
from .correspondents import Correspondents
from .runbook import Operator

REVIEWERS = ["reviewer-1", "reviewer-2", "reviewer-3"]
_REFUSALS = ("already_closed", "already_voted", "self_decision")
_IN_FLIGHT, _STARTING = 400, 8

_CLOSED = ("approved", "rejected", "changes_requested", "already_closed")
_PAYABLES = ("payable", "batch")

_GATES = """
SELECT a.id, a.revisable, w.name FROM approvals_approval a
  JOIN workflows_workflow w ON w.id = a.workflow_id
 WHERE a.status = 'pending'
"""
_QUESTIONS = "SELECT id FROM approvals_question WHERE status = 'pending'"
_PAYABLE_RUNS = """
SELECT r.run_id, r.parent_id IS NOT NULL,
       EXISTS (SELECT 1 FROM workflows_suspension s WHERE s.run_id = r.id AND s.kind = 'callback')
  FROM workflows_run r JOIN workflows_workflow w ON w.id = r.workflow_id
 WHERE w.name = 'payable' AND r.status IN ('pending', 'running', 'suspended', 'stalled')
"""
_REPORTS = "SELECT name, seen_at, busy, work FROM workflows_worker"
_UNFINISHED = """
SELECT w.name, r.run_id, r.cause FROM workflows_run r
  JOIN workflows_workflow w ON w.id = r.workflow_id
 WHERE r.status IN ('pending', 'running', 'suspended', 'stalled')
    OR r.cause <> '' OR r.due_at IS NOT NULL
"""


class Crowd:
    def __init__(self, installation, orders, seed):
        self.installation, self.api = installation, Api(installation)
        self.operator = Operator(self.api, installation.bank)
        self.correspondents = Correspondents(self.api)
        self.allowed = 0
        self.started, self.accepted, self.errors = [], [], []
        self.unfinished = []  # Also runs that have ended with a call still to account for.
        self.all_ended = False
        self._orders, self._ordered, self._dice = list(orders), 0, random.Random(seed)
        self._gates, self._visited, self._cancels = set(), {}, []
        self._questions, self._payables, self._awaiting = set(), set(), set()
        self._first_reports = {}
        self._people = ThreadPoolExecutor(6)
        self._operators = ThreadPoolExecutor(2)
        self._watcher = threading.Thread(target=self._noting_errors, args=[self._watch])

    def __enter__(self):
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self.api.closed.set()
        self._watcher.join()
        for pool in (self._people, self._operators):
            pool.shutdown(cancel_futures=True)
        self.api.close()

    def _noting_errors(self, function, *arguments):
        try:
            function(*arguments)
        except Exception as error:
            if not self.api.closed.is_set():
                self.errors.append(repr(error))

    def _have(self, function, *arguments):
        self._people.submit(self._noting_errors, function, *arguments)

    def _watch(self):
        turn = 0
        while not self.api.closed.wait(0.1):
            self._find_gates()
            if (turn := turn + 1) % 5 == 0:
                self._find_stuck_runs()
            elif turn % 5 % 2:
                self._find_questions()
                self._find_payables()
            for due in [due for due in self._cancels if due[0] < time.monotonic()]:
                self._cancels.remove(due)
                self._have(self.api.call, "requester", due[1], {}, ["already_final"])
            most = min(self.allowed, len(self.started) + _STARTING)
            while self._ordered < most and len(self.unfinished) < _IN_FLIGHT:
                self._have(self._start, self._orders[self._ordered])
                self._ordered += 1

    def _find_gates(self):
        dice = self._dice
        for id, revisable, workflow in self.installation.query(_GATES) or ():
            if id not in self._gates:
                self._gates.add(id)
                path = f"/approvals/{uuid.UUID(str(id))}/decide"
                if dice.random() < 0.05:
                    self._have(self._review, path, ["requester"], "approve")
                first = ["clerk"] if workflow in _PAYABLES and dice.random() < 0.5 else []
                for _ in range(2 if dice.random() < 0.15 else 1):  # Two race each other.
                    decision = "approve" if dice.random() < 0.93 else "reject"
                    if revisable and dice.random() < 0.5:
                        decision = "request_changes"
                    # A batch's children can bar everyone else from its last gate.
                    people = [*first, *dice.sample(REVIEWERS, 3), "manager"]
                    self._have(self._review, path, people, decision)

    def _find_questions(self):
        dice = self._dice
        for (id,) in self.installation.query(_QUESTIONS) or ():
            if id not in self._questions:
                self._questions.add(id)
                for name in dice.sample(["requester", "clerk"], dice.choice([1, 2])):
                    answer = str(uuid.UUID(str(id))), name, dice.randrange(10**6)
                    self._have(self.correspondents.answer, *answer)

    def _find_payables(self):
        """Each is sent its receipts once it waits for them. Some are sent them early as well."""
        dice = self._dice
        for run, is_child, is_awaiting in self.installation.query(_PAYABLE_RUNS) or ():
            sendings = 0
            if run not in self._payables:
                self._payables.add(run)
                sendings += dice.random() < 0.4
                if is_child and dice.random() < 0.1:
                    path = f"/workflows/payable/runs/{run}/cancel"
                    self._cancels.append((time.monotonic() + dice.random() * 3, path))
            if is_awaiting and run not in self._awaiting:
                self._awaiting.add(run)
                sendings += dice.choice([1, 1, 2])
            for _ in range(sendings):
                sender, with_a_misfit = dice.choice(["bank", "clerk"]), dice.random() < 0.4
                self._have(self.correspondents.send_receipts, run, sender, with_a_misfit)

    def _find_stuck_runs(self):
        all_started = len(self.started) == len(self._orders)
        if (rows := self.installation.query(_UNFINISHED)) is None:
            return
        self.unfinished = rows
        self.all_ended = all_started and not rows and self._workers_are_idle()
        for workflow, run, cause in rows:
            at, visit = self._visited.get(run, (0, None))
            if cause and at < time.monotonic() - 1 and (not visit or visit.done()):
                job = self.operator.attend, f"/workflows/{workflow}/runs/{run}", cause
                visit = self._operators.submit(self._noting_errors, *job)
                self._visited[run] = time.monotonic(), visit

    def _workers_are_idle(self):
        """Each has reported since the last run ended, and has no outcome still to record."""
        reports = self.installation.query(_REPORTS) or ()
        alive = {str(worker.pid) for worker in self.installation.workers}
        for name, seen_at, busy, work in reports:
            if name.rpartition(":")[2] in alive:
                is_new = self._first_reports.setdefault(name, seen_at) != seen_at
                if is_new and not busy and all(b["kind"] != "call" for b in json.loads(work)):
                    alive.remove(name.rpartition(":")[2])
        return not alive

    def _start(self, order):
        run, path = order.input["run"], f"/workflows/{order.workflow}/runs"
        self.api.call("requester", path, {"runId": run, "input": order.input})
        if order.cancel_after is not None:
            self._cancels.append((time.monotonic() + order.cancel_after, f"{path}/{run}/cancel"))
        self.started.append(run)

    def _review(self, path, people, decision):
        """Each in turn, until the gate is closed."""
        for name in people:
            body = {"decision": decision, "comment": "Checked."}
            reply = self.api.call(name, path, body, _REFUSALS)
            if "code" not in reply:
                self.accepted.append((reply["id"], name, decision == "approve"))
            if reply.get("code", reply["status"]) in _CLOSED:
                return
