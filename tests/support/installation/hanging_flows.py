"""Steps that wait, hang and crash, beside those of flows.py. Each begins by noting its process."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import time
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

from django.db import transaction

from approvals.models import Account
from approvals.sdk import connector
from workflows.sdk import parallel, sleep, step, suspend_for, workflow

from .flows import _note, payment


def _begin(name):
    _note(f"began {name} {os.getpid()}")


def _is_released(name):
    return Path(f"release-{name.partition('-')[0]}").exists()


def _wait(name):
    _begin(name)
    while not _is_released(name):
        time.sleep(0.2)
    return name


async def _await(name):
    _begin(name)
    try:
        while not _is_released(name):
            await asyncio.sleep(0.2)
    except asyncio.CancelledError:
        _note(f"cancelled {name}")
        raise
    return name


def _query(name):
    with transaction.atomic():
        assert Account.objects.exists()
    return _wait(name)


async def _await_query(name):
    assert await Account.objects.aexists()
    return await _await(name)


async def _block_the_loop(name):
    return _wait(name)


def _hold_the_gil(name):
    _begin(name)
    ctypes.PyDLL(None).system(f"until test -e release-{name}; do sleep 0.1; done".encode())
    return name


def _crash(name):
    _wait(name)
    os.kill(os.getpid(), signal.SIGKILL)


def _end_a_process(name):
    process = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    process.start()
    process.terminate()
    process.join(30)
    process.kill()
    assert process.exitcode == -signal.SIGTERM


def _close_the_output(name):
    with open(os.devnull, "w") as closed:
        pass
    with redirect_stdout(closed):
        return _wait(name)


STEPS = {
    "end a process": step(_end_a_process, name="end-a-process"),
    "close the output": step(_close_the_output, name="close-the-output"),
    "wait": step(_wait, name="wait"),
    "await": step(_await, name="await"),
    "query": step(_query, name="query"),
    "await query": step(_await_query, name="await-query"),
    "time out": step(_wait, name="time-out", timeout=0.1),
    "block the loop": step(_block_the_loop, name="block-the-loop"),
    "hold the GIL": step(_hold_the_gil, name="hold-the-gil"),
    "crash": step(_crash, name="crash"),
}
call = connector("slow-call")(_wait)


@workflow("hanging")
def hanging(name: str, how: str = "wait"):
    return STEPS[how](name)


@workflow("calling")
def calling(name: str):
    suspend_for({"name": name}, connectors=[call.call(name)])
    return call(name)


@workflow("overlapping")
def overlapping(name: str, branches: int):
    hung = {str(n): partial(STEPS["query"], f"{name}-{n}") for n in range(branches)}
    parallel(hung, payment=partial(payment, name), concurrency=branches + 1)


@workflow("timed")
def timed():
    sleep(0.1)


@workflow("looping")
def looping(name: str, swallows: bool):
    _begin(name)
    while not _is_released(name):
        with suppress(BaseException if swallows else Exception):
            while swallows:
                time.sleep(0.2)
