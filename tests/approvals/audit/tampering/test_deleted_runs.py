"""A run that is deleted with all that belongs to it is missed, with no export to compare."""

import threading

import pytest
from django.db import connection, transaction

from approvals.models import AccountsChain, AuditEntry, Tally
from tests.support.racing import race
from tests.support.runs.audited import command, findings
from tests.support.runs.outside_engine import suspended
from workflows.models import Event, Run

from .support import pass_for_a_new_installation

GONE = "Runs: one or more were deleted whole, or their tally was altered."


@pytest.fixture
def start(world):
    workflow = world.define(lambda: None)
    return lambda **options: world.start(workflow, **options)


def delete(run):
    for model in (Event, AuditEntry):
        model.objects.filter(run=run).delete()
    Run.objects.filter(pk=run.pk).delete()


@pytest.mark.parametrize("which", [0, 1, 2])
def test_a_deleted_run_is_a_finding(start, which):
    runs = [start() for _ in range(3)]
    assert findings() == []
    delete(runs[which])
    assert findings() == [f"{GONE} The tally has 1 more than the database."]


def test_so_is_a_reported_one(engine):
    engine.report(suspended({}) | {"status": "success"})
    delete(Run.objects.get())
    assert findings()[0].startswith(GONE)


@pytest.mark.parametrize(
    "cover_up",
    [
        lambda: Tally.objects.update(runs=0),
        lambda: Tally.objects.update(total=0, runs=0),
        lambda: Tally.objects.filter(runs=1).delete(),
        lambda: Tally.objects.all().delete(),
        lambda: AccountsChain.objects.update(counted_key_id=""),
        lambda: AccountsChain.objects.update(counted_to=10**9),
    ],
)
def test_the_tally_cannot_be_made_to_fit(world, start, cover_up):
    delete(start())
    cover_up()
    world.person("newcomer")
    start()
    assert [finding.split(":")[0] for finding in findings()] == ["Runs"]


def test_it_is_not_counted_again_as_at_a_first_account(start):
    start()
    delete(start())
    pass_for_a_new_installation()
    assert findings() == [GONE]


def test_a_run_of_the_same_name_does_not_take_its_place(start):
    delete(start(run_id="one"))
    start(run_id="one")
    assert findings()[0].startswith(GONE)


def test_a_repeated_start_and_a_new_key_are_no_finding(start, settings):
    assert start(run_id="one") == start(run_id="one")
    settings.COUNTERSIGN_RETIRED_KEYS, settings.SECRET_KEY = [settings.SECRET_KEY], "a-second-key"
    later = start()
    assert findings() == []
    delete(later)
    assert findings()[0].startswith(GONE)


def test_an_operator_can_accept_a_loss_and_the_next_is_still_found(start):
    first, second = start(), start()
    delete(first)
    command("reseal_records", "--reason", "Deleted by mistake.")
    assert AuditEntry.objects.get(kind="records_resealed").detail["reason"] == "Deleted by mistake."
    start()
    assert findings() == []
    delete(second)
    assert findings()[0].startswith(GONE)


def test_a_start_is_counted_while_every_row_of_the_tally_is_locked(start, transactional_db):
    is_locked, is_started = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            if connection.vendor == "postgresql":  # SQLite has one writer.
                list(Tally.objects.select_for_update())
                is_locked.set()
                assert is_started.wait(60)
        is_locked.set()

    def begin():
        assert is_locked.wait(60)
        try:
            start()
        finally:
            is_started.set()

    race(hold, begin)
    assert (Run.objects.count(), findings()) == (1, [])
