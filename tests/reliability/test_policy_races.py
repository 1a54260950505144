"""A change of policy is wholly before or wholly after each filing, vote and spend."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.db import connection, transaction

from approvals.gates.decisions import decide
from approvals.models import Approval, Grant
from approvals.policy.proposals import propose
from approvals.runs import start_run
from approvals.sweep import sweep
from tests.support.policies import governors, set_policy
from tests.support.processes import wait_for
from tests.support.racing import elsewhere, race
from tests.support.runs.audited import findings
from tests.support.runs.governed import EMBARGO, LARGE, with_a_cfo
from tests.support.runs.outside_engine import Engine, suspended
from workflows.runtime.executor import execute

__test__ = connection.vendor == "postgresql"  # SQLite has one writer at a time.

ANYTHING = {"name": "anything", "when": "call.connector == 'pay'", "allow": {}}
ARGUMENTS = {"payee": "AA", "amount": 5000}


class Native:
    def __init__(self, world):
        self.world, self.workflow = world, with_a_cfo(world)

    def filing(self, run_id):
        run, _ = start_run(self.workflow, ARGUMENTS, actor=self.world.requester, run_id=run_id)
        return partial(execute, run.pk)

    def spending(self, gate):
        return partial(execute, gate.run_id)


class Reported:
    def __init__(self, world):
        with_a_cfo(world)
        self.world, self.engine = world, Engine(world)
        self.workflow = self.engine.workflow

    def filing(self, run_id):
        gate = {"connectors": [{"connector": "pay", "arguments": ARGUMENTS}]}
        return partial(self.engine.report, suspended({"gate": gate}), run_id)

    def spending(self, gate):
        return partial(self.engine.redeem, gate, arguments=ARGUMENTS)


def prepare(runs, moment, run_id):
    """The act, the change that would stop it, and a way to ask whether it got through."""
    set_policy(runs.workflow, [ANYTHING if moment == "filing" else EMBARGO])
    gates = Approval.objects.filter(run__run_id=run_id)
    act, got_through = runs.filing(run_id), gates.filter(status="approved").exists
    if moment != "filing":
        act()
        act = partial(decide, gates.get(), actor=runs.world.reviewer, approve=True)
    if moment == "spend":
        act = runs.spending(act())
        got_through = Grant.objects.filter(approval__in=gates, spent_at__isnull=False).exists
    proposer, signer = governors(runs.workflow)
    proposal = propose(runs.workflow, [LARGE], actor=proposer)
    return act, partial(decide, proposal, actor=signer, approve=True), got_through


def waiting_for_locks():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        return cursor.fetchone()[0]


def stop_new_versions():
    with connection.cursor() as cursor:
        cursor.execute("LOCK TABLE approvals_policy IN SHARE MODE")


def behind(first, *others):
    """Begin each of `others` in turn while `first` has yet to commit. Returns which had to wait."""
    is_open, may_commit = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            first()
            is_open.set()
            assert may_commit.wait(60)

    with ThreadPoolExecutor(3) as threads:
        holding, begun = threads.submit(elsewhere, hold), []
        try:
            wait_for(lambda: is_open.is_set() or holding.done(), "the first")
            for call in others:
                begun.append(threads.submit(elsewhere, call))
                wait_for(lambda: waiting_for_locks() == sum(not f.done() for f in begun), "a lock")
            had_to_wait = [not future.done() for future in begun]
        finally:
            may_commit.set()
        assert holding.result() is None
        for future in begun:
            future.result()
    return had_to_wait


@pytest.fixture(params=[Native, Reported])
def runs(request, world, transactional_db):
    return request.param(world)


@pytest.mark.parametrize("moment", ["filing", "vote", "spend"])
def test_whichever_begins_first_comes_first(runs, moment):
    act, change, got_through = prepare(runs, moment, "late")
    # The change stops just short of its commit, where it stores the new version.
    assert behind(stop_new_versions, change, act) == [True, True]
    assert not got_through()

    act, change, got_through = prepare(runs, moment, "early")
    assert behind(act, change) == [True]
    assert got_through()
    assert runs.workflow.policies.count() == 4
    assert findings() == []


def test_in_a_free_race_every_gate_ends_up_under_one_version(runs):
    for number, moment in enumerate(["filing", "vote", "spend"] * 2):
        act, change, got_through = prepare(runs, moment, run_id := f"run-{number}")
        _, proposal = race(act, change)
        assert proposal.status == "approved"
        sweep()
        gate, version = Approval.objects.get(run__run_id=run_id), proposal.enacted.version
        if moment != "spend":
            assert gate.policy_version == version - got_through()
    assert findings() == []
