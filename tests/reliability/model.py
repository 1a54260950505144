"""What a run should do, as a small model with no journal, replay or database.

A program is a list of statements. Each branch is a generator that yields while it waits.

    ["step", "plain", "async" or "timed", whether it fails]  ["hang", "plain" or "async"]
    ["call", "plain" or "async", how it ends: "done", "failed" or "lost"]  ["call", "slow", None]
    ["sleep", seconds]  ["try", body]  ["loop", times, body]
    ["gate", quorum, timeout, calls allowed to each connector, whether its schema has `approved`]
    ["parallel", {name: body}, return_exceptions, concurrency]

A hanging step and a slow call outlast their timeouts. Concurrency must change only the order of
steps and calls, so the model ignores it, except that it marks their labels with a `~`.
"""

from collections import Counter
from dataclasses import dataclass, field

LEASE = 30
FINAL = ("completed", "failed", "rejected", "expired", "cancelled")
STALL = "stall"  # What a branch yields to stop the whole pass.


class Raised(Exception):
    """The argument is the status in which it ends the run, if nothing catches it."""


@dataclass
class Wait:
    label: str
    path: tuple
    resume_count: int
    due: float | None
    advanced_by: dict
    quorum: int = 0  # A timer has none.
    calls: int = 0
    state: str = "open"
    votes: list = field(default_factory=list)
    deciders: dict = field(default_factory=dict)
    retired: bool = False
    spent: Counter = field(default_factory=Counter)

    @property
    def requester(self):
        return max(self.advanced_by, key=self.advanced_by.get)


@dataclass(eq=False)
class Call:
    """One that stalls its run."""

    gate: Wait
    is_running: bool = False
    is_held: bool = False
    outcome: str | None = None


@dataclass
class Branch:
    path: tuple
    advanced_by: dict
    gate: Wait | None = None
    children: list = field(default_factory=list)

    def advancers(self):
        """With its unjoined children, if it has any. The latest of each person counts."""
        found = [item for child in self.children for item in child.advancers().items()]
        return dict(sorted(found, key=lambda item: item[1])) or self.advanced_by


