"""What one run costs the database, from its start through a gate and a call to its end."""

import pytest
from django.db import connection
from django.db.models.sql.compiler import SQLCompiler

from approvals.gates.decisions import decide
from approvals.queries import contradicted_grants
from approvals.runs import start_run
from approvals.sdk import connector
from workflows import actions
from workflows.db.pipeline import Pipeline
from workflows.errors import RunConflict
from workflows.models import Event, Run
from workflows.runtime.executor import execute
from workflows.sdk import step, suspend_for


def test_a_cycle_builds_no_orm_query_and_makes_few_round_trips(
    transactional_db, world, monkeypatch
):
    @step
    def prepare():
        pass

    @connector("deploy")
    def deploy():
        return "deployed"

    def release():
        prepare()
        suspend_for("Release?", connectors=[deploy.call()])
        return deploy()

    workflow, built, trips = world.define(release), [], []
    compile, send = SQLCompiler.__init__, Pipeline.run

    def compiling(self, query, *rest):
        built.append(query.model.__name__)
        compile(self, query, *rest)

    world.start(workflow)  # A process reads the requester of its first gate, and presumes it next.
    monkeypatch.setattr(SQLCompiler, "__init__", compiling)
    monkeypatch.setattr(Pipeline, "run", lambda *given: trips.append(given) or send(*given))

    run, _ = start_run(workflow, {}, actor=world.requester)
    execute(run.pk)
    decide(world.gate(run), actor=world.reviewer, approve=True)
    assert execute(run.pk).result == "deployed"

    assert built == ["Approval"]  # By `world.gate`.
    assert len(trips) == {"postgresql": 12, "sqlite": 0}[connection.vendor]


def test_each_call_looks_for_contradictions_by_an_index(db):
    statement, values = contradicted_grants("pay").statement
    is_postgresql = connection.vendor == "postgresql"
    with connection.cursor() as cursor:
        if is_postgresql:
            cursor.execute("SET LOCAL enable_seqscan = off")
        cursor.execute(f"EXPLAIN {'' if is_postgresql else 'QUERY PLAN'} {statement}", values)
        plan = str(cursor.fetchall())
    assert ("Index Cond: (connector =" if is_postgresql else "(connector=?)") in plan


def test_a_start_that_is_overtaken_after_reserving_its_key_finds_the_other(transactional_db, world):
    workflow = world.define(lambda amount: None)
    early, late, other = (actions.reserving(workflow, "one").get() for _ in range(3))
    run, is_new = actions.start(workflow, {"amount": 1}, actor="a", run_id="one", pk=early)
    assert is_new and actions.reserving(workflow, "one").get() is None

    assert actions.start(workflow, {"amount": 1}, actor="a", run_id="one", pk=late) == (run, False)
    with pytest.raises(RunConflict):
        actions.start(workflow, {"amount": 2}, actor="a", run_id="one", pk=other)
    assert (Run.objects.get().event_count, Event.objects.get().run_id) == (1, run.pk)
