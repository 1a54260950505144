"""What a run should do, as a small model with no journal, replay or database.

A program is a list of statements. Each branch is a generator that yields while it waits.

    ["step"]  ["fail"]  ["call"]  ["sleep", seconds]  ["try", body]  ["loop", times, body]
    ["gate", quorum, timeout, calls allowed, whether its schema has `approved`]
    ["parallel", {name: body}, return_exceptions]
"""

from dataclasses import dataclass, field

LEASE = 30
FINAL = ("completed", "failed", "rejected", "expired", "cancelled")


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

    @property
    def requester(self):
        return max(self.advanced_by, key=self.advanced_by.get)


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
        self.lease_end = None
        self._root = self._block(program, Branch((), {starter: 0}), "")

    # What can happen to a run.

    def execute(self):
        if not self.claim():
            return
        self.crashes = 0
        try:
            next(self._root)
            self.status = "suspended"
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

    def _step(self, branch, label):
        self.steps.append(label)

    def _fail(self, branch, label):
        self.steps.append(label)
        raise Raised("failed")

    def _call(self, branch, label):
        gate = branch.gate
        if not gate or gate.state != "approved" or gate.retired or not gate.calls:
            raise Raised("failed")
        gate.calls -= 1
        self.calls.append(label)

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

    def _parallel(self, branch, label, bodies, return_exceptions):
        branch.children = [
            Branch((*branch.path, n), branch.advanced_by, branch.gate) for n in bodies
        ]
        left = [
            self._block(bodies[c.path[-1]], c, f"{label}{c.path[-1]}/") for c in branch.children
        ]
        errors = []
        while True:
            for child in list(left):
                try:
                    next(child)
                except (StopIteration, Raised) as end:
                    left.remove(child)
                    errors += [end] if isinstance(end, Raised) and not return_exceptions else []
            if errors or not left:
                break
            yield
        branch.advanced_by, branch.children = branch.advancers(), []
        self._withdraw(label)
        if errors:
            raise errors[0]
