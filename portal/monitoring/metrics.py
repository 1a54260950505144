"""Prometheus gauges. They are read from the database, so every web process gives the same ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from approvals.models import Approval, Sweep
from approvals.stuck.detection import StuckRuns
from portal.notifications.maintenance import backlog
from workflows.models import Run, Suspension, Workflow
from workflows.workers import Work, Workers, work_of

_LIVE = [status for status in Run.Status.values if status not in Run.FINAL]
_WORK = ["workflow", "kind", "name"]
# Code can make up a step's name, so those past this many are counted as "(other)".
_MOST_NAMES = 50
# Each gauge's help text and labels.
_GAUGES = {
    "runs": ("Runs that have not ended.", ["workflow", "status"]),
    "open_gates": ("Gates that await a decision.", ["workflow"]),
    "oldest_gate_age_seconds": ("How long the oldest open gate has waited.", ["workflow"]),
    "open_waits": ("Waits that have not ended.", ["workflow", "kind"]),
    "oldest_wait_age_seconds": ("How long the oldest of them has been open.", ["workflow", "kind"]),
    "stuck_runs": ("Runs that cannot move.", ["reason"]),
    "workers": ("Workers that execute runs.", ["state"]),
    "worker_slots": ("How many runs the live workers can execute at once.", []),
    "worker_slots_busy": ("How many runs they are executing.", []),
    "runs_waiting_for_slot": ("Runs that are ready while a worker is full.", []),
    "work_under_way": ("Steps and calls that hold a slot.", _WORK),
    "oldest_work_age_seconds": ("How long the oldest of them has been under way.", _WORK),
    "abandoned_work": ("Those that go on after a timeout, a cancel or a stall.", _WORK),
    "last_sweep_timestamp_seconds": (
        "When reconciliation last finished, or 0 if it never has.",
        [],
    ),
    "outbox_messages": ("Mail, chat and webhooks that have not been delivered.", ["state"]),
    "outbox_oldest_age_seconds": ("How long the oldest new or pending message has waited.", []),
}


class Metrics(Collector):
    def collect(self) -> Iterable[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"countersign_{name}", meaning, labels=labels)
            for name, (meaning, labels) in _GAUGES.items()
        }
        for name, labels, value in _samples():
            gauges[name].add_metric(labels, value)
        return gauges.values()


def _samples() -> Iterator[tuple[str, list[str], float]]:
    """Counts only what is open, so that a scrape does not slow down as history grows."""
    live = Run.objects.filter(status__in=_LIVE).values_list("workflow", "status")
    runs = {(pk, status): count for pk, status, count in live.annotate(Count("pk"))}
    pending = Approval.objects.filter(status=Approval.Status.PENDING).values_list("workflow")
    gates = {pk: rest for pk, *rest in pending.annotate(Count("pk"), Min("created_at"))}
    waits = _open_waits()
    # Zeroes are reported too: an alert cannot compare a series that is absent.
    for pk, name in Workflow.objects.values_list("pk", "name"):
        for status in _LIVE:
            yield "runs", [name, status], runs.get((pk, status), 0)
        count, oldest = gates.get(pk, (0, None))
        yield "open_gates", [name], count
        yield "oldest_gate_age_seconds", [name], age(oldest)
        for kind in Suspension.Kind.values:
            count, oldest = waits.get((pk, kind), (0, None))
            yield "open_waits", [name, kind], count
            yield "oldest_wait_age_seconds", [name, kind], age(oldest)

    stuck_runs = StuckRuns(None)
    for reason, count in stuck_runs.counts.items():
        yield "stuck_runs", [reason.value], count
    yield from _worker_samples(stuck_runs.workers)
    swept = Sweep.objects.values_list("finished_at", flat=True).first()
    yield "last_sweep_timestamp_seconds", [], swept.timestamp() if swept else 0

    outbox = backlog()
    yield "outbox_messages", ["new"], outbox.notices
    yield "outbox_messages", ["pending"], outbox.pending
    yield "outbox_messages", ["failed"], outbox.failed
    yield "outbox_oldest_age_seconds", [], age(outbox.oldest)


def _open_waits() -> dict[tuple[int, str], tuple[int, datetime]]:
    """No index finds every open wait, but one finds the only runs that can have any."""
    waits = Suspension.objects.filter(run__status__in=_LIVE, state=Suspension.State.OPEN)
    rows = waits.values_list("run__workflow", "kind").annotate(Count("pk"), Min("created_at"))
    return {(pk, kind): (count, oldest) for pk, kind, count, oldest in rows}


def _worker_samples(workers: Workers) -> Iterator[tuple[str, list[str], float]]:
    for state, count in workers.counts.items():
        yield "workers", [state.value], count
    yield "worker_slots", [], workers.slots
    yield "worker_slots_busy", [], workers.busy
    yield "runs_waiting_for_slot", [], workers.waiting

    series: dict[tuple[bool, str, str, str], list[Work]] = defaultdict(list)
    for place, work in enumerate(work_of(workers.alive)):
        name = work.name if place < _MOST_NAMES else "(other)"
        series[work.is_abandoned, work.workflow, work.kind, name].append(work)
    for (is_abandoned, *labels), alike in series.items():
        count = sum(work.bodies for work in alike)
        if is_abandoned:
            yield "abandoned_work", labels, count
        else:
            yield "work_under_way", labels, count
            yield "oldest_work_age_seconds", labels, max(age(w.oldest.since) for w in alike)


def age(moment: datetime | None) -> float:
    return max(0, (timezone.now() - moment).total_seconds()) if moment else 0
