"""What is measured only for Countersign."""

import fcntl
import statistics
import tempfile
import time

import psutil
from django.db import connection
from drivers import WORKER_NAME, Inline, ThroughCelery
from harness import check_effects, effects, new_ids
from measurements import Figures, park_all, seconds_for

from approvals.models import Approval
from approvals.sweep import sweep
from workflows.models import Run
from workflows.runtime.executor import execute


def slow_branches(engine: ThroughCelery, size: int) -> Figures:
    [run_id] = new_ids(1)
    engine.expect(run_id)
    began = time.monotonic()
    engine.start("slow-branches", run_id, branches=size)
    engine.join(run_id)
    seconds = time.monotonic() - began
    check_effects([f"{run_id}/{n}" for n in range(size)], 1)
    return {"seconds": seconds}


def _file(engine: Inline, workflow: str, gates: int) -> tuple[int, float]:
    began = time.monotonic()
    run_pk = engine.start(workflow, *new_ids(1), gates=gates)
    engine.execute(run_pk, "suspended")
    return run_pk, time.monotonic() - began


def filing(engine: Inline, size: int) -> Figures:
    run_pk, seconds = _file(engine, "parallel-gates", size)
    if Approval.objects.filter(run=run_pk).count() != size:
        raise RuntimeError("not every gate was filed once")
    return {"ms": 1000 * seconds}


def _decide_one_by_one(engine: Inline, workflow: str, gates: int) -> Figures:
    """The run resumes after each decision. Finding the gates is not timed."""
    run_pk, _ = _file(engine, workflow, gates)
    seconds, decided = 0.0, 0
    while pending := list(Approval.objects.filter(run=run_pk, status="pending")):
        began = time.monotonic()
        for gate in pending:
            execute(engine.approve(gate))
        seconds += time.monotonic() - began
        decided += len(pending)
    run = Run.objects.get(pk=run_pk)
    if (decided, run.status, run.result) != (gates, "completed", gates):
        raise RuntimeError(f"after {decided} decisions the run is {run.status}, with {run.result}")
    check_effects([run.run_id], 1)
    return {"seconds": seconds}


def parallel_gates(engine: Inline, size: int) -> Figures:
    return _decide_one_by_one(engine, "parallel-gates", size)


def serial_gates(engine: Inline, size: int) -> Figures:
    return _decide_one_by_one(engine, "serial-gates", size)


def _footprint(worker: psutil.Process) -> Figures:
    """PSS divides each shared page among the processes that have it."""
    processes = [worker, *worker.children(recursive=True)]
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = %s",
            [WORKER_NAME],
        )
        [connections] = cursor.fetchone()
    return {
        "MiB of PSS": sum(process.memory_full_info().pss for process in processes) / 2**20,
        "PostgreSQL connections": connections,
    }


def held_steps(engine: ThroughCelery, size: int) -> Figures:
    """The steps wait for a file's lock until the worker has begun all that it will."""
    ids = new_ids(size)
    with tempfile.NamedTemporaryFile() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        for run_id in ids:
            engine.expect(run_id)
            engine.start("held", run_id, path=file.name)
        before, waiting = -1, 0
        while before != waiting:
            time.sleep(1)
            before, waiting = waiting, sum(map(len, effects(ids).values()))
        figures = {"steps waiting": waiting, **_footprint(engine.workers[0])}
        fcntl.flock(file, fcntl.LOCK_UN)
        seconds_for(engine.join, ids)
    check_effects(ids, 1)
    return figures


def suspended_runs(engine: ThroughCelery, size: int) -> Figures:
    def idle() -> Figures:
        time.sleep(3)  # Lets the outbox drain.
        sweeps = [seconds_for(lambda _: sweep(), [""]) for _ in range(50)]
        return _footprint(engine.workers[0]) | {"ms a sweep": 1000 * statistics.median(sweeps)}

    before = idle()
    for done in range(0, size, 1000):
        park_all(engine, new_ids(min(1000, size - done)))
    return idle() | {f"{unit} before them": value for unit, value in before.items()}


ALL = (slow_branches, filing, parallel_gates, serial_gates, held_steps, suspended_runs)
