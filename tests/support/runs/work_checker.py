"""What a worker promises about slow work, checked from the database and from a log that the steps,
the connectors and the injector of faults write themselves. It shares no logic with the product.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

from approvals.models import AuditEntry, Grant
from workflows.models import Event, Run

MOST_CONNECTIONS = 20
# A process that had this long, awake and with a database, has had time to record an outcome.
RECORDING_SECONDS = 10
# A supervisor that had this long, in the same sense, has connected again after a crash.
RECONNECTING_SECONDS = 3

_KNOWN = ("done", "failed")
_LATE = ("call_ended_late", "call_contradicted")


@dataclass
class Body:
    """One run of a step's or a connector's function. Times are epoch seconds."""

    kind: str  # "step", "call" or "idempotent call"
    name: str
    key: str
    arguments: dict[str, Any]
    worker: int
    pid: int
    began: float
    landed: float | None = None  # When the bank made the payment.
    ended: float | None = None
    outcome: str | None = None  # "done", "failed", or "lost" if it did not learn which.

    def __str__(self):
        return f"{self.name} in {self.arguments['run']}"


class Fault(NamedTuple):
    """`kind` is "killed", "frozen", "blocked" (its GIL is held), "crashed" or "refusing".

    `target` is a worker or one of its processes, and None for the database.
    """

    kind: str
    target: int | None
    start: float
    end: float


def _is_unknown(event):
    return event.type == "call_unknown" or event.data.get("outcome") == "unknown"


class WorkChecker:
    """Make it once every run should have ended. `counts` has what was allowed, and why."""

    def __init__(self, bodies, faults, connections, lease_seconds):
        self.bodies, self.lease, self.counts = bodies, lease_seconds, Counter()
        self.faults = defaultdict(list)
        for fault in faults:
            self.faults[fault.target].append(fault)
        self.events = defaultdict(list)  # By idempotency key.
        keys = {}
        for event in Event.objects.filter(type__startswith="call_").order_by("seq"):
            place = event.run_id, event.position
            keys[place] = event.data.get("idempotencyKey") or keys[place]
            self.events[keys[place]].append(event)
        checks = {
            "a payment was made twice": self._double_payments(),
            "a call was taken for failed": self._false_failures(),
            "an outcome is lost": self._lost_outcomes(),
            "a dispute is not flagged": self._missing_disputes(),
            "a step ran twice under a live worker": self._repeated_steps(),
            "a worker had too many connections": (
                f"{worker} had {most}"
                for worker, most in connections.items()
                if most > MOST_CONNECTIONS
            ),
            "a run has not reached its end": self._unfinished_runs(),
        }
        self.violations = [f"{said}: {each}" for said, found in checks.items() for each in found]

    def _of_kind(self, *kinds):
        return [body for body in self.bodies if body.kind in kinds]

    def _first(self, body, type):
        return next((event for event in self.events[body.key] if event.type == type), None)

    # What the faults explain.

    def _suffered(self, targets, *kinds):
        found = (fault for target in (None, *targets) for fault in self.faults[target])
        return sorted((fault for fault in found if fault.kind in kinds), key=attrgetter("start"))

    def _calm_seconds(self, targets, start, end):
        """How much of that time they were awake, and could connect to the database."""
        calm = 0
        for fault in self._suffered(targets, "frozen", "blocked", "crashed", "refusing"):
            calm += max(0, min(fault.start, end) - start)
            start = max(start, fault.end)
        return calm + max(0, end - start)

    def _killed_at(self, body):
        kills = self._suffered((body.worker, body.pid), "killed")
        return next((kill.start for kill in kills if kill.end >= body.began), inf)

    def _lived_on(self, body):
        """It ended, and its process had the time to say so."""
        if body.ended is None:
            return False
        calm = self._calm_seconds((body.worker, body.pid), body.ended, self._killed_at(body))
        return calm >= RECORDING_SECONDS

    def _was_cut_off(self, body, at):
        """A crash of the database had ended its worker's sessions, and it had no new one yet."""
        return any(
            crash.start < at
            and self._calm_seconds((body.worker,), crash.start, at) < RECONNECTING_SECONDS
            for crash in self._suffered((), "crashed")
        )

    def _may_have_lost_lease(self, body, before):
        """A held GIL, or a database that only refuses new connections, is no reason to."""
        targets = body.worker, body.pid
        return any(
            fault.start < before
            and self._calm_seconds(targets, fault.start, body.began) < self.lease
            for fault in self._suffered(targets, "frozen", "crashed")
        )

    def _could_not_know(self, body):
        """An operator settled it as failed while its worker was cut off from the database."""
        failure = self._first(body, "call_failed")
        return bool(
            failure
            and "settledBy" in failure.data
            and self._was_cut_off(body, failure.at.timestamp())
        )

    # The promises.

    def _double_payments(self):
        payments = defaultdict(list)
        for body in self._of_kind("call"):
            if body.landed and self.events[body.key]:
                payments[body.name, repr(body.arguments)].append(body)
        for made in payments.values():
            made.sort(key=lambda body: self.events[body.key][0].seq)
            for first, repeat in pairwise(made):
                dispute = self._first(first, "call_contradicted")
                if not self._could_not_know(first):
                    yield f"{first} had been made, or might yet be"
                elif dispute and dispute.seq < self._first(repeat, "call_started").seq:
                    yield f"{first} was disputed, and its repeat was not held"
                else:  # Other checks require the dispute, if the worker lived on.
                    how = "disputed" if dispute else "its process was killed"
                    self.counts[f"paid twice by a worker that was cut off: {how}"] += 1

    def _false_failures(self):
        for body in self._of_kind("call"):
            if not (failure := self._first(body, "call_failed")):
                continue
            ran_on = body.ended is not None and body.ended > failure.at.timestamp()
            if "settledBy" not in failure.data:
                if body.outcome != "failed":
                    yield f"{body} did not know how it ended"
            elif ran_on or body.landed:
                if self._could_not_know(body):
                    self.counts["settled as failed while its worker was cut off"] += 1
                else:
                    yield f"{body} was settled while it was running, or after it had landed"

    def _lost_outcomes(self):
        recorded = Counter(
            (key, "done" if "result" in event.data else "failed")
            for key, events in self.events.items()
            for event in events
            if "body" in event.data and "process" not in event.data and not _is_unknown(event)
        )
        known = [b for b in self._of_kind("call", "idempotent call") if b.outcome in _KNOWN]
        # The bodies of an idempotent call share a key. Those that must be there are matched first.
        for body in sorted(known, key=self._lived_on, reverse=True):
            recorded[body.key, body.outcome] -= 1
            if recorded[body.key, body.outcome] >= 0:
                continue
            if self._lived_on(body):
                yield f"{body} ended as {body.outcome}"
            else:
                self.counts["outcomes that died with their process"] += 1

    def _missing_disputes(self):
        details = AuditEntry.objects.filter(kind="call_contradicted").values_list("detail")
        marked = Grant.objects.exclude(contradicted_at=None).values_list("idempotency_key")
        flagged = {detail["call"] for (detail,) in details} & {key for (key,) in marked}
        for body in self._of_kind("call"):
            events = self.events[body.key]
            said = {"result" in e.data for e in events if "settledBy" in e.data}
            reported = {"result" in e.data for e in events if e.type in _LATE}
            failure = self._first(body, "call_failed")
            ran_on = failure and self._lived_on(body) and body.ended > failure.at.timestamp()
            if any(e.data.get("outcome") == "unknown" for e in events) or (
                ran_on and body.outcome == "lost"
            ):
                reported.add(True)  # It may have landed after the operator looked.
            if said and reported - said and body.key not in flagged:
                yield f"{body} did not end as it was settled"

    def _repeated_steps(self):
        steps = defaultdict(list)
        for body in self._of_kind("step"):
            steps[body.key].append(body)
        for bodies in steps.values():
            for first, second in pairwise(sorted(bodies, key=lambda body: body.began)):
                is_over = first.ended is not None and first.ended <= second.began
                if is_over and first.outcome != "done":
                    self.counts["steps retried"] += 1
                elif self._killed_at(first) <= second.began and not self._lived_on(first):
                    self.counts["steps repeated after a kill"] += 1
                elif any(self._may_have_lost_lease(b, second.began) for b in (first, second)):
                    self.counts["steps repeated after a freeze or a database crash"] += 1
                else:
                    yield f"{first} ran {'again after its end' if is_over else 'twice at once'}"

    def _unfinished_runs(self):
        for run in Run.objects.exclude(status__in=("completed", "rejected", "cancelled")):
            yield f"{run} is {run.status}. {run.error}"
        for events in self.events.values():
            if not {"call_completed", "call_failed"} & {event.type for event in events}:
                yield f"{events[0].run} has a call with no outcome"
