"""What a run should do, as a small model with no journal, replay or database.

A program is a list of the statements in `statements`. This has what can happen to its run.
"""

from .state import Branch, Callback, Family, in_turn, merged
from .statements import STALL, Raised, Statements

LEASE = 30
FINAL = ("completed", "failed", "rejected", "expired", "cancelled")


def start(program, starter):
    family = Family(starter)
    return Model(family, program, Branch((), {starter: family.advance()}))


class Model(Statements):
    def __init__(self, family, program, branch, parent_wait=None):
        self.family, self.parent_wait = family, parent_wait
        self.label = parent_wait.label if parent_wait else ""
        self.status = "pending"
        self.waits, self.callbacks, self.slow_calls = [], [], []
        self.news = []  # The waits that have ended during this pass.
        self.barred = set(parent_wait.run.barred if parent_wait else ())
        self.revising = {}  # By step path: who was barred from the gate that was sent back.
        self.abandoned = []  # `ever_advanced` of each child that a join cancelled.
        self.crashes = self.disputes = 0
        self.lease_end = self.unsettled = None
        self.has_called = False
        self._branch, self._inherited = branch, (branch.advanced_by, branch.still_barred)
        self._root = self._block(program, branch, self.label)
        family.runs.append(self)

    def execute(self):
        if not self.claim():
            return
        self.crashes = 0
        while self.status == "running":
            self.news = []
            try:
                if next(self._root) == STALL:
                    self.status = "stalled"
                elif not self.news:
                    self.status = "suspended"
            except (StopIteration, Raised) as end:
                self.status = end.args[0] if isinstance(end, Raised) else "completed"
                advanced_by, before = self._branch.advanced_by, self._inherited[0]
                is_news = any(
                    person not in before or how.turn != before[person].turn
                    for person, how in advanced_by.items()
                )
                self._tell_parent(advanced_by if is_news else {}, self._branch.still_barred)

    def claim(self):
        self._recover()
        if self.status != "pending":
            return False
        self.status, self.lease_end = "running", self.family.now + LEASE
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
        """It stops at no known place, so it hands back everyone who ever advanced it."""
        if self.status in FINAL:
            return
        self.status = "cancelled"
        self._withdraw("")
        advanced_by, still_barred = self._inherited
        people, barred = self.ever_advanced()
        everyone = merged([advanced_by, people]) if people else {}
        self._tell_parent(
            {person: how._replace(only_sent_back=False) for person, how in everyone.items()},
            still_barred | barred,
        )

    def ever_advanced(self):
        """Who has advanced it since it began, and who was barred from a gate that was sent back."""
        each = [*self.abandoned, *((wait.ended_by, wait.still_barred) for wait in self.waits)]
        return merged(people for people, _ in each), frozenset().union(*(b for _, b in each))

    def _tell_parent(self, advanced_by, still_barred):
        if not (wait := self.parent_wait):
            return
        wait.run.barred |= self.barred
        if wait.state != "open":
            return
        if advanced_by:
            wait.still_barred = still_barred
            for person in in_turn(advanced_by):
                wait.ended_by[person] = self.family.advance(advanced_by[person].only_sent_back)
        wait.run._end(wait, self.status)

    def decide(self, gate, person, decision):
        self._end_if_due(gate)
        if gate.state != "open":
            return "already_closed"
        if person in gate.barred:
            return "self_decision"
        approves, sends_back = decision == "approved", decision == "changes_requested"
        if sends_back and not gate.revisable:
            return "not_revisable"
        if approves and person in gate.votes:
            return "already_voted"
        gate.votes = [*gate.votes, person] if approves else [person]
        if not approves or len(gate.votes) == gate.quorum:
            gate.ended_by = {voter: self.family.advance(sends_back) for voter in gate.votes}
            gate.still_barred = gate.barred if sends_back else frozenset()
            self._end(gate, decision)
        return "accepted"

    def answer(self, question, person, value, fits):
        self._end_if_due(question)
        if question.state != "open":
            return "already_closed"
        if person not in question.asked:
            return "not_eligible"
        if not fits:
            return "invalid_answer"
        question.value, question.ended_by = value, {person: self.family.advance()}
        self.barred.add(person)
        self._end(question, "answered")
        return "accepted"

    def send(self, sender, name, key, value, fits):
        used = [(each.name, each.key) for each in self.callbacks if each.state != "set_aside"]
        if key and (name, key) in used:
            return "dropped"
        if self.status in FINAL:
            return "already_final"
        queue = [wait for wait in self.waits if (wait.state, wait.name) == ("open", name)]
        queue.sort(key=lambda wait: (wait.opened, wait.path))
        if not fits and not all(map(self._is_due, queue)):
            return "invalid_answer"
        self.callbacks.append(Callback(name, key, value, fits))
        self.barred.add(sender)
        for wait in queue:
            self._end_if_due(wait)
            if wait.state == "open":
                self._take(self.callbacks[-1], wait)
                return "delivered"
        return "kept"

    def _take(self, callback, wait):
        callback.state, wait.value = "taken", callback.value
        self._end(wait, "answered")

    def _recover(self):
        if self.status == "running" and self.lease_end <= self.family.now:
            self.crashes += 1
            self.status = "pending" if self.crashes < 3 else "stalled"

    def _is_due(self, wait):
        return wait.state == "open" and wait.due is not None and wait.due <= self.family.now

    def _end_if_due(self, wait):
        if self._is_due(wait):
            self._end(wait, "expired")

    def _end(self, wait, state):
        wait.state = state
        if self.status == "suspended":
            self.status = "pending"

    def _withdraw(self, beneath):
        """Returns the children that this cancels."""
        left = [w for w in self.waits if w.state == "open" and w.label.startswith(beneath)]
        for wait in left:
            wait.state = "withdrawn"
            if wait.child:
                wait.child.cancel()
        return [wait.child for wait in left if wait.child]
