"""The layer beneath the engine's own statements."""

import threading
from contextlib import suppress

import pytest
from django.db import Error, IntegrityError, connection, connections, transaction
from django.utils import timezone

from approvals.runs import start_run
from approvals.sweep import sweep
from tests.support.processes import wait_for
from tests.support.racing import elsewhere, race
from workflows.db import transactions
from workflows.models import Run, Workflow
from workflows.runtime import leases
from workflows.store import rows
from workflows.store.locking import locked


@pytest.fixture(autouse=True, params=[False, True], ids=["unlogged", "logged"])
def query_log(request, monkeypatch):
    """Logged statements take another way to the database, with the same guarantees."""
    monkeypatch.setattr(connections["default"], "force_debug_cursor", request.param)


def add(name):
    rows.insert(rows.new(Workflow, name=name))


def names():
    return list(Workflow.objects.values_list("name", flat=True))


def test_the_orm_sees_earlier_writes_and_a_savepoint_undoes_only_its_own(transactional_db):
    with transactions.transaction():
        add("a")
        assert names() == ["a"]
        add("b")
        with pytest.raises(ValueError), transaction.atomic():
            add("c")
            raise ValueError
        add("d")
    assert elsewhere(names) == ["a", "b", "d"]


def test_a_failed_write_commits_nothing_and_leaves_the_connection_usable(transactional_db):
    committed = []
    with pytest.raises(IntegrityError), transactions.transaction():
        transaction.on_commit(lambda: committed.append(True))
        for name in ("a", "b", "a", "c"):
            add(name)
    add("d")
    assert (elsewhere(names), committed) == (["d"], [])


def test_an_error_undoes_what_was_sent_and_hooks_run_only_after_a_commit(transactional_db):
    seen = []
    for name in ("undone", "kept"):
        with suppress(ValueError), transactions.transaction():
            add(name)
            transaction.on_commit(lambda: seen.append(elsewhere(names)))
            assert (names(), elsewhere(names)) == ([name], [])
            if name == "undone":
                raise ValueError
        assert transaction.get_autocommit()
    assert seen == [["kept"]]


LOSSES = ["closed by Django", "closed beneath it"]
LOSSES += ["ended by the server"] if transactions.IS_POSTGRESQL else []


@pytest.mark.parametrize("how", LOSSES)
@pytest.mark.parametrize("then", [names, lambda: add("b"), lambda: None], ids=["orm", "own", "end"])
def test_a_connection_lost_midway_commits_nothing_and_is_replaced(transactional_db, how, then):
    committed = []
    with pytest.raises(Error), transactions.transaction():
        add("a")
        transaction.on_commit(lambda: committed.append("a"))
        transactions.flush()
        if how == "ended by the server":
            pid = connection.connection.info.backend_pid
            elsewhere(lambda: transactions.query("SELECT pg_terminate_backend(%s, 9000)", [pid]))
        else:
            (connection if how == "closed by Django" else connection.connection).close()
        then()
    assert (connection.in_atomic_block, connection.atomic_blocks) == (False, [])
    add("alone")
    with transactions.transaction():
        add("next")
        transaction.on_commit(lambda: committed.append("next"))
    assert (elsewhere(names), committed) == (["alone", "next"], ["next"])


def test_many_writes_and_awkward_text_arrive_whole(db):
    written = {f"{n} %s $1 '\\ é😀" for n in range(1200)}
    with transactions.transaction():
        for name in written:
            add(name)
    assert set(names()) == written


def test_a_locked_run_holds_up_neither_the_sweep_nor_other_leases(
    transactional_db, world, settings
):
    if connection.vendor != "postgresql":
        with locked(world.start(lambda: None).pk):  # SQLite has one writer, and readers go on.
            assert elsewhere(Run.objects.count) == 1
        return
    settings.COUNTERSIGN_LEASE_SECONDS = 4
    workflow = world.define(lambda: None)
    held, other = (leases.claim(start_run(workflow, {}, actor=world.requester)[0].pk) for _ in "ab")
    Run.objects.filter(pk=held[0].pk).update(due_at=timezone.now())
    is_locked, checked = threading.Event(), threading.Event()

    def hold():
        with locked(held[0].pk):
            is_locked.set()
            wait_for(checked.is_set, "the check")

    def check():
        is_locked.wait()
        with leases.holding(held[1]), leases.holding(other[1]):
            sweep()
            wait_for(lambda: Run.objects.get(pk=other[0].pk).due_at > other[0].due_at, "a renewal")
        checked.set()

    race(hold, check)


@pytest.mark.parametrize("sent", [False, True])
def test_our_own_savepoint_undoes_only_what_is_inside_it(transactional_db, sent):
    with transactions.transaction():
        add("a")
        with pytest.raises(IntegrityError if sent else ValueError), transactions.savepoint():
            add("b")
            if sent:
                add("a")
                transactions.flush()
            raise ValueError
        add("c")
    assert elsewhere(names) == ["a", "c"]


@pytest.mark.parametrize("last", ["b", "a"])
def test_a_last_savepoint_commits_all_or_leaves_the_rest_to_commit(transactional_db, last):
    committed = []
    with transactions.transaction():
        add("a")
        transaction.on_commit(lambda: committed.append(elsewhere(names)))
        with suppress(IntegrityError), transactions.savepoint(is_last=True):
            add(last)
    assert committed == [sorted({"a", last})]


def test_a_commit_that_fails_is_not_taken_for_a_receivers_failure(transactional_db, world):
    run = world.start(lambda: None)
    with pytest.raises(IntegrityError), locked(run.pk) as change:
        change.run.workflow_id = 0  # A foreign key is checked at the commit.
        change.note_gates_changed()
    assert Run.objects.get().workflow_id == run.workflow_id


def test_a_failed_write_before_a_savepoint_is_not_absorbed_by_it(transactional_db):
    with pytest.raises(Error), transactions.transaction():
        add("a")
        add("a")
        with suppress(Exception), transactions.savepoint():
            add("b")
    assert elsewhere(names) == []


def test_a_caught_error_never_loses_only_some_of_the_writes(transactional_db):
    with suppress(Error), transactions.transaction():
        add("a")
        with suppress(Error):
            transactions.query("SELECT %s", [object()])
        add("b")
    # On PostgreSQL a queued write may have been lost with the statement that failed.
    assert elsewhere(names) == {"postgresql": [], "sqlite": ["a", "b"]}[connection.vendor]
