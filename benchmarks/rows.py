"""What compare.py compares. Each row is a measurement, and what it is divided by."""

from typing import NamedTuple


class Side(NamedTuple):
    engine: str  # As contender.py names it.
    measurement: str
    size: int


class Row(NamedTuple):
    title: str
    ours: Side
    others: list[Side]  # Of several, the fastest counts.


def _against(title: str, measurement: str, size: int, ours: str, *others: str) -> Row:
    sides = [Side(engine, measurement, size) for engine in others]
    return Row(title, Side(ours, measurement, size), sides)


def _growth(title: str, engine: str, measurement: str, large: int, small: int) -> Row:
    return Row(title, Side(engine, measurement, large), [Side(engine, measurement, small)])


DBOS = ("DBOS sync", "DBOS async")

USUAL = {
    "slow": _against("200 runs with a one-second step", "slow_steps", 200, "Celery", *DBOS),
    "celery": _against("Through Celery", "cycles", 300, "Celery", *DBOS),
    "inline": _against("Inline", "cycles", 300, "inline", "LangGraph"),
    "latency": _against("From decision to effect, idle", "idle_latency", 25, "Celery", *DBOS),
    "backlog": Row(
        "From decision to effect behind 200 two-second runs, against idle",
        Side("Celery", "latency_behind_backlog", 200),
        [Side("Celery", "idle_latency", 15)],
    ),
    "branches": _growth("50 one-second branches, against 1", "Celery", "slow_branches", 50, 1),
    "parallel-gates": _growth(
        "Deciding 1,000 parallel gates, against 100", "inline", "parallel_gates", 1000, 100
    ),
    "serial-gates": _growth(
        "1,000 gates in a row, against 100", "inline", "serial_gates", 1000, 100
    ),
    "memory": _against(
        "A worker given 200 steps that wait", "held_steps", 200, "Celery", "earlier"
    ),
    "http": _against("Through HTTP, against Python calls", "cycles", 200, "HTTP", "Celery"),
    "two-workers": _against("Two workers, against one", "cycles", 300, "two workers", "Celery"),
    "policy": _against("50 rules, against none", "cycles", 300, "Celery, 50 rules", "Celery"),
    "policy-inline": _against(
        "50 rules inline, against none", "cycles", 300, "inline, 50 rules", "inline"
    ),
}

# Measured only when they are named.
EXTRA = {
    "two-workers-slow": _against(
        "1,000 runs with a one-second step", "slow_steps", 1000, "two workers", "Celery"
    ),
    "floor": _against("Inline, against no engine", "cycles", 300, "inline", "bare commits"),
    "cold-resume": _against(
        "Resuming after 1,000 steps, on a new worker", "cold_resume", 1000, "Celery", "DBOS sync"
    ),
    "warm-resume": _against(
        "Resuming after 1,000 steps, on the same worker", "warm_resume", 1000, "Celery", "DBOS sync"
    ),
    "filing": _growth("Filing 1,000 parallel gates, against 100", "inline", "filing", 1000, 100),
    "long-run": _growth("A run of 10,000 steps, against 1,000", "inline", "long_run", 10_000, 1000),
    "suspended": _against(
        "A worker after 100,000 more suspended runs", "suspended_runs", 100_000, "Celery"
    ),
}
