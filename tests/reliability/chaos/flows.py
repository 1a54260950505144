"""The workflows of the chaos run, and the mock bank that they pay through."""

import asyncio
import ctypes
import os
import time
from contextlib import closing, nullcontext, suppress
from decimal import Decimal
from functools import partial
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import connection, transaction

from approvals.sdk import Review, connector
from workflows.sdk import (
    Expired,
    StepFailed,
    idempotency_key,
    parallel,
    sleep,
    step,
    suspend_for,
    workflow,
)

from . import log

YES_OR_NO = {"type": "object", "properties": {"approved": {"type": "boolean"}}}
TIMEOUT, FOREVER = 1.5, 10**6

# What the bank does with a first request: seconds until it acts, whether it pays, and its error.
FATES = {
    "prompt": (0, True, None),
    "slow": (1, True, None),
    "late": (2 * TIMEOUT, True, None),
    "declined": (0, False, ValueError),
    "declined late": (2 * TIMEOUT, False, ValueError),
    "reply lost": (0.1, True, ConnectionResetError),
    "reply lost late": (2 * TIMEOUT, True, TimeoutError),
    "request lost": (0.1, False, BrokenPipeError),
    "request lost late": (2 * TIMEOUT, False, TimeoutError),
    "hung": (FOREVER, False, TimeoutError),
}


def _bank(kind, name, run, part, fate):
    """Yields each wait, so that plain and async connectors can share it."""
    arguments = {"run": run, "part": part, "fate": fate}
    with log.body(kind, name, idempotency_key(), arguments) as note:
        seconds, pays, error = FATES[fate if fate == "prompt" or _is_first(run, part) else "slow"]
        if not pays:
            note(dropped=True)
        yield seconds
        if pays:
            note(landed=time.time())
        yield 0.01  # Long enough for some kills to land between the payment and its reply.
        if error:
            raise error(fate)


def _is_first(run, part):
    try:
        Path(os.environ["CHAOS_LOG"]).with_name(f"asked-{run}-{part}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _connector(name, is_async=False, **options):
    bank = partial(_bank, "idempotent call" if options.get("idempotent") else "call", name)

    def plain(run, part, fate):
        for seconds in bank(run, part, fate):
            time.sleep(seconds)

    async def awaited(run, part, fate):
        with closing(bank(run, part, fate)) as waits:
            for seconds in waits:
                await asyncio.sleep(seconds)

    return connector(name, **options)(awaited if is_async else plain)


CONNECTORS = {
    name: _connector(name, is_async="async" in name, **options)
    for name, options in {
        "pay": {},
        "pay-async": {},
        "pay-timed": {"timeout": TIMEOUT},
        "pay-async-timed": {"timeout": TIMEOUT},
        "deploy": {"idempotent": True, "retries": 3, "timeout": TIMEOUT},
        "deploy-async": {"idempotent": True, "retries": 3, "timeout": TIMEOUT},
    }.items()
}


@connector("pay-exactly")
def pay_exactly(run: str, part: Decimal, fate: str) -> None:
    for seconds in _bank("call", "pay-exactly", run, format(part, "f"), fate):
        time.sleep(seconds)


def noted(name, run):
    return log.body("step", name, idempotency_key(), {"run": run})


def _wait(run, seconds):
    with noted("wait", run):
        time.sleep(seconds)


async def _wait_async(run, seconds):
    with noted("wait-async", run):
        await asyncio.sleep(seconds)


def _hold_gil(run, seconds):
    with noted("hold-gil", run), log.fault(os.environ["CHAOS_LOG"], "blocked", os.getpid()):
        ctypes.PyDLL(None).usleep(int(seconds * 1e6))


def _query(run, seconds):
    """It keeps its connection while it waits. On SQLite that would stop every other writer."""
    keeping = nullcontext() if connection.vendor == "sqlite" else transaction.atomic()
    with noted("query", run), keeping:
        Group.objects.count()
        time.sleep(seconds)


async def _query_async(run, seconds):
    with noted("query-async", run):
        await Group.objects.acount()
        await asyncio.sleep(seconds)


wait, wait_async, hold_gil = step(_wait), step(_wait_async), step(_hold_gil)
timed = step(_wait, name="timed", timeout=TIMEOUT)
timed_async = step(_wait_async, name="timed-async", timeout=TIMEOUT)
query, query_async = step(_query, retries=2), step(_query_async, retries=2)

WORK = {
    "quick": (wait, 0),
    "slow": (wait, 2),
    "async": (wait_async, 2),
    "in time": (timed, 0.3),
    "too slow": (timed, 2 * TIMEOUT),
    "hung": (timed, FOREVER),
    "hung async": (timed_async, FOREVER),
    "hung until cancelled": (wait, FOREVER),
    "hung async until cancelled": (wait_async, FOREVER),
    "gil": (hold_gil, 0.05),
    "gil past a lease": (hold_gil, 2 * settings.COUNTERSIGN_LEASE_SECONDS),
    "orm": (query, 0.3),
    "orm async": (query_async, 0.3),
}


def _do(run, work):
    function, seconds = WORK[work]
    with suppress(StepFailed):
        function(run, seconds)


def _pay(run, part, via, fate, **terms):
    """Asks for approval again for as long as the payment is known to have failed."""
    pay = CONNECTORS[via]
    call = pay.call(run, part, fate)
    while suspend_for({"run": run}, YES_OR_NO, connectors=[call], **terms)["approved"]:
        with suppress(StepFailed):
            return pay(run, part, fate)


@workflow("refund")
def refund(run: str, work: str = "quick", via: str = "pay", fate: str = "prompt"):
    _do(run, work)
    _pay(run, 0, via, fate)


@workflow("invoices")
def invoices(run: str, works: list[str], via: str, fates: list[str], concurrency: int):
    def invoice(part):
        _do(run, works[part])
        _pay(run, part, via, fates[part])

    branches = {str(part): partial(invoice, part) for part in range(len(works))}
    parallel(branches, concurrency=concurrency)


@workflow("report")
def report(run: str, works: list[str]):
    """It wants more connections at once than a worker has."""
    branches = {str(part): partial(_do, run, work) for part, work in enumerate(works)}
    parallel(branches, concurrency=len(works))


@workflow("release")
def release(run: str, via: str, fate: str):
    deploy = CONNECTORS[via]
    suspend_for({"run": run}, connectors=[deploy.call(run, 0, fate)], review=Review(quorum=2))
    sleep(0.2)
    deploy(run, 0, fate)


@workflow("hurried")
def hurried(run: str):
    """Its timeout races the reviewers, and it asks again if they lose."""
    try:
        _pay(run, 0, "pay", "prompt", timeout=0.2)
    except Expired:
        _pay(run, 0, "pay", "prompt")
