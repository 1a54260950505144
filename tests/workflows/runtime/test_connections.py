"""Whatever workflow code does to Django's connection, the engine's writes stand."""

from contextlib import suppress

import pytest
from django.contrib.auth.models import Group
from django.db import Error, connection, connections, transaction

from approvals.models import Grant
from approvals.sdk import connector
from tests.support.effects import note, pay
from tests.support.racing import elsewhere
from workflows.models import Event, Run
from workflows.sdk import StepFailed, parallel, step, suspend_for, workspace

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(
    autouse=True, params=["own", "pooled"] if connection.vendor == "postgresql" else ["own"]
)
def connections_of_steps(request):
    if request.param == "pooled":
        request.getfixturevalue("step_pool")


def sql(postgresql, sqlite=None):
    with connection.cursor() as cursor:
        cursor.execute(postgresql if connection.vendor == "postgresql" else sqlite or postgresql)


def lose():
    connection.ensure_connection()
    connection.connection.close()


def replace():
    connection.close()
    connections["default"] = connections.create_connection("default")


def break_transaction():
    sql("BEGIN")
    with suppress(Error):
        sql("SELECT * FROM missing")


def forbid_queries():
    connection.execute_wrappers.append(lambda *_: 1 / 0)


SESSION_CHANGES = {
    "closed": lambda: connections.close_all(),
    "lost": lose,
    "replaced": replace,
    "no autocommit": lambda: transaction.set_autocommit(False),
    "read-only": lambda: sql("SET default_transaction_read_only = on", "PRAGMA query_only = on"),
    "search path": lambda: sql("SET search_path = nowhere", "PRAGMA temp_store = 2"),
    "shadowed table": lambda: sql("CREATE TEMPORARY TABLE workflows_event (id integer)"),
    "deallocated": lambda: sql("DEALLOCATE ALL", "PRAGMA shrink_memory"),
    "wrapped": forbid_queries,
}
TRANSACTIONS = {
    "atomic": lambda: transaction.atomic().__enter__(),
    "begin": lambda: sql("BEGIN"),
    "savepoint": lambda: sql("BEGIN; SAVEPOINT mine", "SAVEPOINT mine"),
    "manual": lambda: transaction.set_autocommit(False) or sql("SELECT 1", "BEGIN"),
    "broken": break_transaction,
}
each_change = pytest.mark.parametrize("change", SESSION_CHANGES.values(), ids=SESSION_CHANGES)
each_transaction = pytest.mark.parametrize("begin", TRANSACTIONS.values(), ids=TRANSACTIONS)


def committed(run):
    """The run's status and how many grants it spent, as another process finds them."""
    spent = Grant.objects.filter(approval__run=run).exclude(spent_at=None)
    return elsewhere(lambda: (Run.objects.get(pk=run.pk).status, spent.count()))


@pytest.mark.parametrize("change", [connections.close_all, lose, replace])
def test_no_step_lets_a_later_rollback_unspend_a_grant(world, log, change):
    def flow():
        suspend_for("?", connectors=[pay.call(10)])
        step(change)()
        for _ in range(3):
            with suppress(ValueError), transaction.atomic():
                pay(10)
                raise ValueError

    run = world.approve(world.start(flow))
    assert (log, committed(run)) == ([], ("stalled", 0))


@each_change
@pytest.mark.parametrize("where", ["step", "workflow"])
def test_a_changed_session_reaches_neither_the_engine_nor_later_steps(world, log, change, where):
    def flow():
        suspend_for("?", connectors=[pay.call(10)])
        (step(change) if where == "step" else change)()
        return [pay(10), step(lambda: Group.objects.create(name="later").name)()]

    run = world.approve(world.start(flow))
    assert (len(log), committed(run), run.result) == (1, ("completed", 1), [10, "later"])
    assert elsewhere(Event.objects.filter(type="call_completed").count) == 1


@each_transaction
def test_a_durable_call_in_any_transaction_stalls_the_run(world, log, begin):
    def flow():
        suspend_for("?", connectors=[pay.call(10)])
        for _ in range(3):
            begin()
            pay(10)
            sql("ROLLBACK")

    run = world.approve(world.start(flow))
    assert (log, committed(run)) == ([], ("stalled", 0))
    assert "transaction" in run.error


def test_a_branch_that_leaves_a_transaction_open_stalls_the_run(world):
    run = world.start(lambda: parallel(a=lambda: suspend_for("?"), b=TRANSACTIONS["begin"]))
    assert committed(run) == ("stalled", 0) and "transaction" in run.error


@each_transaction
def test_a_step_that_leaves_a_transaction_open_fails_and_is_rolled_back(world, log, begin):
    @step
    def careless():
        begin()
        with suppress(Error):
            Group.objects.create(name="never committed")

    def flow():
        suspend_for("?", connectors=[pay.call(10)])
        with pytest.raises(StepFailed, match="left a database transaction open"):
            careless()
        pay(10)

    run = world.approve(world.start(flow))
    assert (len(log), committed(run)) == (1, ("completed", 1))
    assert not Group.objects.filter(name="never committed").exists()


def test_a_call_that_leaves_a_transaction_open_has_an_unknown_outcome(world, log):
    @connector("careless")
    def careless():
        log.append("paid")
        sql("BEGIN")

    run = world.approve(world.start(lambda: [suspend_for("?", connectors=[careless]), careless()]))
    assert (log, committed(run), run.cause) == (["paid"], ("stalled", 1), "outcome_unknown")
    assert "left a database transaction open" in run.error


@pytest.mark.parametrize("where", ["step", "workflow"])
def test_a_connection_kept_from_before_the_run_cannot_hold_back_its_writes(world, log, where):
    kept = connections["default"]

    def flow():
        suspend_for("?", connectors=[pay.call(10)])
        (step(kept.set_autocommit) if where == "step" else kept.set_autocommit)(False)
        pay(10)
        kept.rollback()

    run = world.approve(world.start(flow))
    assert (len(log), committed(run)) == (1, ("completed", 1))


def test_a_step_keeps_its_own_transaction_and_its_hooks(world, log):
    @step
    def careful():
        with transaction.atomic():
            Group.objects.create(name="kept")
            transaction.on_commit(lambda: note("after the commit"))

    @step
    def sneaks():
        with transaction.atomic():
            transaction.on_commit(lambda: pay(10))

    run = world.approve(
        world.start(lambda: [suspend_for("?", connectors=[pay]), careful(), sneaks()])
    )
    assert (log, committed(run)) == (["after the commit"], ("failed", 0))
    assert elsewhere(Group.objects.filter(name="kept").exists)


def test_a_step_cannot_swap_the_files_that_it_reads(world):
    @step
    def reads():
        sql("CREATE TEMPORARY TABLE workflows_blob (id integer)")
        return workspace.read("plan.txt")

    write = step(lambda: workspace.write("plan.txt", "reviewed"))
    assert world.start(lambda: write() or reads()).result == "reviewed"


def leaves_a_transaction_open(wait):
    sql("BEGIN")


def test_middleware_cannot_hold_back_a_gate(world, settings):
    settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE = [f"{__name__}.leaves_a_transaction_open"]
    run = world.start(lambda: suspend_for("?"))
    assert committed(run) == ("suspended", 0)


def test_a_parked_run_leaves_no_connection_open(world):
    used = []

    def touch():
        connection.ensure_connection()
        used.append(connections["default"])

    world.start(lambda: [touch(), step(touch)(), suspend_for("?")])
    assert [each.connection for each in used] == [None, None]
