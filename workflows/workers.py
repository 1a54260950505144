"""What the workers last reported, and what state that puts each in. Every display asks here."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.db import models
from django.utils import timezone

from .models import Run, Worker
from .runtime import presence

# Once another worker is alive, a dead one is news for this long.
DEAD_SHOWN_FOR = timedelta(minutes=10)
# A worker that crashes at every start leaves a row each time.
_MOST_SILENT = 20


class State(models.TextChoices):
    WORKING = "working"
    FULL = "full"
    BLOCKED = "blocked"
    FROZEN = "frozen"
    DEAD = "dead"


@dataclass(frozen=True)
class Body:
    """A step or call that has begun and not ended, or a workflow function abandoned in a loop."""

    run_pk: int
    kind: str
    name: str
    since: datetime
    worker: str
    pid: int
    is_abandoned: bool
    is_frozen: bool


class Work(NamedTuple):
    """The bodies of one workflow that have one name, and that all hold a slot or are abandoned."""

    workflow_id: int
    workflow: str
    kind: str
    name: str
    is_abandoned: bool
    bodies: int
    oldest: Body
    oldest_run_id: str


class Report:
    """One worker's row."""

    def __init__(self, row: Worker) -> None:
        self.row = row
        self.is_alive = row.seen_at > presence.recently()
        self._states = {process["pid"]: process["state"] for process in row.processes}

    @property
    def is_full(self) -> bool:
        """Runs can wait while some slots are free, since one workflow never gets them all."""
        return self.is_alive and (self.row.busy >= self.row.slots or self.row.waiting > 0)

    @property
    def is_running(self) -> bool:
        """Some process of it is neither blocked, frozen nor retiring."""
        return self.is_alive and State.WORKING in self._states.values()

    @property
    def is_crowded(self) -> bool:
        """It keeps runs waiting because of the work that it already has."""
        if self.is_running:
            return self.is_full
        return self.is_alive and self.state in (State.FULL, State.BLOCKED)

    @property
    def troubled(self) -> dict[int, str]:
        """The state of each runner that is blocked, frozen or retiring, by its process ID."""
        if self.is_alive:
            return {pid: state for pid, state in self._states.items() if state != State.WORKING}
        return dict.fromkeys(self._states, State.FROZEN) if self.state == State.FROZEN else {}

    @cached_property
    def state(self) -> State:
        if not self.is_alive:
            keys = [process["key"] for process in self.row.processes]
            return State.FROZEN if keys and presence.is_locked(keys[0]) else State.DEAD
        for state in (State.FROZEN, State.BLOCKED):
            if state in self._states.values():
                return state
        return State.FULL if self.is_full else State.WORKING

    @cached_property
    def bodies(self) -> list[Body]:
        return [
            Body(
                run_pk=each["run"],
                kind=each["kind"],
                name=each["name"],
                since=datetime.fromtimestamp(each["since"], UTC),
                worker=self.row.name,
                pid=each["pid"],
                is_abandoned=each["abandoned"],
                is_frozen=not self.is_alive or self._states.get(each["pid"]) == State.FROZEN,
            )
            for each in self.row.work
        ]


class Workers:
    """Every worker at one moment."""

    def __init__(self) -> None:
        recent = Worker.objects.filter(seen_at__gt=presence.recently())
        self.alive = [r for r in map(Report, recent.order_by("name", "pk")) if r.is_alive]

    @cached_property
    def shown(self) -> list[Report]:
        """Those that are alive, then those that are silent and still matter, latest first."""
        rows = Worker.objects.exclude(pk__in=[report.row.pk for report in self.alive])
        others = map(Report, rows.defer("work").order_by("-seen_at")[:_MOST_SILENT])
        news = timezone.now() - DEAD_SHOWN_FOR
        return self.alive + [
            report
            for report in others
            if not self.alive or report.row.seen_at > news or report.state != State.DEAD
        ]

    @property
    def counts(self) -> dict[State, int]:
        return {state: sum(report.state == state for report in self.shown) for state in State}

    @property
    def state(self) -> State:
        """Of them all: working if any can take a run, and otherwise the nearest to that."""
        if any(report.is_running and not report.is_full for report in self.alive):
            return State.WORKING
        if any(report.is_full and report.is_running for report in self.alive):
            return State.FULL
        return next((state for state, count in self.counts.items() if count), State.DEAD)

    @property
    def slots(self) -> int:
        return sum(report.row.slots for report in self.alive)

    @property
    def busy(self) -> int:
        return sum(report.row.busy for report in self.alive)

    @cached_property
    def crowded(self) -> list[Report]:
        return [r for r in self.alive if r.is_crowded]

    @cached_property
    def waiting(self) -> int:
        """How many runs wait for a slot. Workers share a queue, so their own counts overlap."""
        pending = Run.objects.filter(~Run.outside(), status=Run.Status.PENDING)
        return pending.count() if self.crowded else 0

    def bodies_of(self, run_pk: int) -> list[Body]:
        """On the workers that are alive, oldest first."""
        return self._by_run.get(run_pk, [])

    @cached_property
    def bodies(self) -> list[Body]:
        """On the workers that are alive, oldest first."""
        return sorted((b for report in self.alive for b in report.bodies), key=lambda b: b.since)

    @cached_property
    def _by_run(self) -> dict[int, list[Body]]:
        found = defaultdict(list)
        for body in self.bodies:
            found[body.run_pk].append(body)
        return found


def work_of(reports: Iterable[Report]) -> list[Work]:
    """Their bodies by name, the most numerous first, and the abandoned last."""
    bodies = [body for report in reports for body in report.bodies]
    rows = Run.objects.filter(pk__in={body.run_pk for body in bodies})
    runs = {
        row[0]: row[1:] for row in rows.values_list("pk", "workflow", "workflow__name", "run_id")
    }
    alike = defaultdict(list)
    for body in sorted(bodies, key=lambda body: body.since):
        if run := runs.get(body.run_pk):  # A restore can take a run from under its worker.
            alike[run[0], run[1], body.kind, body.name, body.is_abandoned].append(body)
    found = [Work(*key, len(b), b[0], runs[b[0].run_pk][2]) for key, b in alike.items()]
    return sorted(found, key=lambda work: (work.is_abandoned, -work.bodies))
