"""The fixture keeps the engine's rules for gates, grants, stubs and the clock."""

import asyncio
from datetime import timedelta
from itertools import count

import pytest
from django.db import transaction

from approvals.errors import AlreadyClosed, AlreadyVoted, NotEligible, SelfDecision
from approvals.restores import holds
from approvals.sdk import Review, answered, connector
from tests.support.world import SECRET, YES_OR_NO
from workflows.errors import InvalidAnswer, InvalidInput, SecretDetected, UnknownWorkflow
from workflows.sdk import now, parallel, sleep, step, suspend_for, workflow, workspace

pytestmark = pytest.mark.django_db


@connector("payments")
def pay(order, amount, currency="EUR"):
    raise AssertionError("The real body ran.")


@step(retries=2)
def look_up(order):
    return "real"


def refund(order: str, amount: int, review: dict | None = None):
    field = {"type": "integer", "maximum": amount}
    answer = suspend_for(
        {"order": order},
        {"type": "object", "properties": {"amount": field}, "required": ["amount"]},
        title=f"Refund {order}",
        connectors=[pay.call(order, answered("amount"))],
        review=Review(**review or {}),
        timeout=timedelta(days=2),
    )
    return pay(order, answer["amount"])


@pytest.fixture
def paid(countersign):
    return countersign.stub(pay, returns="paid")


@pytest.fixture
def start(countersign, define, paid):
    define(refund)
    return lambda **more: countersign.start(refund, order="A-1", amount=40, **more)


def test_an_approval_allows_the_stubbed_call(countersign, start, paid):
    run = start()
    gate = run.gate()
    assert (gate.title, gate.request, gate.status) == ("Refund A-1", {"order": "A-1"}, "pending")
    assert gate.connectors[0]["arguments"] == {"order": "A-1", "currency": "EUR"}
    assert (run.status, run.result, paid.calls) == ("suspended", None, [])
    gate.approve({"amount": 30})
    countersign.advance(timedelta(days=2))
    assert (run.status, run.result, gate.status) == ("completed", "paid", "approved")
    assert paid.calls == [{"order": "A-1", "amount": 30, "currency": "EUR"}]
    with pytest.raises(AlreadyClosed):
        gate.approve({"amount": 30})


def test_a_stub_still_needs_a_grant(countersign, define, paid):
    @define
    def greedy():
        suspend_for("?", connectors=[pay.call("A-1", 10)])
        return pay("A-1", 11)

    run = countersign.start(greedy)
    run.gate().approve()
    assert (run.status, paid.calls) == ("failed", [])
    assert countersign.describe().startswith("The run of greedy has failed. GrantDenied: ")


def test_a_rejection_carries_its_comment(start, paid):
    run = start()
    run.gate().reject("Too much.", by="manager")
    assert (run.status, run.error, paid.calls) == ("rejected", "Rejected by manager: Too much.", [])


@pytest.mark.parametrize("person", ["clerk", "customer", "auditor"])
def test_bars_hold(start, person):
    run = start(by="clerk", on_behalf_of="customer", review={"exclude": ["auditor"]})
    with pytest.raises(SelfDecision):
        run.gate().approve({"amount": 1}, by=person)
    run.gate().approve({"amount": 1})
    assert run.result == "paid"


def test_a_quorum_takes_different_people_who_share_one_answer(start, paid):
    gate = start(review={"quorum": 3}).gate()
    gate.approve({"amount": 5}, by="first")
    with pytest.raises(AlreadyVoted):
        gate.approve(by="first")
    assert (gate.status, paid.calls) == ("pending", [])
    gate.approve(by=["second", "third"])
    assert [call["amount"] for call in paid.calls] == [5]


def test_with_no_names_enough_eligible_people_approve_each_gate(countersign, define):
    @define
    def thrice():
        for _ in range(3):
            suspend_for("?", review=Review(quorum=2, groups=["finance"], distinct=True))
        return "done"

    countersign.person("reviewer-1")
    run = countersign.start(thrice, by="reviewer-2")
    for _ in range(3):
        run.gate().approve()
    assert run.result == "done"


def test_a_described_person_is_only_in_their_own_groups(countersign, start):
    gate = start(review={"groups": ["finance", "board"], "quorum": 2}).gate()
    with pytest.raises(NotEligible, match="Only members of finance or board"):
        gate.approve({"amount": 1}, by=countersign.person("intern", groups="sales"))
    gate.approve({"amount": 1}, by=[countersign.person("chair", groups=["board"]), "anyone"])
    assert gate.status == "approved"


def test_schemas_and_secret_screening_hold(countersign, start):
    with pytest.raises(InvalidInput, match="amount"):
        countersign.start(refund, order="A-1", amount="forty")
    with pytest.raises(SecretDetected):
        countersign.start(refund, order=SECRET, amount=1)
    gate = start().gate()
    with pytest.raises(InvalidAnswer, match="amount"):
        gate.approve({"amount": 41})
    assert gate.status == "pending"


def test_code_that_is_not_deterministic_stalls(countersign, define):
    passes = count()
    run = countersign.start(define(lambda: suspend_for(next(passes))))
    run.gate().approve()
    assert run.status == "stalled" and "another request" in run.error


def test_a_timeout_comes_at_its_moment_and_not_before(countersign, start):
    run = start()
    countersign.advance(timedelta(days=2, microseconds=-1))
    assert run.status == "suspended"
    countersign.advance(timedelta(microseconds=1))
    assert run.status == "expired"


