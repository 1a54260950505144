from decimal import Decimal

import pytest

from approvals import questions
from approvals.gates.decisions import request_changes
from approvals.gates.eligibility import eligible_people
from approvals.sdk import connector
from tests.support.runs.audited import findings
from workflows import actions, callbacks, limits
from workflows.errors import RunConflict
from workflows.models import Run
from workflows.runtime.executor import execute
from workflows.sdk import (
    ChangesRequested,
    ChildFailed,
    File,
    Rejected,
    ask,
    child_run,
    parallel,
    step,
    suspend_for,
    wait_for_callback,
    workspace,
)


@connector("payments")
def pay():
    return "paid"


def gated(amount: Decimal = Decimal(1)) -> Decimal:
    suspend_for({"amount": amount})
    return amount * 2


def work(*runs):
    """Be the workers, with no sweep. Returns the first run, read afresh."""
    while pending := list(Run.objects.filter(status="pending").values_list("pk", flat=True)):
        for pk in pending:
            execute(pk)
    for run in runs:
        run.refresh_from_db()
    return runs[0]


def start(world, parent, *children, **options):
    for child in children:
        world.define(child)
    run = work(world.start(parent, **options))
    return run, *run.children.order_by("pk")


def eligible(world, run, key=None):
    gate = world.gate(run, key)
    return sorted(account.username for account in eligible_people([gate])[gate])


def test_a_child_takes_typed_input_and_returns_its_typed_result(world):
    def parent():
        return repr(child_run(gated, {"amount": Decimal("1.10")}))

    run, child = start(world, parent, gated, run_id="batch", on_behalf_of="viewer")
    assert (run.status, child.started_by, child.on_behalf_of) == (
        "suspended",
        "requester",
        "viewer",
    )
    assert (child.run_id[:6], child.input) == ("batch.", {"amount": "1.10"})
    world.approve(child)
    assert work(run).result == "Decimal('2.20')"
    assert run.children.count() == 1
    assert findings() == []


def test_the_sweep_tells_a_parent_that_its_childs_worker_did_not(world, monkeypatch):
    run, child = start(world, lambda: child_run("gated"), gated)
    monkeypatch.setattr("workflows.store.children.tell_parent", lambda child: None)
    world.approve(child)
    assert work(run).status == "suspended"
    world.sweep()
    assert work(run).result == "2"


def test_a_child_inherits_the_requester_and_every_bar_and_no_grant(world):
    def child():
        suspend_for("child")
        suspend_for("again")

    def greedy():
        return pay()

    def parent():
        wait_for_callback("go")
        suspend_for("parent", connectors=[pay])
        with pytest.raises(ChildFailed, match="no grant"):
            child_run(greedy)
        child_run("child")
        return pay()

    (run,) = start(world, parent, child, greedy)
    callbacks.send(run.pk, "go", 1, actor="second")
    child = work(world.approve(work(run))).children.get(workflow__name="child")
    assert (world.gate(child).requested_by, eligible(world, child)) == ("reviewer", ["third"])
    assert eligible(world, world.approve(child, by=world.third)) == ["reviewer"]
    world.approve(child)
    assert work(run).result == "paid"


def test_whoever_advanced_or_answered_the_child_is_barred_in_the_parent(world):
    def child():
        ask("x", {}, to="second")
        suspend_for("child")

    def parent():
        child_run("child")
        suspend_for("next")
        suspend_for("last")

    run, child = start(world, parent, child)
    questions.answer(child.questions.get(), actor=world.second, answer=1)
    world.approve(work(child))
    assert (world.gate(work(run)).requested_by, eligible(world, run)) == ("reviewer", ["third"])
    assert eligible(world, world.approve(run, by=world.third)) == ["reviewer"]


def test_a_revision_can_follow_in_the_child_of_the_run_that_was_sent_back(world):
    def child():
        ask("x", {})
        suspend_for("revision")

    def parent():
        suspend_for("first")
        with pytest.raises(ChangesRequested):
            suspend_for("second", revisable=True)
        child_run("child")

    (run,) = start(world, parent, child)
    request_changes(world.gate(world.approve(run)), actor=world.second, comment="No.")
    child = work(run).children.get()
    questions.answer(child.questions.get(), actor=world.requester, answer=1)
    assert eligible(world, work(child)) == ["second", "third"]


