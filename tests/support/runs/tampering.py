"""Editing a native run's rows directly, and what must follow."""

from tests.support.effects import pay
from workflows.models import Run
from workflows.sdk import step, suspend_for

from .audited import findings


def edit(run, **columns):
    Run.objects.filter(pk=run.pk).update(**columns)


def payments(log):
    return [entry[1] for entry in log if isinstance(entry, tuple) and entry[0] == "paid"]


def assert_stopped(run, log, said):
    run.refresh_from_db()
    assert (run.status, run.cause, payments(log)) == ("stalled", "tampered", [])
    assert said in run.error
    assert any(f"/{run.run_id}: " in finding for finding in findings())


@step
def look_up():
    return 10


def refund():
    """The gate names only the connector, so no grant would notice another amount."""
    amount = look_up()
    suspend_for("Refund?", connectors=[pay])
    pay(amount)
    return amount
