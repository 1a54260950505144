"""`parallel(concurrency=…)`. Bodies meet at barriers and events, which only an overlap can pass."""

import contextvars
import random
import threading
from contextlib import suppress
from functools import partial

import pytest

from approvals.gates.decisions import decide
from approvals.models import Approval
from approvals.runs import cancel_run
from approvals.sdk import connector
from approvals.sweep import sweep
from tests.support.effects import note, pay
from tests.support.processes import wait_for
from workflows import limits
from workflows.primitives import branches
from workflows.primitives.branches import Branches
from workflows.runtime import scopes, shutdown
from workflows.runtime.executor import divergence
from workflows.runtime.interrupts import ShuttingDown, Stall
from workflows.sdk import StepFailed, parallel, sleep, step, suspend_for, workspace

pytestmark = pytest.mark.usefixtures("transactional_db")

PATIENCE = 10


def until(condition):
    return bool(wait_for(condition, seconds=PATIENCE))


def each(function, count):
    return {str(n): partial(function, n) for n in range(count)}


def meeting(parties):
    barrier = threading.Barrier(parties, timeout=PATIENCE)

    @step
    def meet(n):
        barrier.wait()
        return n

    return meet


def test_two_hundred_steps_are_under_way_together(world):
    meet = meeting(200)
    run = world.start(lambda: parallel(each(meet, 200), concurrency=200))
    assert list(run.result.items()) == [(str(n), n) for n in range(200)]


def test_no_more_are_under_way_than_concurrency_allows(world):
    barrier, inside, counts = threading.Barrier(3, timeout=PATIENCE), [], []

    @step
    def visit(n):
        inside.append(n)
        barrier.wait()
        counts.append(len(inside))
        barrier.wait()
        inside.remove(n)

    assert world.start(lambda: parallel(each(visit, 12), concurrency=3)).status == "completed"
    assert counts == [3] * 12


def test_by_default_branches_run_on_the_workflows_thread(world):
    run = world.start(lambda: parallel(a=step(threading.get_ident), b=threading.get_ident))
    assert set(run.result.values()) == {threading.get_ident()}


def test_nested_parallels_overlap_with_each_other(world):
    meet = meeting(6)

    def inner(_):
        return parallel(each(meet, 3), concurrency=3)

    run = world.start(lambda: parallel(each(inner, 2), concurrency=2))
    assert run.result == {key: {"0": 0, "1": 1, "2": 2} for key in "01"}


def test_one_that_overlaps_inside_a_wide_one_takes_no_pass_for_each(world):
    meet, entered = meeting(2), []

    def branch(n):
        entered.append(n)
        return parallel(each(meet, 2), concurrency=2)

    assert world.start(lambda: parallel(each(branch, 32))).status == "completed"
    assert entered.count(0) == 3


def test_in_a_narrow_parallel_a_branch_that_overlaps_sees_what_its_sibling_set(world, log):
    meet = meeting(2)

    def flow():
        fees = []

        def charge():
            parallel(each(meet, 2), concurrency=2)
            fees.append(1)
            note(sum(fees))

        parallel(a=partial(fees.append, 5), b=charge)

    assert (world.start(flow).status, log) == ("completed", [6])


@pytest.mark.parametrize("spare", [0, 1])
def test_with_few_threads_to_spare_it_overlaps_less(world, monkeypatch, spare):
    threads = threading.Semaphore(spare)
    monkeypatch.setattr(branches, "_spare_threads", threads)
    meet = meeting(spare + 1)
    run = world.start(lambda: parallel(each(meet, 6), concurrency=6))
    assert list(run.result.values()) == [*range(6)]
    assert until(lambda: threads._value == spare)


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_finishing_gives_the_same_results_and_error(world, seed):
    rng = random.Random(seed)
    order, finished, concurrency = rng.sample(range(6), 6), [], [6]
    turns = {n: threading.Event() for n in order}
    turns[order[0]].set()

    @step(name="work")
    def work(n):
        assert turns[n].wait(PATIENCE)
        finished.append(n)
        if n in (2, 4):
            raise ValueError(n)
        return n

    def flow():
        shared = []

        def branch(n):
            try:
                return work(n)
            finally:
                shared.append(n)
                for later in order[order.index(n) + 1 :][:1]:
                    turns[later].set()

        try:
            parallel(each(branch, 6), concurrency=concurrency[0])
        except StepFailed as error:
            return [suspend_for([error.message, shared]), error.message, shared]

    run = world.start(flow)
    assert finished == order and world.gate(run).request == ["2", [*range(6)]]
    concurrency[0] = rng.choice([1, 2, 6])
    assert divergence(run) is None
    assert world.approve(run).result == [{}, "2", [*range(6)]] and finished == order


