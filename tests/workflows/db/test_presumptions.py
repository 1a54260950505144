"""A pass's last commit presumes the run's row, and is right whatever has happened to it."""

import pytest
from django.db import OperationalError, connection

from approvals import questions
from approvals.accounts.aliases import move_alias, set_alias
from approvals.gates.reconciliation import reconcile_run
from tests.support.racing import elsewhere
from workflows import actions, callbacks
from workflows.db.pipeline import OUTDATED, Outdated, Pipeline
from workflows.models import Run
from workflows.runtime.executor import execute
from workflows.sdk import ask, child_run, now, step, suspend_for, wait_for_callback, workspace

pytestmark = pytest.mark.django_db(transaction=True)


def start(world, function, actor="requester"):
    return actions.start(world.define(function), {}, actor=actor)[0]


def test_what_another_wrote_meanwhile_is_kept(world):
    run = start(world, lambda: elsewhere(lambda: reconcile_run(run.pk, actor="operator")))
    assert world.advance(run).status == "completed"
    kinds = run.audit.order_by("seq").values_list("kind", flat=True)
    assert list(kinds) == ["run_started", "run_reconciled", "run_completed"]


def test_a_lease_that_was_taken_over_writes_nothing(world):
    def overtaken():
        elsewhere(lambda: Run.objects.update(lease_token="another's"))

    run = start(world, overtaken)
    assert execute(run.pk) is None
    assert (world.advance(run).status, run.events.count()) == ("running", 1)


def test_a_gate_names_whoever_has_its_requesters_name_by_then(world):
    def gated():
        suspend_for("May I?")

    def requester():
        return world.gate(world.advance(start(world, gated, "deputy"))).requester

    set_alias(world.second, "deputy", actor="test")
    assert [requester(), requester()] == [world.second, world.second]
    move_alias("deputy", world.third, actor="test", reason="A mistake")
    assert [requester(), requester()] == [world.third, world.third]


if connection.vendor == "postgresql":

    @pytest.mark.parametrize("committed", [False, True])
    def test_a_connection_lost_at_the_last_commit_ends_the_run_once(world, monkeypatch, committed):
        run, send, lost = start(world, lambda: None), Pipeline.run, []

        def losing(pipeline, statements, wanted):
            if not any(OUTDATED in text for text, _ in statements):
                return send(pipeline, statements, wanted)
            lost.append(committed and send(pipeline, statements, wanted))
            pipeline.connection.pgconn.finish()
            raise OperationalError("The database connection was lost.")

        monkeypatch.setattr(Pipeline, "run", losing)
        assert (world.advance(run).status, len(lost)) == ("completed", 1)
        assert [event.type for event in world.events(run)] == ["run_started", "run_ended"]

    def test_ordinary_waits_log_no_error_and_take_effect_once(world, monkeypatch):
        check, logged = Pipeline._check, []

        def checking(pipeline, results):
            try:
                check(pipeline, results)
            except Outdated:
                logged.append(results)
                raise

        def child():
            return wait_for_callback("receipt")

        def parent():
            early = wait_for_callback("bank")
            step(lambda: workspace.write("note.txt", "Paid"))()
            suspend_for("First")
            now()
            step(lambda: None)()
            suspend_for("Second")
            return [early, ask("How many?", {"type": "integer"}), child_run(child)]

        monkeypatch.setattr(Pipeline, "_check", checking)
        world.define(child)
        run = start(world, parent)
        callbacks.send(run.pk, "bank", "early", actor="bank")
        world.approve(world.advance(run))
        world.approve(run, by=world.second)
        questions.answer(run.questions.get(), actor=world.requester, answer=2)
        started = world.advance(world.advance(run).children.get())
        callbacks.send(started.pk, "receipt", "late", actor="bank")
        world.advance(started)

        assert (world.advance(run).result, logged) == (["early", 2, "late"], [])
        kinds = list(run.audit.values_list("kind", flat=True))
        assert [kinds.count(kind) for kind in ("callback_taken", "child_started")] == [1, 1]
