"""Checking live runs against the workflow code that this process has imported."""

from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

from workflows import paging
from workflows.models import Run
from workflows.runtime import registry
from workflows.runtime.executor import divergence

_RUNS_A_QUERY = 500


class Report(NamedTuple):
    live: Counter[tuple[str, int]]  # By workflow name and version.
    diverged: list[tuple[Run, str]]
    # By workflow name and version, each patch that a live run has met: how many take the old code.
    patches: dict[tuple[str, int], Counter[str]]


def check_live_runs() -> Report:
    """Runs no step and writes nothing. A run whose code is missing is only counted.

    Workers may go on meanwhile: a journal is read in one statement and only ever grows, so what
    is replayed is a state that the run really was in.
    """
    report = Report(Counter(), [], defaultdict(Counter))
    live = Run.objects.filter(~Run.outside(), status__in=set(Run.Status.values) - Run.FINAL)
    rows = live.select_related("workflow").defer(*Run.LARGE_FIELDS).order_by("pk")
    for run in chain.from_iterable(paging.pages(rows, _RUNS_A_QUERY)):
        version = (run.workflow.name, run.version or 0)
        report.live[version] += 1
        met: set[tuple[str, bool]] = set()
        if registry.find(*version) and (reason := divergence(run, met)):
            run.refresh_from_db(fields=["status"])
            if not run.is_final:  # Otherwise it will never replay again.
                report.diverged.append((run, reason))
        report.patches[version].update({name: int((name, False) in met) for name, _ in met})
    return report