def test_a_gate_is_filed_and_its_call_made_while_a_siblings_step_hangs(world, log):
    @step
    def hang():
        until(Approval.objects.exists)
        decide(Approval.objects.get(), actor=world.reviewer, approve=True)
        return until(lambda: ("paid", 10, "EUR") in log)

    def invoice():
        note("before")
        suspend_for("Pay?", connectors=[pay.call(10)])
        return pay(10)

    def flow():
        return parallel(slow=hang, eu=lambda: parallel(invoice=invoice), concurrency=2)

    assert world.start(flow).result == {"slow": True, "eu": {"invoice": 10}}
    assert log == ["before", ("paid", 10, "EUR")]


def test_a_timer_fires_while_a_siblings_step_hangs(world, log):
    @step
    def hang():
        return until(lambda: sweep() or log)

    run = world.start(lambda: parallel(a=lambda: [sleep(0.01), note(1)], b=hang, concurrency=2))
    assert run.result == {"a": [None, 1], "b": True}


def test_a_resume_takes_up_a_branch_that_it_had_skipped(world, log):
    @step
    def hang():
        decide(Approval.objects.get(step_key="7"), actor=world.reviewer, approve=True)
        return until(lambda: log.count(7) == 2)

    def branch(n):
        note(n)
        suspend_for(n)
        return hang() if n == 3 else note(n)

    run = world.approve(world.start(lambda: parallel(each(branch, 40), concurrency=2)), "3")
    assert (run.status, len(world.gates(run)), len(log)) == ("suspended", 38, 41)
    assert not world.events(run, "step_failed") and run.checkpoint["openSuspensions"] == 38


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("error", "failed"),
        ("lost reply", "stalled"),
        ("cancel", "cancelled"),
        ("shutdown", "pending"),
        ("full journal", "failed"),
    ],
)
def test_however_a_pass_ends_it_records_the_call_under_way(world, monkeypatch, ending, status):
    begun, unwound, interrupted = threading.Event(), threading.Event(), threading.Event()
    direct = Branches._direct

    def directing(self, concurrency):
        try:
            direct(self, concurrency)
        finally:
            interrupted.set()

    monkeypatch.setattr(Branches, "_direct", directing)

    @connector("slow")
    def slow():
        """It ends only once the pass has nothing else to wait for."""
        begun.set()
        return (unwound if ending == "error" else interrupted).wait(PATIENCE)

    @connector("end")
    def end():
        assert begun.wait(PATIENCE)
        if ending == "cancel":
            cancel_run(run, actor=world.operator)
        elif ending == "shutdown":
            monkeypatch.setattr(shutdown, "requested", lambda: True)
        elif ending == "full journal":
            monkeypatch.setattr(limits, "JOURNAL_BYTES", 1)
        else:
            raise TimeoutError if ending == "lost reply" else ValueError

    def other():
        try:
            return [end(), note("next")]
        finally:
            unwound.set()

    def flow():
        suspend_for("Go?", connectors=["slow", "end"])
        parallel(a=slow, b=other, concurrency=2)

    run = world.start(flow)
    assert world.approve(run).status == status
    outcomes = {e.data["name"]: e.data["result"] for e in world.events(run, "call_completed")}
    assert outcomes["slow"] is True and not world.events(run, "step_completed")


