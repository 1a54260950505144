"""Questions, callbacks and children on Stuck."""

from datetime import timedelta

from approvals.access import access_of
from approvals.accounts.deactivation import deactivate_account, reactivate_account
from approvals.accounts.groups import create_group
from approvals.accounts.permissions import permit
from approvals.restores import holds
from approvals.runs import cancel_run, offered, retry_run
from approvals.sdk import Review
from approvals.stuck.detection import StuckRuns, find_stuck
from approvals.stuck.reasons import Reason
from portal.ops.restore_report import report
from tests.support.runs.corrections import answer, settle
from workflows import signals
from workflows.models import Run
from workflows.sdk import (
    ChildFailed,
    ask,
    child_run,
    parallel,
    step,
    suspend_for,
    wait_for_callback,
)


def listed(access=None, run=None):
    return [(found.run.workflow.name, found.reason) for found in find_stuck(access, run=run)]


def test_waiting_long_for_an_answer_a_callback_or_a_child_is_not_stuck(world, clock):
    world.define(lambda: ask({}, {}), "asks")
    world.start(lambda: parallel(a=lambda: child_run("asks", {}), b=lambda: wait_for_callback("b")))
    settle(world)
    clock.shift(timedelta(days=90))
    assert listed() == []


def test_a_question_that_nobody_can_answer_says_why(world):
    create_group("empty", actor="test")
    run = world.start(lambda: ask({}, {}, to=["viewer", "bot", "empty", "nobody"]))
    assert listed() == []
    deactivate_account(world.viewer, actor="test")
    (found,) = find_stuck(None, run=run)
    assert (found.reason, found.question) == (Reason.NOBODY_TO_ANSWER, run.questions.get())
    assert found.why == (
        "Nobody can answer it. It is for bot (an automation), empty (a group with no active "
        "person), nobody (no account or group has this name), viewer (deactivated)."
    )
    assert listed(access_of(world.outsider)) == []
    reactivate_account(world.viewer, actor="test")
    assert listed() == []


def test_a_question_that_could_not_be_filed_is_listed_until_the_sweep_files_it(world):
    def fail(**_):
        raise RuntimeError

    signals.gates_changed.connect(fail)
    try:
        run = world.start(world.define(lambda: ask({}, {}), "asks"))
    finally:
        signals.gates_changed.disconnect(fail)
    assert listed() == [("asks", Reason.UNFILED_QUESTION)]
    world.sweep()
    assert listed() == []
    assert answer(world, run, 1).result == 1


def test_every_run_above_a_stuck_child_is_listed_to_those_who_may_view_both(world):
    world.define(lambda: suspend_for({}, review=Review(quorum=9)), "leaf")
    world.define(lambda: child_run("leaf", {}), "middle")
    both = {name: lambda: child_run("middle", {}) for name in "ab"}
    top = world.start(world.define(lambda: parallel(both), "top"))
    settle(world)

    assert StuckRuns(None).counts[Reason.STUCK_CHILD] == 3
    (found,) = find_stuck(None, run=top)
    assert (found.reason, found.gates, found.child.parent) == (Reason.STUCK_CHILD, 2, top)
    (found,) = find_stuck(None, run=found.child)
    assert found.why == "It waits for a child run that is stuck (Too few eligible people)."
    permit(world.outsider, ["view"], [top.workflow, found.child.workflow], actor="test")
    assert listed(access_of(world.outsider)) == [("leaf", Reason.TOO_FEW_PEOPLE)] * 2

    for leaf in Run.objects.filter(workflow__name="leaf"):
        cancel_run(leaf, actor=world.operator)
    settle(world)
    assert Reason.STUCK_CHILD not in dict(map(reversed, listed()))


def test_a_childs_failure_is_listed_only_as_its_parents(world):
    broken = [True]

    @step
    def post():
        assert not broken

    def careful():
        try:
            return child_run("posts", {})
        except ChildFailed:
            return "skipped"

    world.define(lambda: post(), "posts")
    world.start(careful)
    careless = world.start(world.define(lambda: child_run("posts", {}), "careless"))
    settle(world)
    assert listed() == [("careless", Reason.FAILED)]
    assert offered(access_of(world.operator), careless.children.get()) == []
    broken.clear()
    retry_run(careless, actor=world.operator)
    settle(world, careless)
    assert (careless.status, listed()) == ("completed", [])


def test_after_a_restore_a_lost_callback_is_pointed_out_and_a_new_child_is_held(world):
    world.define(lambda: suspend_for({}), "child")
    world.start(world.define(lambda: wait_for_callback("bank"), "waits"))
    parent = world.start(lambda: [suspend_for({}), child_run("child", {})])
    holds.hold_everything(actor="test")
    assert "waits for the callback bank" in "\n".join(report())
    world.approve(parent)
    assert ("child", Reason.HELD) in listed()
