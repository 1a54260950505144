"""The workflows of the chaos run. Each connector logs its start to a file of its own."""

import json
import os
import time

from approvals.sdk import Review, connector
from workflows.sdk import Expired, idempotency_key, parallel, sleep, step, suspend_for, workflow

YES_OR_NO = {"type": "object", "properties": {"approved": {"type": "boolean"}}}


def _effect(name, arguments, idempotent=False):
    with open(os.environ["CHAOS_EFFECTS"], "a") as log:
        log.write(
            json.dumps([arguments["run"], idempotency_key(), name, arguments, idempotent]) + "\n"
        )
    time.sleep(0.01)  # Long enough for some kills to land in the middle of a call.


@step
def prepare(run):
    return run


@connector("pay")
def pay(run, part=0):
    _effect("pay", {"run": run, "part": part})


@connector("deploy", idempotent=True)
def deploy(run):
    _effect("deploy", {"run": run}, idempotent=True)


def _paid(run, part=0, **terms):
    if suspend_for({"run": run}, YES_OR_NO, connectors=[pay.call(run, part)], **terms)["approved"]:
        pay(run, part)


@workflow("refund")
def refund(run: str):
    _paid(prepare(run))


@workflow("invoices")
def invoices(run: str):
    parallel({str(part): lambda part=part: _paid(run, part) for part in range(2)})


@workflow("release")
def release(run: str):
    suspend_for({"run": prepare(run)}, connectors=[deploy.call(run)], review=Review(quorum=2))
    sleep(0.2)
    deploy(run)


@workflow("hurried")
def hurried(run: str):
    """Its timeout races the reviewers, and it asks again if they lose."""
    try:
        _paid(run, timeout=0.3)
    except Expired:
        _paid(run, part=1)