def test_the_run_stalls_even_if_its_worker_is_told_to_stop_meanwhile(world):
    def flow():
        context = scopes.current().context
        with suppress(Stall):
            context.interrupt(Stall("refused", "It needs an operator."))
        context.interrupt(ShuttingDown())

    assert world.start(flow).status == "stalled"


def test_branches_that_share_a_grant_spend_it_once(world, log):
    def flow():
        suspend_for("Pay?", connectors=[pay.call(5)])
        found = parallel(each(lambda _: pay(5), 4), return_exceptions=True, concurrency=4)
        return sorted(type(result).__name__ for result in found.values())

    assert world.approve(world.start(flow)).result == ["GrantDenied"] * 3 + ["int"]
    assert log == [("paid", 5, "EUR")]


def test_branches_get_the_context_variables_of_their_parent(world):
    tenant = contextvars.ContextVar("tenant")

    def branch(n):
        seen = [tenant.get(), step(lambda: tenant.get())()]
        tenant.set(n)
        return seen

    def flow():
        tenant.set("acme")
        return [*parallel(each(branch, 3), concurrency=2).values(), tenant.get()]

    assert world.start(flow).result == [["acme", "acme"]] * 3 + ["acme"]


def test_a_gate_shows_only_its_own_branchs_files(world):
    meet = meeting(3)

    @step
    def write(n):
        meet(n)
        workspace.write("plan.txt", str(n))

    def branch(n):
        write(n)
        suspend_for(n)
        return step(workspace.read)("plan.txt")

    run = world.start(lambda: parallel(each(branch, 3), concurrency=3))
    assert len({gate.workspace_root for gate in world.gates(run).values()}) == 3
    for key in "210":
        world.approve(run, key)
    assert run.result == {"0": "0", "1": "1", "2": "2"}


def test_what_a_siblings_body_is_changing_does_not_identify_a_step(world, log):
    changed = threading.Event()

    class Pages:
        def __init__(self, page):
            self.page = page

        @step
        def turn(self):
            self.page += 1
            changed.set()
            until(lambda: log)

        @step
        def count(self):
            return 7

    def flow():
        pages = Pages(1)

        def count():
            step(changed.wait, name="wait")(PATIENCE)
            return note(pages.count())

        return parallel(a=pages.turn, b=count, concurrency=2)

    assert world.start(flow).result == {"a": None, "b": 7}


def test_a_branch_that_is_woken_does_not_change_its_item_twice(world, log):
    @step
    def hang():
        until(Approval.objects.exists)
        decide(Approval.objects.get(), actor=world.reviewer, approve=True)
        return until(lambda: log)

    def settle(invoice):
        invoice["amount"] += 5
        suspend_for("Pay?", connectors=[pay])
        return pay(invoice["amount"])

    def flow():
        branch = partial(settle, {"amount": 100})
        return parallel(slow=hang, eu=lambda: parallel(invoice=branch), concurrency=2)

    run = world.start(flow)
    assert (log, run.status) == ([("paid", 105, "EUR")], "completed")


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_branch_does_not_change_its_item_twice_around_an_overlap(world, log, concurrency):
    meet = meeting(2)

    def settle(invoice):
        invoice["amount"] += 5
        parallel(each(meet, 2), concurrency=2)
        return note(invoice["amount"])

    run = world.start(lambda: parallel(a=partial(settle, {"amount": 100}), concurrency=concurrency))
    assert (log, run.result) == ([105], {"a": 105})


def test_a_branch_that_runs_again_sees_what_was_set_before_its_parent_began(world, log):
    meet = meeting(2)

    def flow():
        fees = []

        def charge(amount):
            parallel(each(meet, 2), concurrency=2)
            note(amount)

        def invoice():
            parallel(charge=partial(charge, 100 + sum(fees)), concurrency=2)

        parallel(fee=partial(fees.append, 5), invoice=invoice)

    run = world.start(flow)
    assert (log, run.status) == ([105], "completed")
