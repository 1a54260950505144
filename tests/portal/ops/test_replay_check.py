import io

import pytest
from django.core.management import CommandError, call_command

from approvals.gates.decisions import decide
from portal.ops.replay_check import check_live_runs
from tests.support import effects
from tests.support.effects import note, pay
from tests.support.racing import elsewhere
from workflows.models import Event, Run
from workflows.runtime import registry
from workflows.sdk import now, parallel, patched, sleep, step, suspend_for


def order():
    note("checked")
    suspend_for({"amount": 10}, connectors=[pay.call(10)])
    return pay(10)


def check():
    """The output, and the error that makes the exit code 1."""
    output = io.StringIO()
    try:
        call_command("check_replay", stdout=output)
    except CommandError as error:
        assert error.returncode == 1
        return output.getvalue(), str(error)
    return output.getvalue(), None


def test_it_counts_live_runs_for_each_version(world):
    world.approve(world.start(order))
    world.start(world.define(order, version=2))
    newest = world.define(order, version=3)
    world.start(newest)
    world.start(newest)
    output, error = check()
    assert error is None
    assert "order version 1: 0 live runs. Its code can be removed.\n" in output
    assert "order version 2: 1 live run\norder version 3: 2 live runs\n" in output


def test_it_says_when_a_patchs_old_code_can_go(world):
    def changed():
        note("checked twice" if patched("twice") else "checked")
        suspend_for({"amount": 10}, connectors=[pay.call(10)])
        return pay(10)

    old = world.start(order)
    world.start(world.define(changed, "order"))
    assert "2 live runs\n  patch twice: 1 live run on the old code\n" in check()[0]
    world.approve(old)
    assert (
        "  patch twice: 0 live runs on the old code. The old code can be removed.\n" in check()[0]
    )


def test_it_runs_no_step_and_writes_nothing_though_the_gate_is_approved(world):
    decide(world.gate(world.start(order)), actor=world.reviewer, approve=True)
    before = list(effects.log), list(Run.objects.values()), Event.objects.count()
    assert check()[1] is None
    assert (effects.log, list(Run.objects.values()), Event.objects.count()) == before


@pytest.mark.parametrize(
    "changed",
    [
        lambda: note("something else"),
        lambda: [note("checked"), suspend_for({"amount": 900}, connectors=[pay.call(10)])],
        lambda: note("checked"),
        lambda: 1 / 0,
        lambda needed: None,
    ],
    ids=["arguments", "request", "ends early", "raises", "parameters"],
)
def test_changed_code_is_found_and_the_run_is_left_as_it_was(world, changed):
    run = world.start(order, run_id="order-7")
    world.define(changed, name="order")
    output, error = check()
    assert "DIVERGED: order version 1, run order-7." in output
    assert "cannot continue: 1." in error
    run.refresh_from_db()
    assert run.status == "suspended"


def test_code_changed_past_where_a_run_waits_is_no_finding(world):
    world.start(order)
    world.define(lambda: [order(), note("and more")], name="order")
    assert check()[1] is None


def test_a_missing_version_is_found(world):
    world.start(order)
    world.define(order, version=2)
    del registry.definitions["order"][1]
    output, error = check()
    assert "order version 1: 1 live run. MISSING" in output
    assert "cannot continue: 1." in error


@pytest.mark.django_db(transaction=True)
def test_a_run_that_is_executing_is_no_finding(world, clock):
    reports = []

    @step(retries=1)
    def inspect(fails=False):
        reports.append(elsewhere(check_live_runs))
        if fails:
            raise OSError

    def busy():
        inspect()
        now()
        parallel(a=inspect, b=lambda: [sleep(1), inspect()], c=lambda: [inspect(), order()])
        parallel(waits=lambda: suspend_for({}), fails=lambda: inspect(fails=True))

    run = world.approve(world.start(busy))
    for _ in range(2):
        clock.shift(5)
        world.sweep()
    run.refresh_from_db()
    assert run.status == "failed"
    assert [(report.live.total(), report.diverged) for report in reports] == [(1, [])] * 6
