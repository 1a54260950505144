from contextlib import suppress

import pytest
from django.db import transaction

from approvals.errors import Forbidden
from approvals.gates.decisions import decide
from approvals.models import Grant
from approvals.runs import cancel_run, resume_run, settle_run
from approvals.sdk import GrantDenied, answered, connector
from tests.support.effects import WorkerDied, dies, failing, pay
from tests.support.racing import elsewhere
from tests.support.world import SECRET, YES_OR_NO
from workflows.errors import InvalidAnswer, RunConflict
from workflows.sdk import StepFailed, parallel, sleep, step, suspend_for


def allow(*connectors):
    return suspend_for("?", connectors=connectors)


def attempt(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except GrantDenied:
        return "denied"


def test_with_no_gate_the_body_never_starts_and_the_history_says_why(world, log):
    run = world.start(lambda grant: pay(10), grant={"connector": "pay", "approved": True})
    assert (run.status, run.cause, log) == ("failed", "grant_denied", [])
    assert "no gate was approved" in world.events(run, "grant_denied")[0].data["reason"]


def test_a_workflow_that_ignores_a_rejection_cannot_call(world, log):
    run = world.reject(
        world.start(lambda: [suspend_for("?", YES_OR_NO, connectors=["pay"]), pay(10)])
    )
    assert log == [] and "its gate is rejected" in run.error


def test_a_call_inside_a_step_or_outside_any_run_is_denied(world, log):
    with pytest.raises(GrantDenied, match="outside any run"):
        pay(1)
    run = world.approve(
        world.start(lambda: [allow("pay"), step(lambda: attempt(pay, 1))(), pay(2)])
    )
    assert run.result[1:] == ["denied", 2]
    assert "inside a step" in world.events(run, "grant_denied")[0].data["reason"]


def test_an_operator_s_resume_mints_nothing(world, log):
    run = world.start(lambda: [allow("pay"), pay(1)])
    resume_run(run, actor=world.operator)
    assert (world.advance(run).status, log, Grant.objects.count()) == ("suspended", [], 0)


@pytest.mark.parametrize(
    "other", [{"resume_count": 1}, {"suspended_at": 1}, {"step_path": ["x"]}], ids=str
)
def test_an_approval_of_another_suspension_grants_nothing(world, log, other):
    run = world.start(lambda: [allow("pay"), pay(1)])
    decide(world.gate(run), actor=world.reviewer, approve=True)
    run.suspensions.update(**other)
    assert "another suspension" in world.advance(run).error and log == []


def test_each_entry_allows_one_call(world):
    run = world.start(lambda: allow("pay", pay) or [attempt(pay, n) for n in (1, 2, 3)])
    assert world.approve(run).result == [1, 2, "denied"]


def test_an_exact_call_is_bound_to_the_signature_and_a_denial_spends_nothing(world):
    def flow():
        allow(pay.call(1))
        wrong = [attempt(pay, 2), attempt(pay, True), attempt(pay, 1, "USD"), attempt(pay, SECRET)]
        return [*wrong, pay(currency="EUR", amount=1)]

    run = world.start(flow)
    assert world.gate(run).connectors == [
        {"connector": "pay", "arguments": {"amount": 1, "currency": "EUR"}}
    ]
    assert world.approve(run).result == ["denied"] * 4 + [1]


def test_an_exact_entry_is_spent_before_an_open_one(world):
    run = world.start(lambda: allow("pay", pay.call(1)) or [pay(1), pay(2)])
    assert world.approve(run).result == [1, 2]


def test_a_reviewer_can_lower_an_amount_and_only_that_call_is_granted(world):
    def flow():
        answer = allow(pay.call(answered("amount"), "USD"))
        return [attempt(pay, 100, "USD"), pay(answer["amount"], "USD")]

    run = world.start(flow)
    with pytest.raises(InvalidAnswer, match="amount"):
        world.approve(run)
    assert world.approve(run, answer={"amount": 60}).result == ["denied", 60]


def test_the_whole_answer_can_be_the_arguments(world):
    def flow():
        answer = suspend_for("?", YES_OR_NO, connectors=[pay.call(answered())])
        return [attempt(pay, 5, "USD"), pay(answer["amount"])]

    assert world.approve(world.start(flow), answer={"amount": 5}).result == ["denied", 5]


def test_of_three_parallel_invoices_only_the_approved_one_is_paid(world, log):
    run = world.start(
        lambda: parallel({str(n): lambda n=n: [allow("pay"), pay(n)] for n in (1, 2, 3)})
    )

    def others():
        return [
            (g.pk, g.suspension_id, g.requested_by)
            for k, g in sorted(world.gates(run).items())
            if k != "2"
        ]

    before = others()
    world.approve(run, "2")
    assert (log, others()) == ([("paid", 2, "EUR")], before)


def test_in_a_loop_each_pass_needs_its_own_approval(world, log):
    run = world.approve(world.start(lambda: [[allow(pay.call(1)), pay(1)] for _ in range(3)]))
    assert (len(log), world.gate(run).resume_count) == (1, 1)


def test_grants_pass_down_to_branches_and_never_up_or_across(world):
    def down():
        allow("pay")
        return parallel(a=lambda: attempt(pay, 1), b=lambda: attempt(pay, 2))

    def up():
        results = parallel(a=lambda: allow("pay"), b=lambda: attempt(pay, 1))
        return [results["b"], attempt(pay, 2)]

    assert world.approve(world.start(down)).result == {"a": 1, "b": "denied"}
    assert world.approve(world.start(up)).result == ["denied", "denied"]


@pytest.mark.parametrize("later", [allow, lambda: parallel(beneath=allow)], ids=["on", "beneath"])
def test_a_later_gate_retires_unspent_grants(world, later):
    run = world.approve(world.start(lambda: [allow("pay"), later(), attempt(pay, 1)][-1]))
    assert world.approve(run, by=world.second).result == "denied"


def test_a_timer_retires_nothing(world, clock):
    run = world.approve(world.start(lambda: allow("pay") or sleep(5) or pay(1)))
    clock.shift(6)
    world.sweep()
    assert world.advance(run).result == 1


def test_the_grant_is_durably_spent_before_the_body_starts(transactional_db, world):
    @connector("look")
    def look():
        return elsewhere(lambda: Grant.objects.get().spent_at is not None)

    assert world.approve(world.start(lambda: allow(look) or look())).result is True


def test_no_call_starts_after_a_cancel(world, log):
    def flow():
        allow("pay")
        cancel_run(run, actor=world.operator)
        pay(1)

    run = world.start(flow)
    assert (world.approve(run).status, log, Grant.objects.get().spent_at) == ("cancelled", [], None)


def test_a_call_under_way_at_a_cancel_still_records_how_it_ended(world):
    slow = connector("slow")(lambda: cancel_run(run, actor=world.operator) and "paid")
    run = world.start(lambda: allow(slow) or slow())
    assert (world.approve(run).status, run.result) == ("cancelled", None)
    assert world.events(run, "call_completed")[0].data["result"] == "paid"


@pytest.mark.parametrize(("done", "result"), [(True, "receipt"), (False, "not sent")])
def test_a_death_mid_call_stalls_until_an_operator_settles_it(world, clock, log, done, result):
    send = failing(WorkerDied())

    def flow():
        allow(send)
        try:
            return send()
        except StepFailed as error:
            return error.message

    run = world.start(flow)
    with pytest.raises(RunConflict):
        settle_run(run, actor=world.operator, done=True, comment="Too early")
    dies(world.approve, run)
    clock.shift(31)
    world.sweep()
    with pytest.raises(RunConflict, match="Settle that call"):
        resume_run(run, actor=world.operator)
    assert (world.advance(run).status, run.cause) == ("stalled", "outcome_unknown")

    with pytest.raises(Forbidden):
        settle_run(run, actor=world.requester, done=True, comment="Mine")
    settle_run(run, actor=world.operator, done=done, result="receipt", comment="not sent")
    assert (world.advance(run).result, len(log)) == (result, 1)


def test_an_idempotent_call_is_repeated_under_the_same_key(world, clock, log):
    send = failing(WorkerDied(), idempotent=True)
    run = world.start(lambda: allow(send) or send())
    dies(world.approve, run)
    clock.shift(31)
    assert world.advance(run).result == "sent" and log == [log[0]] * 2


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_call_that_raised_can_be_made_again_only_if_it_is_idempotent(world, log, idempotent):
    send = failing(OSError("timeout"), idempotent=idempotent)

    def flow():
        allow(send)
        with suppress(StepFailed):
            send()
        return [attempt(send, "something else"), attempt(send), attempt(send)]

    run = world.approve(world.start(flow))
    assert run.result == ["denied", "sent" if idempotent else "denied", "denied"]
    assert log == [log[0]] * (1 + idempotent)


def test_a_result_that_cannot_be_kept_is_withheld_and_the_call_is_done(world):
    mint = connector("mint")(lambda: {"note": SECRET})
    run = world.approve(world.start(lambda: allow(mint) or [mint()]))
    assert (run.status, run.result) == ("completed", [None])
    assert "secret" in world.events(run, "call_completed")[0].data["withheld"]


def test_workflow_code_cannot_roll_a_spent_grant_back(world, log):
    def flow():
        allow(pay.call(10))
        for _ in range(3):
            with suppress(ValueError), transaction.atomic():
                pay(10)
                raise ValueError

    run = world.approve(world.start(flow))
    assert (run.status, log) == ("stalled", []) and "transaction.atomic" in run.error


def test_an_open_grant_serves_a_call_that_the_whole_answer_does_not_fit(world):
    run = world.start(lambda: [allow(pay.call(answered()), "pay"), pay(7), attempt(pay, 8), pay(5)])
    assert world.approve(run, answer={"amount": 5}).result[1:] == [7, "denied", 5]


def test_a_call_that_only_made_a_generator_has_failed(world):
    def later():
        yield

    forgetful = connector("forgetful")(lambda: later())
    assert "never ran" in world.approve(world.start(lambda: allow(forgetful) or forgetful())).error


@pytest.mark.parametrize("entry", ["pay", pay.call(1)], ids=["by name", "exact"])
def test_an_approved_call_cannot_be_made_twice(world, log, entry):
    run = world.approve(world.start(lambda: allow(entry) or [pay(1), attempt(pay, 1)]))
    assert (run.result, len(log)) == ([1, "denied"], 1)


def test_a_gate_on_an_earlier_sibling_retires_the_grant_at_once(world, log):
    world.approve(world.start(lambda: [allow("pay"), parallel(a=allow, b=lambda: pay(1))]))
    assert log == []