class Model:
    def __init__(self, program, starter):
        self.starter = starter
        self.status = "pending"
        self.waits = []
        self.steps = []
        self.calls = []
        self.now = self.turn = self.crashes = 0
        self.lease_end = self.unsettled = None
        self.slow_calls = []
        self.disputes = 0
        self._root = self._block(program, Branch((), {starter: 0}), "")

    # What can happen to a run.

    def execute(self):
        if not self.claim():
            return
        self.crashes = 0
        try:
            self.status = "stalled" if next(self._root) == STALL else "suspended"
        except StopIteration:
            self.status = "completed"
        except Raised as raised:
            self.status = raised.args[0]

    def claim(self):
        self._recover()
        if self.status != "pending":
            return False
        self.status, self.lease_end = "running", self.now + LEASE
        return True

    def sweep(self):
        self._recover()
        for wait in self.waits:
            self._end_if_due(wait)

    def resume(self):
        if self.status in ("stalled", "suspended", "pending"):
            self.status, self.crashes = "pending", 0

    def settle(self, outcome, knows_the_worker):
        """Whether it is accepted."""
        call = self.unsettled
        if not call or (outcome == "failed" and call.is_running and knows_the_worker):
            return False
        call.gate.spent["slow"] += call.is_held
        self._go_on(outcome)
        return True

    def release(self):
        if is_held := bool(self.status == "stalled" and self.unsettled and self.unsettled.is_held):
            self._go_on(None)
        return is_held

    def end_late(self, call, outcome):
        call.is_running = False
        if outcome != "lost" and call is self.unsettled:
            self._go_on(outcome)
        elif call.outcome == "failed" if outcome == "lost" else call.outcome != outcome:
            self.disputes += 1

    def _go_on(self, outcome):
        self.unsettled.outcome, self.unsettled = outcome, None
        self.resume()

    def cancel(self):
        if self.status not in FINAL:
            self.status = "cancelled"
            self._withdraw("")

    def decide(self, wait, person, approve):
        self._end_if_due(wait)
        if wait.state != "open":
            return "already_closed"
        if person == self.starter or person in wait.advanced_by:
            return "self_decision"
        if approve and person in wait.votes:
            return "already_voted"
        wait.votes = [*wait.votes, person] if approve else [person]
        if not approve or len(wait.votes) == wait.quorum:
            for voter in wait.votes:
                self.turn += 1
                wait.deciders[voter] = self.turn
            self._end(wait, "approved" if approve else "rejected")
        return "accepted"

    def _recover(self):
        if self.status == "running" and self.lease_end <= self.now:
            self.crashes += 1
            self.status = "pending" if self.crashes < 3 else "stalled"

    def _end_if_due(self, wait):
        if wait.state == "open" and wait.due is not None and wait.due <= self.now:
            self._end(wait, "expired")

    def _end(self, wait, state):
        wait.state = state
        if self.status == "suspended":
            self.status = "pending"

    def _withdraw(self, beneath):
        for wait in self.waits:
            if wait.state == "open" and wait.label.startswith(beneath):
                wait.state = "withdrawn"

    # What each statement means.

    def _block(self, body, branch, label):
        for index, (kind, *arguments) in enumerate(body):
            yield from getattr(self, f"_{kind}")(branch, f"{label}{index}/", *arguments) or ()

    def _step(self, branch, label, kind, fails):
        self.steps.append(label)
        if fails:
            raise Raised("failed")

    def _hang(self, branch, label, kind):
        raise Raised("failed")

    def _call(self, branch, label, kind, outcome):
        gate, released_from = branch.gate, 0
        while True:
            if not gate or gate.state != "approved" or gate.retired:
                raise Raised("failed")
            if gate.spent[kind] >= gate.calls:
                raise Raised("failed")
            # Slow calls have no arguments, so each is a repeat of all those before it.
            if kind != "slow" or self.disputes == released_from:
                outcome = yield from self._make(gate, label, kind, outcome)
                break
            released_from = self.disputes
            if outcome := (yield from self._stall(Call(gate, is_held=True))):
                break
        if outcome == "failed":
            raise Raised("failed")

    def _make(self, gate, label, kind, outcome):
        gate.spent[kind] += 1
        if kind == "slow":
            self.slow_calls.append(Call(gate, is_running=True))
            return (yield from self._stall(self.slow_calls[-1]))
        self.calls.append(label)
        return (yield from self._stall(Call(gate))) if outcome == "lost" else outcome

    def _stall(self, call):
        self.unsettled = call
        yield STALL
        return call.outcome

    def _wait(self, branch, label, seconds, **terms):
        path = branch.path or ("main",)
        earlier = sum(wait.path == path for wait in self.waits)
        due = None if seconds is None else self.now + seconds
        wait = Wait(label, path, earlier, due, branch.advanced_by, **terms)
        self.waits.append(wait)
        while wait.state == "open":
            yield
        return wait

    def _sleep(self, branch, label, seconds):
        yield from self._wait(branch, label, seconds)

    def _gate(self, branch, label, quorum, timeout, calls, has_flag):
        if branch.gate:
            branch.gate.retired = True
        gate = branch.gate = yield from self._wait(
            branch, label, timeout, quorum=quorum, calls=calls
        )
        branch.advanced_by = gate.deciders or branch.advanced_by
        if gate.state == "expired" or (gate.state == "rejected" and not has_flag):
            raise Raised(gate.state)

    def _try(self, branch, label, body):
        try:
            yield from self._block(body, branch, label)
        except Raised:
            return

    def _loop(self, branch, label, times, body):
        for count in range(times):
            yield from self._block(body, branch, f"{label}{count}/")

    def _parallel(self, branch, label, bodies, return_exceptions, concurrency):
        branch.children = [
            Branch((*branch.path, n), branch.advanced_by, branch.gate) for n in bodies
        ]
        mark = "~" if concurrency > 1 else ""
        left = {
            index: self._block(bodies[name], branch.children[index], f"{label}{mark}{name}/")
            for index, name in enumerate(bodies)
        }
        errors = {}
        while True:
            is_stalled = False
            for index, child in list(left.items()):
                try:
                    if is_stalled := next(child) == STALL:
                        break
                except (StopIteration, Raised) as end:
                    del left[index]
                    if isinstance(end, Raised) and not return_exceptions:
                        errors[index] = end
            if not is_stalled and (errors or not left):
                break
            yield STALL if is_stalled else None
        branch.advanced_by, branch.children = branch.advancers(), []
        self._withdraw(label)
        if errors:
            raise errors[min(errors)]