def test_a_child_with_no_gate_does_not_change_who_asked_last(world):
    def quiet():
        return wait_for_callback("go")

    def parent():
        parallel(a=lambda: suspend_for("a"), b=lambda: child_run(quiet))
        suspend_for("after")

    run, child = start(world, parent, quiet)
    world.approve(run)
    callbacks.send(child.pk, "go", 1, actor="bot")
    assert world.gate(work(run)).requested_by == "reviewer"


def test_whoever_advanced_a_child_last_asks_next_even_if_they_asked_for_the_child(world):
    def asking():
        ask("x", {})

    def parent():
        parallel(a=lambda: suspend_for("a"), b=lambda: child_run(asking))
        suspend_for("after")

    run, child = start(world, parent, asking)
    world.approve(run)
    questions.answer(child.questions.get(), actor=world.requester, answer=1)
    assert world.gate(work(run)).requested_by == "requester"


def test_a_gate_in_a_child_frees_nobody_to_decide_the_parents_revision(world):
    def parent():
        suspend_for("first")
        with pytest.raises(ChangesRequested):
            suspend_for("second", revisable=True)
        child_run(gated)
        suspend_for("revision")
        suspend_for("after")

    (run,) = start(world, parent, gated)
    request_changes(world.gate(world.approve(run)), actor=world.second, comment="No.")
    world.approve(work(run).children.get(), by=world.third)
    assert eligible(world, work(run)) == ["second"]
    assert eligible(world, world.approve(run, by=world.second)) == ["reviewer", "third"]
    assert findings() == []


def test_a_cancelled_child_hands_back_everyone_who_advanced_it(world):
    def child():
        suspend_for("one")
        suspend_for("two")

    def parent():
        try:
            child_run("child")
        except ChildFailed as failed:
            suspend_for([failed.workflow, failed.status, failed.message])

    run, child = start(world, parent, child)
    actions.cancel(world.approve(child).pk, actor="operator", reason="Wrong one.")
    gate = world.gate(work(run))
    assert (gate.request, gate.requested_by) == (["child", "cancelled", "Wrong one."], "reviewer")


@pytest.mark.parametrize("width", [0, 40])
def test_whoever_advanced_an_abandoned_child_is_barred_from_the_next_gate(world, width):
    def child():
        suspend_for("one")
        suspend_for("two")

    def parent():
        idle = {f"n{n}": dict for n in range(width)}
        with pytest.raises(Rejected):
            parallel(idle, a=lambda: suspend_for("a"), b=lambda: child_run("child"))
        suspend_for("after")
        suspend_for("last")

    run, child = start(world, parent, child)
    world.approve(child, by=world.second)
    work(world.reject(run), child)
    assert (child.status, world.gate(run).requested_by) == ("cancelled", "reviewer")
    assert eligible(world, run) == ["third"]
    assert eligible(world, world.approve(run, by=world.third)) == ["reviewer", "second"]


def batch(**options):
    def parent():
        branches = {f"n{n}": lambda n=n: child_run(gated, {"amount": n}) for n in range(40)}
        results = parallel(branches, **options)
        return [getattr(result, "status", result) for result in results.values()]

    return parent


@pytest.mark.parametrize("concurrency", [1, 8])
def test_one_rejection_in_a_batch_does_not_stop_the_others(world, transactional_db, concurrency):
    run, *children = start(world, batch(return_exceptions=True, concurrency=concurrency), gated)
    world.reject(children[1])
    for child in children[:1] + children[2:]:
        world.approve(child)
        work(run)
    assert run.result == ["0", "rejected", *(str(2 * n) for n in range(2, 40))]


def test_a_join_that_fails_cancels_the_children_that_it_abandons(world):
    run, first, *others = start(world, batch(), gated)
    world.reject(first)
    assert (work(run, *others).status, run.cause) == ("failed", "")
    assert {(child.status, child.approvals.get().status) for child in others} == {
        ("cancelled", "withdrawn")
    }


def test_cancelling_a_parent_cancels_every_descendant_before_it_returns(world):
    def middle():
        return child_run(gated)

    run, child = start(world, lambda: child_run(middle), middle, gated)
    actions.cancel(run.pk, actor="operator")
    assert [run.status for run in Run.objects.all()] == ["cancelled"] * 3
    assert child.children.get().approvals.get().status == "withdrawn"
    assert findings() == []


