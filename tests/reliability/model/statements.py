"""What each statement means. Each branch is a generator that yields while it waits.

    ["step", "plain", "async" or "timed", whether it fails]  ["hang", "plain" or "async"]
    ["call", "plain" or "async", how it ends: "done", "failed" or "lost"]  ["call", "slow", None]
    ["sleep", seconds]  ["try", body]  ["loop", times, body]  ["child", body]
    ["gate", quorum, timeout, calls allowed to each connector, has `approved`, is revisable]
    ["ask", the people asked, timeout]  ["callback", name, timeout]
    ["parallel", {name: body}, return_exceptions, concurrency]

A hanging step and a slow call outlast their timeouts. Concurrency must change only the order of
steps and calls, so the model ignores it, except that it marks their labels with a `~`. What a
question, callback or child returns is noted as a step.
"""

from .state import Advance, Branch, Call, Wait, in_turn, merged

# What a branch yields to stop the whole pass: for an operator, or for another pass at once.
STALL, AGAIN = "stall", "again"


class Raised(Exception):
    """The argument is the status in which it ends the run, if nothing catches it."""


class Statements:
    """The half of `Model` that carries out its program."""

    def _block(self, body, branch, label):
        for index, (kind, *arguments) in enumerate(body):
            yield from getattr(self, f"_{kind}")(branch, f"{label}{index}/", *arguments) or ()

    def _step(self, branch, label, kind, fails):
        self.family.steps.append(label)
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
        self.has_called = True
        if kind == "slow":
            self.slow_calls.append(Call(gate, is_running=True))
            return (yield from self._stall(self.slow_calls[-1]))
        self.family.calls.append(label)
        return (yield from self._stall(Call(gate))) if outcome == "lost" else outcome

    def _stall(self, call):
        self.unsettled = call
        yield STALL
        return call.outcome

    def _open(self, kind, branch, label, seconds, **terms):
        path, now = branch.path or ("main",), self.family.now
        earlier = sum(wait.path == path for wait in self.waits)
        due = None if seconds is None else now + seconds
        self.waits.append(Wait(self, kind, label, path, earlier, now, due, **terms))
        if branch.gate and kind in ("gate", "question"):
            branch.gate.retired = True
        return self.waits[-1]

    def _until_ended(self, wait):
        """Even one that ends as it opens gives the other branches their turn first."""
        yield
        while wait.state == "open":
            yield
        if wait.state == "expired" and wait.kind not in ("timer", "child"):
            raise Raised("expired")

    def _sleep(self, branch, label, seconds):
        yield from self._until_ended(self._open("timer", branch, label, seconds))

    def _gate(self, branch, label, quorum, timeout, calls, has_flag, revisable):
        gate = branch.gate = self._open(
            "gate", branch, label, timeout, quorum=quorum, calls=calls, revisable=revisable
        )
        gate.requester = in_turn(branch.advanced_by)[-1]
        barred = {self.family.starter, *branch.advanced_by, *self.barred}
        gate.barred = branch.still_barred | self.revising.get(gate.path, set()) | barred
        yield from self._until_ended(gate)
        branch.advanced_by = gate.ended_by
        branch.still_barred = self.revising[gate.path] = gate.still_barred
        if gate.state == "changes_requested" or (gate.state == "rejected" and not has_flag):
            raise Raised("rejected")

    def _ask(self, branch, label, people, timeout):
        asked = tuple(people) or (self.family.starter,)
        question = self._open("question", branch, label, timeout, asked=asked)
        yield from self._until_ended(question)
        not_freed = {
            name: how for name, how in branch.advanced_by.items() if not how.only_sent_back
        }
        branch.advanced_by = not_freed | question.ended_by
        self.family.steps.append(f"{label}={question.value}")

    def _callback(self, branch, label, name, timeout):
        wait = self._open("callback", branch, label, timeout, name=name)
        for early in self.callbacks:
            if (wait.state, early.state, early.name) == ("open", "early", name):
                early.state = "set_aside"
                if early.fits:
                    self._take(early, wait)
                    self.news.append(wait)
        yield from self._until_ended(wait)
        self.family.steps.append(f"{label}={wait.value}")

    def _child(self, branch, label, body):
        wait = self._open("child", branch, label, None)
        root = Branch((), branch.advanced_by, branch.still_barred)
        wait.child = type(self)(self.family, body, root, wait)
        yield from self._until_ended(wait)
        if wait.ended_by:
            branch.advanced_by, branch.still_barred = wait.ended_by, wait.still_barred
        if wait.state != "completed":
            raise Raised("failed")
        self.family.steps.append(f"{label}={label}")

    def _try(self, branch, label, body):
        try:
            yield from self._block(body, branch, label)
        except Raised:
            return

    def _loop(self, branch, label, times, body):
        for count in range(times):
            yield from self._block(body, branch, f"{label}{count}/")

    def _parallel(self, branch, label, bodies, return_exceptions, concurrency):
        branch.forks = [
            Branch((*branch.path, name), branch.advanced_by, branch.still_barred, branch.gate)
            for name in bodies
        ]
        mark = "~" if concurrency > 1 else ""
        left = {
            index: self._block(bodies[name], branch.forks[index], f"{label}{mark}{name}/")
            for index, name in enumerate(bodies)
        }
        errors = {}
        while True:
            stop = None
            for index, fork in list(left.items()):
                try:
                    if stop := next(fork):
                        break
                except (StopIteration, Raised) as end:
                    del left[index]
                    if isinstance(end, Raised) and not return_exceptions:
                        errors[index] = end
            if not stop and (errors or not left):
                # No branch is abandoned with a callback that it has taken and not seen.
                if not any(wait.label.startswith(label) for wait in self.news):
                    break
                stop = AGAIN
            yield stop
        branch.join()
        for child in self._withdraw(label):
            people, barred = child.ever_advanced()
            people = dict.fromkeys(people, Advance(-1))  # None of them becomes the requester.
            self.abandoned.append((people, barred))
            branch.advanced_by = merged([people, branch.advanced_by])
            branch.still_barred |= barred
        if errors:
            raise errors[min(errors)]