def test_one_advance_passes_through_each_timer(countersign, define):
    @define
    def daily():
        began, seen = now(), []
        for _ in range(3):
            sleep(timedelta(days=1))
            seen.append((now() - began).total_seconds())
        return seen

    began, run = countersign.now, countersign.start(daily)
    countersign.advance(timedelta(days=30))
    assert run.result == [86_400, 2 * 86_400, 3 * 86_400]
    assert countersign.now == now() == began + timedelta(days=30)


def test_retries_wait_for_the_clock_and_an_operator_can_retry(countersign, define):
    failing = countersign.stub(look_up, raises=ConnectionError("It is down."))
    run = countersign.start(define(lambda: look_up("A-1")))
    for seconds, attempts in [(0, 1), (1, 2), (1, 2), (1, 3)]:
        countersign.advance(seconds)
        assert len(failing.calls) == attempts
    assert run.error == "StepFailed: look_up failed: ConnectionError: It is down."
    countersign.stub(look_up, lambda order: f"found {order}")
    run.retry()
    assert run.result == "found A-1"


def test_a_lost_reply_stalls_the_run_until_it_is_settled(countersign, start):
    lost = countersign.stub(pay, raises=TimeoutError)
    run = start()
    run.gate().approve({"amount": 1})
    assert run.status == "stalled"
    run.settle(done=True, result="found on the statement")
    assert (run.result, len(lost.calls)) == ("found on the statement", 1)


def test_a_stub_may_be_async_and_write_files(countersign, define):
    async def fake(order):
        await asyncio.sleep(0)
        workspace.write("order.txt", order)

    countersign.stub(look_up, fake)
    run = countersign.start(define(lambda: look_up(order="A-1")))
    assert run.read("order.txt") == "A-1"
    with pytest.raises(FileNotFoundError):
        run.read("other.txt")


def test_a_method_can_be_stubbed(countersign, define):
    class Shop:
        @step
        def price(self, item):
            return 0

    shop = Shop()
    stub = countersign.stub(shop.price, returns=7)
    assert countersign.start(define(lambda: shop.price("pen"))).result == 7
    assert stub.calls == [{"self": shop, "item": "pen"}]


def test_a_stub_ends_with_its_test(countersign):
    countersign.stub(look_up, returns="first")
    countersign.stub(look_up, returns="second")
    assert look_up("A-1") == "second"
    countersign.close()
    assert look_up("A-1") == "real"


def test_what_is_no_step_or_workflow_is_named(countersign):
    with pytest.raises(TypeError, match="refund is neither"):
        countersign.stub(refund)
    with pytest.raises(TypeError, match="only one of"):
        countersign.stub(pay, returns=1, raises=ValueError)
    with pytest.raises(UnknownWorkflow, match="refund is not a workflow"):
        countersign.start(refund)
    with pytest.raises(UnknownWorkflow, match="No workflow named 'refund' has been imported"):
        countersign.start("refund")


def test_a_workflow_s_own_parameter_is_never_taken_for_an_option(countersign, define):
    @define
    def step_up(by: int):
        return suspend_for(by)

    assert countersign.start(step_up, by=5).gate().request == 5
    gate = countersign.start("step_up", {"by": 6}, by="clerk", run_id="six").gate()
    assert gate.request == 6
    with pytest.raises(SelfDecision):
        gate.approve(by="clerk")


def test_a_function_starts_on_its_own_version(countersign):
    first = workflow("versioned")(lambda: 1)
    workflow("versioned", version=2)(lambda: 2)
    assert [countersign.start(each).result for each in (first, "versioned")] == [1, 2]


def test_gates_are_told_apart_by_branch_or_title(countersign, define):
    @define
    def release():
        return parallel(
            legal=lambda: suspend_for("?", YES_OR_NO, title="Licences, after security"),
            security=lambda: suspend_for("?", YES_OR_NO, title="The scan"),
            concurrency=2,
        )

    run = countersign.start(release)
    with pytest.raises(AssertionError, match="has 2 open gates"):
        run.gate()
    run.gate("security").reject()
    assert run.gates() == [run.gate("Licences")]
    run.gate().approve()
    assert run.result == {"legal": {"approved": True}, "security": {"approved": False}}


def test_a_missing_gate_says_what_the_run_does_instead(countersign, define, start):
    def complaint(run, which=None):
        with pytest.raises(AssertionError) as caught:
            run.gate(which)
        return str(caught.value).splitlines()

    run = start(review={"quorum": 2})
    run.gate().approve({"amount": 1}, by="first")
    assert complaint(run, "Deploy") == [
        "The run has no open gate matching 'Deploy'.",
        "The run of refund is suspended.",
        "  It waits at the gate 'Refund A-1', which has 1 of 2 approvals. It times out in 2 days.",
    ]
    run.cancel()
    assert complaint(run)[1] == "The run of refund is cancelled."

    countersign.stub(look_up, lambda order: 1 / 0)
    _, _, waits, raised = complaint(countersign.start(define(lambda: look_up("A-1"))))
    assert waits == "  It waits for a timer, due in 0:00:01. countersign.advance() gets there."
    assert raised.startswith("  look_up raised ZeroDivisionError at test_gates.py:")

    @define
    def broken():
        return {}["missing"]

    line = broken.__code__.co_firstlineno + 2
    assert complaint(countersign.start(broken))[1] == (
        f"The run of broken has failed at test_gates.py:{line}. KeyError: 'missing'"
    )


def test_a_rollback_after_commit_hooks_ran_is_no_restore(
    countersign, define, django_capture_on_commit_callbacks
):
    with transaction.atomic():
        with django_capture_on_commit_callbacks(execute=True):
            countersign.start(define(refund), order="A", amount=5)
        transaction.set_rollback(True)
    assert not holds.is_copy()
