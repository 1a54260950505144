import pytest

from approvals.gates.decisions import decide
from approvals.models import Approval
from tests.support.effects import note, pay
from tests.support.world import SECRET
from workflows import limits
from workflows.sdk import Rejected, parallel, sleep, step, suspend_for


def colour():
    return suspend_for("Which colour?", {"type": "string"})


def test_gates_answered_in_reverse_order_each_get_their_own_answer(world):
    run = world.start(lambda: parallel(first=colour, second=colour))
    assert world.approve(run, "second", answer="blue").status == "suspended"
    assert world.approve(run, "first", answer="red").result == {"first": "red", "second": "blue"}


def test_branches_take_turns_in_declared_order(world, log):
    def branch(name):
        return lambda: [note(f"{name} before"), colour(), note(f"{name} after")]

    world.start(lambda: parallel({"z": branch("z"), "a": branch("a")}))
    assert log == ["z before", "a before"]


def test_gates_that_end_nested_branches_are_filed_once_and_both_awaited(world):
    def nested():
        return parallel(eu=lambda: parallel(tax=colour), us=lambda: parallel(tax=colour))

    run = world.start(nested)
    assert sorted(a.step_path for a in run.approvals.all()) == [["eu", "tax"], ["us", "tax"]]
    assert world.approve(run, "us.tax", answer="b").status == "suspended"
    assert world.approve(run, "eu.tax", answer="a").result == {
        "eu": {"tax": "a"},
        "us": {"tax": "b"},
    }
    assert run.approvals.count() == 2


def test_a_dot_in_a_name_is_not_a_level(world):
    run = world.start(
        lambda: parallel({"a.b": colour, "a": lambda: parallel(b=colour), "a\\": colour})
    )
    assert set(world.gates(run)) == {"a\\.b", "a.b", "a\\\\"}


def test_when_a_branch_raises_the_waits_left_are_withdrawn_and_replay_agrees(world):
    def recover():
        try:
            parallel(a=lambda: parallel(deep=colour), b=colour, c=lambda: sleep(60))
        except Rejected as rejection:
            return [rejection.decided_by, colour()]

    run = world.reject(world.start(recover), "b")
    assert {a.step_key: a.status for a in run.approvals.all()} == {
        "a.deep": "withdrawn",
        "b": "rejected",
        "main": "pending",
    }
    assert run.suspensions.filter(state="open").count() == 1
    assert world.approve(run, by=world.second, answer="green").result == ["reviewer", "green"]


def test_an_answer_accepted_just_before_a_sibling_fails_still_takes_effect(world, log):
    def invoice():
        suspend_for("pay?", connectors=["pay"])
        pay(10)

    @step
    def approve_then_fail():
        decide(Approval.objects.get(), actor=world.reviewer, approve=True)
        raise ValueError("broken")

    run = world.start(lambda: parallel(a=invoice, b=approve_then_fail))
    assert (run.status, log) == ("failed", [("paid", 10, "EUR")])


def test_with_return_exceptions_siblings_go_on(world):
    def tolerant():
        results = parallel({"a": colour, "b": colour}, return_exceptions=True)
        return {name: type(result).__name__ for name, result in results.items()}

    run = world.reject(world.start(tolerant), "a")
    assert list(world.gates(run)) == ["b"]
    assert world.approve(run, answer="red").result == {"a": "Rejected", "b": "str"}


def test_no_branches_is_an_empty_result(world):
    assert world.start(lambda: parallel({})).result == {}


@pytest.mark.parametrize(
    ("branches", "cause"),
    [
        ({7: colour}, "must be text"),
        ({"": colour}, "empty"),
        ({"x" * 201: colour}, "200"),
        ({SECRET: colour}, "secret"),
        ({"a": "already called"}, "callable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_branch_is_refused_by_its_cause(world, branches, cause):
    run = world.start(lambda: parallel(branches))
    assert run.status == "failed" and cause in run.error and SECRET not in run.error


def test_endless_nesting_meets_the_limit_on_step_paths(world):
    def deeper():
        return parallel({"level" * 10: deeper})

    assert "1,000 bytes" in world.start(deeper).error


@pytest.mark.parametrize("concurrency", [0, -1, True, 2.0, "2", None, limits.CONCURRENCY + 1])
def test_a_concurrency_that_makes_no_sense_is_refused(world, log, concurrency):
    run = world.start(lambda: parallel({"a": lambda: note(1)}, concurrency=concurrency))
    assert "concurrency must be a whole number from 1 to 1,000" in run.error and not log


def test_a_concurrency_given_by_position_is_refused(world):
    assert (
        "concurrency by its name" in world.start(lambda: parallel({"a": lambda: note(1)}, 2)).error
    )


@pytest.mark.parametrize("given", [([int],), (int,), (int, int)])
def test_branches_without_names_are_refused(world, given):
    assert "needs named branches" in world.start(lambda: parallel(*given)).error


def test_a_branch_may_still_be_named_concurrency(world):
    run = world.start(lambda: parallel(concurrency=lambda: 1, other=lambda: 2))
    assert list(run.result.items()) == [("concurrency", 1), ("other", 2)]
