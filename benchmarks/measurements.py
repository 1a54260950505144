"""What is measured in the same way for every engine, in that engine's own process."""

import json
import os
import signal
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import BackgroundEngine, Engine, check_effects, check_waiting, new_ids

Figures = dict[str, float]  # By unit.

CALLERS = 4
PAUSE_S = 0.05

_callers = ThreadPoolExecutor(CALLERS)


def seconds_for(call: Callable[[str], object], ids: Sequence[str]) -> float:
    """Call it for each, several at a time."""
    began = time.monotonic()
    list(_callers.map(call, ids))
    return time.monotonic() - began


def park_all(engine: Engine, ids: Sequence[str]) -> float:
    seconds = seconds_for(lambda run_id: engine.park(run_id, 1), ids)
    check_waiting(engine, ids)
    return seconds


def _answer_to_effect_ms(engine: Engine, run_id: str, then_pause_s: float = 0) -> float:
    began = time.monotonic()
    engine.finish(run_id)
    ms = 1000 * (check_effects([run_id], 1)[run_id] - began)
    if ms < 0:
        raise RuntimeError(f"run {run_id} had its effect before its answer")
    time.sleep(then_pause_s)
    return ms


def cycles(engine: Engine, size: int) -> Figures:
    ids = new_ids(size)
    seconds = park_all(engine, ids) + seconds_for(engine.finish, ids)
    check_effects(ids, 1)
    return {"cycles a second": size / seconds}


def idle_latency(engine: Engine, size: int) -> Figures:
    ids = new_ids(size)
    park_all(engine, ids)
    time.sleep(PAUSE_S)
    samples = [_answer_to_effect_ms(engine, run_id, PAUSE_S) for run_id in ids]
    check_effects(ids, 1)
    return {"ms": statistics.median(samples)}


def latency_behind_backlog(engine: BackgroundEngine, size: int) -> Figures:
    """Three times: start `size` two-second runs, and at once approve a run of another workflow."""
    gates, samples = new_ids(3), []
    park_all(engine, gates)
    for gate in gates:
        backlog = new_ids(size)
        seconds_for(lambda run_id: engine.start_slow(run_id, 2), backlog)
        samples.append(_answer_to_effect_ms(engine, gate))
        seconds_for(engine.join, backlog)
        check_effects([gate, *backlog], 1)
    return {"ms": statistics.median(samples)}


def slow_steps(engine: BackgroundEngine, size: int) -> Figures:
    """From the first start to the last finish."""
    ids = new_ids(size)
    seconds = seconds_for(lambda run_id: engine.start_slow(run_id, 1), ids)
    seconds += seconds_for(engine.join, ids)
    check_effects(ids, 1)
    return {"seconds": seconds}


def park_long_run(engine: Engine, size: int, run_id: str) -> Figures:
    seconds = seconds_for(lambda run_id: engine.park(run_id, size), [run_id])
    check_waiting(engine, [run_id])
    time.sleep(4 * PAUSE_S)
    return {"ms": 1000 * seconds}


def resume(engine: Engine, size: int, run_id: str) -> Figures:
    return {"ms": _answer_to_effect_ms(engine, run_id)}


def long_run(engine: Engine, size: int) -> Figures:
    return park_long_run(engine, size, *new_ids(1))


def warm_resume(engine: Engine, size: int) -> Figures:
    [run_id] = new_ids(1)
    park_long_run(engine, size, run_id)
    return resume(engine, size, run_id)


def serve(engine: Engine, *own: Callable[..., Figures]) -> None:
    """Take each measurement that compare.py names on standard input, and reply with its figures."""
    shared = [cycles, idle_latency, latency_behind_backlog, slow_steps]
    shared += [long_run, park_long_run, resume, warm_resume]
    known = {measure.__name__: measure for measure in (*shared, *own)}
    try:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            figures = known[name](engine, *arguments)
            os.write(int(os.environ[harness.REPLIES]), f"{json.dumps(figures)}\n".encode())
    except Exception:
        traceback.print_exc()
    os.killpg(os.getpid(), signal.SIGKILL)  # With whatever the engine has started.