def flaky_child(failures):
    @step
    def post():
        if failures:
            raise failures.pop()
        return "posted"

    def child():
        suspend_for("pay?", connectors=[pay])
        return [pay(), post()]

    return child


def test_retrying_the_parent_goes_on_with_the_same_child(world):
    run, child = start(world, lambda: child_run("child"), flaky_child([OSError(), OSError()]))
    world.approve(child)
    with pytest.raises(RunConflict, match="Retry the parent"):
        actions.retry(child.pk, actor="operator")
    for _ in range(2):
        assert (work(run).status, run.cause) == ("failed", "retryable")
        actions.retry(run.pk, actor="operator")
    assert work(run).result == ["paid", "posted"]
    assert (run.children.count(), len(world.events(child, "call_started"))) == (1, 1)
    assert findings() == []


def test_a_retry_starts_no_child_so_the_limit_does_not_refuse_it(world, monkeypatch):
    monkeypatch.setattr(limits, "CHILDREN", 1)
    run, child = start(world, lambda: child_run("child"), flaky_child([OSError()]))
    world.approve(child)
    actions.retry(work(run).pk, actor="operator")
    assert work(run).result == ["paid", "posted"]


@pytest.mark.parametrize(("other", "part"), [(["gated"], "name"), (["child", {"a": 1}], "request")])
def test_a_retry_does_not_pass_the_same_child_off_as_another(world, other, part):
    called = ["child"]
    run, child = start(world, lambda: child_run(*called), flaky_child([OSError()]), gated)
    world.approve(child)
    actions.retry(work(run).pk, actor="operator")
    called[:] = other
    assert (work(run, child).cause, child.status) == ("diverged", "failed")
    assert f"a child with another {part}" in run.error
    called[:] = ["child"]
    actions.resume(run.pk, actor="operator")
    assert (work(run).result, findings()) == (["paid", "posted"], [])


def test_a_parent_that_has_cancelled_a_child_cannot_be_retried(world):
    def parent():
        parallel(a=lambda: child_run("child"), b=lambda: child_run(gated))

    run, child, _ = start(world, parent, flaky_child([OSError()]), gated)
    world.approve(child)
    assert (work(run).status, actions.retry_from(run)) == ("failed", None)


def test_files_go_to_the_child_and_come_back(world):
    @step
    def read(file: File) -> str:
        return workspace.read(file).decode()

    def child(given: File) -> tuple[str, File]:
        return read(given), ask("x", File)

    def parent(given: File):
        text, other = child_run("child", {"given": given})
        return [text, read(other)]

    run, child = start(world, parent, child, given={"name": "a.txt", "base64": "aGk="})
    upload = {"name": "b.txt", "base64": "aG8="}
    questions.answer(child.questions.get(), actor=world.requester, answer=upload)
    assert work(run).result == ["hi", "ho"]


@pytest.mark.parametrize(
    ("workflow", "input", "cause"),
    [
        ("missing", {}, "no code for the workflow 'missing'"),
        (gated, {"amount": "much"}, "amount: Input should be a valid decimal"),
        (gated, {"amount": object()}, "(at amount)"),
        (gated, [1], "JSON object"),
        (print, {}, "takes a function that has @workflow"),
    ],
)
def test_a_child_that_cannot_start_is_an_error_that_names_the_cause(world, workflow, input, cause):
    (run,) = start(world, lambda: child_run(workflow, input), gated)
    assert (run.status, cause in run.error) == ("failed", True), run.error


def test_endless_nesting_stops_at_its_limit(world):
    def again():
        return child_run(again)

    run, _ = start(world, again)
    assert (run.status, run.descendants.count()) == ("failed", limits.CHILD_DEPTH)
    assert "past the limit of 10 levels" in run.error


def test_a_family_shares_one_limit_on_children(world, monkeypatch):
    def spread():
        parallel(a=lambda: child_run(spread), b=lambda: child_run(spread))

    monkeypatch.setattr(limits, "CHILDREN", 7)
    run, *_ = start(world, spread)
    assert (run.status, run.descendants.count()) == ("failed", 7)
    assert "limit of 7 child runs" in run.error
