"""Steps share a few connections. SQLite has no limit to keep, so there they only have to work."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from django.contrib.auth.models import Group
from django.db import Error, connection, connections, transaction
from django.db.backends.postgresql.base import DatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.models import Func, TextField, Value

from approvals.gates.decisions import decide
from approvals.runs import start_run
from approvals.sdk import connector
from tests.support.processes import wait_for
from workflows.connections.places import Places
from workflows.runtime.executor import execute
from workflows.sdk import step, suspend_for

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("step_pool")]


def on_threads(count, call):
    with ThreadPoolExecutor(count) as threads:
        return [done.result(20) for done in [threads.submit(call) for _ in range(count)]]


def function(name, *arguments):
    """Called through the ORM."""
    value = Func(*map(Value, arguments), function=name, output_field=TextField())
    return Group.objects.annotate(value=value).values_list("value", flat=True)[0]


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_places_are_shared_with_a_fork_and_freed_when_it_dies():
    places, (reading, writing) = Places(), os.pipe()
    if not (child := os.fork()):
        places.take(range(2))
        os.write(writing, b"!")
        signal.pause()
    try:
        os.read(reading, 1)
        assert [places.take(range(2)), places.take(range(2))] == [1, None]
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    assert places.take(range(2)) == 0


def test_a_process_with_every_place_is_asked_to_give_one_up(monkeypatch):
    monkeypatch.setattr("workflows.connections.places._REQUEST_LASTS_SECONDS", 60)
    places = Places()
    places.take(range(1))
    places.ask_for_more()
    assert not places.should_give_one_up()
    if not (child := os.fork()):
        places.ask_for_more()
        os._exit(0)
    os.waitpid(child, 0)
    assert places.should_give_one_up()


def test_many_threads_use_the_orm_and_then_wait_together(world):
    together = threading.Barrier(12, timeout=10)

    def work():
        with transaction.atomic():
            Group.objects.create(name=threading.get_ident())
            transaction.on_commit(together.wait)
        transaction.on_commit(together.wait)
        found = len(list(Group.objects.filter(name__regex="^[0-9]+$").iterator()))
        together.wait()
        return found

    assert world.start(lambda: step(lambda: on_threads(12, work))()).result == [12] * 12


if connection.vendor == "postgresql":
    session = partial(function, "pg_backend_pid")
    STATE = {
        "cursor": lambda: sql("SELECT 1") and sql("CREATE TEMPORARY TABLE mine ()"),
        "raw": lambda: connection.connection.execute("SET work_mem = 77"),
        "expression": lambda: function("set_config", "work_mem", "77", False),
    }

    def is_gone(pid):
        return not sql(f"SELECT 1 FROM pg_stat_activity WHERE pid = {pid}")

    def test_connections_are_reused_within_the_limit_and_then_closed(world, monkeypatch):
        created = []

        def receiver(connection, **_):
            created.append(sql("SELECT pg_backend_pid()")[0][0])

        monkeypatch.setattr("workflows.connections.step_pool.MOMENT_SECONDS", 60)
        connection_created.connect(receiver)
        used = on_threads(20, session)
        assert sorted(created) == sorted(set(used)) and len(created) <= 3
        monkeypatch.setattr("workflows.connections.step_pool.MOMENT_SECONDS", 0)
        wait_for(lambda: all(map(is_gone, created)), "idle connections to close")

    @pytest.mark.parametrize("change", STATE.values(), ids=STATE)
    def test_a_step_that_could_leave_state_keeps_its_connection_and_no_other_gets_it(world, change):
        @step
        def changes():
            session()
            change()
            return [session(), *on_threads(1, session), session()]

        first, later = world.start(lambda: [changes(), step(session)()]).result
        assert first[0] == first[2] and first[0] not in (first[1], later)
        wait_for(lambda: is_gone(first[0]), "its connection to close")

    def test_steps_that_hold_every_connection_can_still_wait_for_their_threads(world):
        both_hold = threading.Barrier(2, timeout=10)

        @step(timeout=10)
        def outer():
            with transaction.atomic():
                both_hold.wait()
                return on_threads(3, Group.objects.exists)

        workflow = world.define(lambda: outer())
        with ThreadPoolExecutor(2) as threads:
            runs = [start_run(workflow, {}, actor=world.requester)[0].pk for _ in range(2)]
            results = [run.result for run in threads.map(execute_apart, runs)]
        assert results == [[True] * 3] * 2

    def test_a_call_gets_a_connection_while_steps_hold_all_that_they_may(world):
        all_hold, paid = threading.Barrier(3, timeout=10), threading.Event()
        pay = connector("pay", timeout=10)(lambda: Group.objects.exists() and paid.set())

        @step
        def hangs():
            with transaction.atomic():
                all_hold.wait()
                return paid.wait(20)

        run = world.start(world.define(lambda: [suspend_for("?", connectors=[pay]), pay()], "pay"))
        decide(world.gate(run), actor=world.reviewer, approve=True)
        workflow = world.define(lambda: hangs())
        runs = [start_run(workflow, {}, actor=world.requester)[0].pk for _ in range(2)]
        with ThreadPoolExecutor(2) as threads:
            threads.map(execute_apart, runs)
            all_hold.wait()
            assert execute(run.pk).status == "completed"

    def execute_apart(pk):
        connections["default"] = DatabaseWrapper(connection.settings_dict)  # As the engine's are.
        with closing(connections["default"]):
            return execute(pk)

    def test_a_thread_that_ends_without_closing_frees_its_place(world):
        held = []
        for _ in range(4):
            thread = threading.Thread(
                target=lambda: held.append(sql("BEGIN") or session()), daemon=True
            )
            thread.start()
            thread.join(10)
        assert len(set(held)) == 4
        wait_for(lambda: all(map(is_gone, held)), "their connections to close")

    def test_a_lasting_thread_takes_no_session_from_one_step_to_the_next(world):
        with ThreadPoolExecutor(1) as lasting:
            ask = step(lambda: lasting.submit(sql, "SELECT pg_backend_pid()").result()[0][0])
            first, second = world.start(lambda: [ask(), ask()]).result
            assert first != second
            wait_for(lambda: is_gone(second), "the ended step's connection to close")

    @pytest.mark.parametrize("where", ["python", "database"])
    def test_a_step_that_hangs_past_its_timeout_loses_its_connection(world, where):
        used, errors, go_on = [], [], threading.Event()

        @step(timeout=0.05)
        def hangs():
            try:
                sql("BEGIN")
                Group.objects.create(name="never committed")
                used.append(session())
                if where == "database":
                    sql("SELECT pg_sleep(30)")
                go_on.wait(30)
                sql("COMMIT")
            except Error as error:
                errors.append(error)

        assert "TimeoutError" in world.start(lambda: hangs()).error
        wait_for(lambda: errors or (used and is_gone(used[0])), "the connection to go", seconds=10)
        go_on.set()
        wait_for(lambda: errors, "the step to hear of it")
        assert not Group.objects.filter(name="never committed").exists()

    def test_a_pooled_connection_that_the_server_ended_is_not_lent(world, monkeypatch):
        monkeypatch.setattr("workflows.connections.step_pool.MOMENT_SECONDS", 60)
        [first] = on_threads(1, session)
        sql(f"SELECT pg_terminate_backend({first}, 10000)")
        assert on_threads(1, session) != [first]
