"""The benchmarks' workflows. Workers import this through COUNTERSIGN_WORKFLOWS."""

import fcntl
import os
import socket
import time
from functools import partial

import harness
from django.db import transaction
from django.dispatch import receiver

from approvals.sdk import connector
from workflows import signals
from workflows.sdk import parallel, step, suspend_for, workflow
from workflows.store.locking import RunChange

YES_OR_NO = {"type": "object", "properties": {"approved": {"type": "boolean"}}}
NAMES = ("release", "slow", "slow-branches", "held", "parallel-gates", "serial-gates")
CALLER_SOCKET = "BENCH_CALLER_SOCKET"


@step
def prepare(index: int) -> int:
    return index


@connector("deploy")
def deploy(run_id: str) -> None:
    harness.record_effect(run_id)


@workflow("release")
def release(run_id: str, steps: int) -> None:
    for index in range(steps):
        prepare(index)
    if suspend_for(harness.REQUEST, YES_OR_NO, connectors=[deploy.call(run_id)])["approved"]:
        deploy(run_id)


@step
def wait(name: str, seconds: float) -> None:
    harness.record_effect(name)
    time.sleep(seconds)


@workflow("slow")
def slow(run_id: str, seconds: float) -> None:
    wait(run_id, seconds)


@workflow("slow-branches")
def slow_branches(run_id: str, branches: int) -> None:
    waits = {str(n): partial(wait, f"{run_id}/{n}", 1) for n in range(branches)}
    parallel(waits, concurrency=branches)


@step
def wait_for_lock(run_id: str, path: str) -> None:
    harness.record_effect(run_id)
    with open(path) as file:
        fcntl.flock(file, fcntl.LOCK_SH)


@workflow("held")
def held(run_id: str, path: str) -> None:
    wait_for_lock(run_id, path)


@workflow("parallel-gates")
def parallel_gates(run_id: str, gates: int) -> int:
    asks = {str(n): partial(suspend_for, {"invoice": n}, YES_OR_NO) for n in range(gates)}
    answers = parallel(asks).values()
    wait(run_id, 0)
    return sum(answer["approved"] for answer in answers)


@workflow("serial-gates")
def serial_gates(run_id: str, gates: int) -> int:
    answers = [suspend_for({"invoice": n}, YES_OR_NO) for n in range(gates)]
    wait(run_id, 0)
    return sum(answer["approved"] for answer in answers)


if address := os.environ.get(CALLER_SOCKET):
    # Tells a caller in another process that a commit has happened, without the cost of polling.
    caller = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)

    def tell_caller(change: RunChange) -> None:
        transaction.on_commit(partial(caller.sendto, change.run.run_id.encode(), address))

    @receiver(signals.gates_changed)
    def parked(change: RunChange, **_: object) -> None:
        tell_caller(change)

    @receiver(signals.run_changed)
    def completed(change: RunChange, **_: object) -> None:
        if change.run.status == "completed":
            tell_caller(change)
