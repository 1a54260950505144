"""Countersign as shipped: approval, eligibility, secret gate, schema check, audit and grant.

`--mode inline`: the caller drives the executor. `--mode celery`: Redis, beat and worker processes.
It adds one measurement to the harness's: `scale`, the time of wide and long runs.
"""

from __future__ import annotations

import argparse
import os
import secrets
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import harness
import psutil

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))


class Inline:
    """Django is imported only here, once the store's address is known."""

    def __init__(self, store: harness.Store, args: argparse.Namespace) -> None:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="portal.settings",
            DATABASE_URL=store.address,
            SECRET_KEY="for-the-benchmark-only-0123456789-abcdefghijklmnopqrstuvwxyz",
            COUNTERSIGN_WORKFLOWS="one_gate",
            COUNTERSIGN_LOG_LEVEL="error",
            PYTHONPATH=os.pathsep.join([str(HERE), str(HERE.parent)]),
        )
        import django

        django.setup()
        import driver

        self.driver = driver.Driver()

    def park(self, run_id: str, steps: int) -> None:
        self.driver.execute(self.driver.start(run_id, steps), "suspended")

    def request(self, run_id: str) -> object:
        return self.driver.gate(run_id).request

    def finish(self, run_id: str) -> None:
        self.driver.execute(self.driver.approve(run_id), "completed")

    def processes(self) -> list[psutil.Process]:
        """Those that execute runs."""
        return [psutil.Process()]

    def close(self) -> None:
        pass


class ThroughCelery(Inline):
    def __init__(self, store: harness.Store, args: argparse.Namespace) -> None:
        self._stack = ExitStack()
        self._expected: dict[str, threading.Event] = {}
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self._spawn("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
        os.environ["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{port}/0"
        super().__init__(store, args)

        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(folder / "caller"))
        threading.Thread(target=self._listen, daemon=True).start()
        celery = [sys.executable, "-m", "celery", "-A", "portal"]
        self._worker = self._spawn(*celery, "worker", BENCH_CALLER_SOCKET=str(folder / "caller"))
        self._spawn(*celery, "beat")
        self.driver.wait_for_a_sweep()

    def _spawn(self, *command: str, **environment: str) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            command, env=os.environ | environment, stdout=subprocess.DEVNULL, start_new_session=True
        )
        self._stack.callback(process.wait)
        self._stack.callback(os.killpg, process.pid, signal.SIGKILL)
        return process

    def _listen(self) -> None:
        while True:
            if event := self._expected.pop(self._socket.recv(256).decode(), None):
                event.set()

    def _until_told(self, run_id: str, act: Callable[[], object]) -> None:
        told = self._expected[run_id] = threading.Event()
        act()
        if not told.wait(harness.CALL_TIMEOUT_S):
            raise TimeoutError(f"run {run_id} did not move")

    def park(self, run_id: str, steps: int) -> None:
        self._until_told(run_id, lambda: self.driver.start(run_id, steps))

    def finish(self, run_id: str) -> None:
        self._until_told(run_id, lambda: self.driver.approve(run_id))

    def processes(self) -> list[psutil.Process]:
        worker = psutil.Process(self._worker.pid)
        return [worker, *worker.children(recursive=True)]

    def close(self) -> None:
        self._stack.close()


def _seconds(call: Callable[[], object]) -> float:
    began = time.monotonic()
    call()
    return time.monotonic() - began


def _footprint(engine: Inline, label: str) -> harness.Figures:
    time.sleep(3)  # Lets the outbox drain.
    processes = engine.processes()
    sweeps = [_seconds(engine.driver.sweep) for _ in range(50)]
    return {
        f"worker_rss_mib_{label}": sum(p.memory_info().rss for p in processes) / 2**20,
        f"worker_threads_{label}": sum(p.num_threads() for p in processes),
        f"sweep_ms_{label}": 1000 * statistics.median(sweeps),
    }


def _waiting(job: harness.Job) -> harness.Figures:
    """The harness's `waiting`, counting every worker process, and with an idle sweep's time."""
    ids = harness._new_ids(job.args.parked)
    with job.engine() as engine, harness._callers(job) as callers:
        assert isinstance(engine, Inline)
        harness._warm_up(engine, callers, job)
        figures = _footprint(engine, "empty")
        for start in range(0, len(ids), 1000):  # In parts, or the callers' queue is what grows.
            list(callers.map(lambda run_id: engine.park(run_id, 1), ids[start : start + 1000]))
        figures |= _footprint(engine, "parked")
        harness.check_waiting(engine, ids)
    return figures


def _scale(job: harness.Job) -> harness.Figures:
    figures = {}
    with job.engine() as engine, harness._callers(job) as callers:
        assert type(engine) is Inline, "scale is measured with --mode inline"
        harness._warm_up(engine, callers, job)
        for gates in (10, 100, 1000):
            took = _seconds(lambda gates=gates: engine.driver.fan_out(gates))
            figures[f"file_gates_ms_{gates}"] = 1000 * took
        for steps in (1000, 10_000):
            took = _seconds(lambda steps=steps: engine.park(secrets.token_hex(8), steps))
            figures[f"run_steps_ms_{steps}"] = 1000 * took
    return figures


if __name__ == "__main__":
    harness.MEASUREMENTS["waiting"] = lambda job: harness._in_new_process(_waiting, job)
    parser = harness.parser(__doc__)
    parser.set_defaults(measure=list(harness.MEASUREMENTS))
    harness.MEASUREMENTS["scale"] = lambda job: harness._in_new_process(_scale, job)
    parser.add_argument("--mode", choices=["inline", "celery"], default="inline")
    options = parser.parse_args()
    engine_class = Inline if options.mode == "inline" else ThroughCelery
    harness.run("countersign", ["django", "celery", "psycopg"], options, engine_class)
