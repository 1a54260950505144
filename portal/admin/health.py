"""The figures on the page that the console opens on."""

from bisect import bisect_right
from datetime import timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import Count, Q
from django.utils import timezone

from approvals.access import Access
from approvals.models import Approval, Sweep
from approvals.stuck.detection import StuckRuns, grace_period
from approvals.stuck.waiting import what_holds_the_slots
from portal.notifications.maintenance import backlog
from portal.pages.runs.waits.kinds import count_open, counted, of_unfinished
from workflows.models import Run
from workflows.runtime.bodies.under_way import CALL
from workflows.workers import Report, Workers, work_of

LATEST_GATES = 1_000
_STUCK_SHOWN = 8
_WORK_SHOWN = 20
# Each bar holds the waits shorter than its bound. The last has none.
_BOUNDS = [timedelta(minutes=minutes) for minutes in (5, 60, 4 * 60, 24 * 60, 7 * 24 * 60)]
_LABELS = [
    "Under 5 min",
    "5 to 60 min",
    "1 to 4 hours",
    "4 to 24 hours",
    "1 to 7 days",
    "Over 7 days",
]
_ROW_PIXELS = 30


class ChartBar(NamedTuple):
    label: str
    gates: int
    percent: str
    top: int


class Runner(NamedTuple):
    pid: int
    state: str
    runs: list[Run]
    more_runs: int


def overdue() -> Q:
    return Q(status=Approval.Status.PENDING, escalate_at__lte=timezone.now())


def summary(access: Access) -> dict[str, Any]:
    now = timezone.now()
    younger = {
        f"under{n}": Count("pk", filter=Q(created_at__gt=now - b)) for n, b in enumerate(_BOUNDS)
    }
    pending = access.approvals().filter(status=Approval.Status.PENDING)
    gates = pending.aggregate(**younger, open=Count("pk"), overdue=Count("pk", filter=overdue()))
    totals = [0, *(gates[name] for name in younger), gates["open"]]

    decided = [0] * len(_LABELS)
    latest = access.approvals().order_by("-pk").values_list("created_at", "closed_at", "decided_by")
    for filed, closed, decider in latest[:LATEST_GATES]:
        if decider and closed:
            decided[bisect_right(_BOUNDS, closed - filed)] += 1

    waits = count_open(of_unfinished(access.runs()))
    stuck_runs = StuckRuns(access)
    swept = Sweep.objects.values_list("finished_at", flat=True).first()
    return {
        "gates": gates,
        "waits": [(kind, counted(kind, number)) for kind, number in waits.items()],
        "stuck_total": stuck_runs.total,
        "stuck_counts": [(reason, count) for reason, count in stuck_runs.counts.items() if count],
        "stuck": stuck_runs.explain(limit=_STUCK_SHOWN),
        **_workers(stuck_runs.workers, access),
        "outbox": backlog() if access.is_superuser else None,  # It counts every workflow.
        "swept": swept,
        "sweep_is_late": not swept or swept < now - grace_period(),
        "waiting": _bars([more - fewer for fewer, more in pairwise(totals)]),
        "decided": _bars(decided),
        "latest_gates": LATEST_GATES,
    }


def _workers(workers: Workers, access: Access) -> dict[str, Any]:
    work = work_of(workers.alive)
    seen = [each for each in work if access.may("view", each.workflow_id)]
    return {
        "workers": workers,
        "reports": [(report, _troubled_runners(report, access)) for report in workers.shown],
        "slot_holders": workers.crowded and what_holds_the_slots(work_of(workers.crowded), access),
        "work": seen[:_WORK_SHOWN],
        "more_work": sum(each.bodies for each in seen[_WORK_SHOWN:]),
    }


def _troubled_runners(report: Report, access: Access) -> list[Runner]:
    """Each with the runs that have a step or call in it. Abandoned steps keep no runner alive."""
    found = []
    for pid, state in report.troubled.items():
        bodies = [body for body in report.bodies if body.pid == pid]
        pks = {body.run_pk for body in bodies if body.kind == CALL or not body.is_abandoned}
        viewable = Run.objects.filter(access.where("view"), pk__in=pks)
        runs = list(viewable.only("run_id").order_by("pk")[:_WORK_SHOWN])
        found.append(Runner(pid, state, runs, len(pks) - len(runs)))
    return found


def _bars(counts: list[int]) -> list[ChartBar]:
    """None at all where there is nothing to draw. The longest takes half of the chart's width."""
    if not any(counts):
        return []
    widths = [f"{count and max(0.5, 50 * count / max(counts)):.1f}%" for count in counts]
    bars = zip(_LABELS, counts, widths, strict=True)
    return [ChartBar(*bar, top=n * _ROW_PIXELS) for n, bar in enumerate(bars)]
