from collections import Counter

from approvals.gates.decisions import decide
from approvals.runs import start_run
from approvals.sweep import sweep
from portal.worker.backlog import Backlog, Pending, pending_runs
from workflows.runtime import registry
from workflows.sdk import sleep, suspend_for


def backlog_of(*runs):
    backlog = Backlog()
    backlog.replace(list(runs))
    return backlog


def fill(backlog, held, slots):
    """Take runs that never end, for as long as they get a slot."""
    taken = []
    while run := backlog.take(held, slots - held.total()):
        held[run.workflow_pk] += 1
        taken.append(run.run_pk)
    return taken


def many(workflow, urgent=False):
    return [Pending(1000 * workflow + 500 * urgent + n, workflow, urgent) for n in range(500)]


def test_one_workflow_leaves_slots_for_its_urgent_runs_and_for_others(settings):
    slots, held = settings.CELERY_WORKER_CONCURRENCY, Counter()
    assert len(fill(backlog_of(*many(1)), held, slots)) >= 200
    assert fill(backlog_of(*many(1, urgent=True)), held, slots)
    assert fill(backlog_of(*many(2)), held, slots)
    assert fill(backlog_of(*many(3)), held, slots)
    assert held.total() <= slots


def test_an_urgent_run_goes_before_older_ones_and_the_rest_in_order():
    backlog = backlog_of(Pending(1, 1), Pending(2, 1), Pending(3, 1, True), Pending(1, 1))
    assert fill(backlog, Counter(), 10) == [3, 1, 2]


def test_workflows_take_turns_at_a_single_slot_however_often_the_backlog_is_read():
    backlog, order = Backlog(), []
    for _ in range(6):
        backlog.replace([*many(1), *many(2), *many(3)])
        order.append(backlog.take(Counter(), 1).workflow_pk)
    assert order == [1, 2, 3, 1, 2, 3]


def test_pending_runs_are_found_from_rows_with_those_just_decided_first(world, clock):
    def flow(waits: str = ""):
        return sleep(1) if waits == "timer" else suspend_for("?")

    workflow = world.define(flow)
    timed, decided = world.start(workflow, waits="timer"), world.start(workflow)
    new, _ = start_run(workflow, {}, actor=world.requester)
    start_run(world.define(lambda: None, "elsewhere"), {}, actor=world.requester)
    del registry.definitions["elsewhere"]
    clock.shift(2)
    sweep()
    clock.shift(1)
    decide(world.gate(decided), actor=world.reviewer, approve=True)
    found = [(run.run_pk, run.is_urgent) for run in pending_runs()]
    assert found == [(decided.pk, True), (new.pk, False), (timed.pk, False)]
