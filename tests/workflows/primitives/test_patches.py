import pytest

from tests.support.effects import note
from workflows import actions
from workflows.runtime.executor import divergence
from workflows.sdk import parallel, patched, step, suspend_for


def old():
    suspend_for("first")
    note("old")
    suspend_for("second")


def new():
    suspend_for("first")
    note("new" if patched("fee") else "old")
    suspend_for("second")
    return patched("fee")


def cleaned_up():
    suspend_for("first")
    note("new")
    suspend_for("second")


@pytest.fixture
def runs(world):
    """One run before the patch's place and one past it, with the patch just deployed."""
    workflow = world.define(old, "flow")
    before, past = world.start(workflow), world.approve(world.start(workflow))
    world.define(new, "flow")
    return before, past


def test_only_a_run_that_had_passed_the_point_takes_the_old_code(world, log, runs):
    before, past = runs
    assert world.approve(past, by=world.second).result is False
    assert world.approve(world.approve(before), by=world.second).result is True
    assert log == ["old", "new"]


def test_the_call_can_go_once_no_run_needs_the_old_code(world, runs):
    before, past = runs
    world.approve(before)
    met = set()
    assert (divergence(past, met), divergence(before, met)) == (None, None)
    assert met == {("fee", False), ("fee", True)}
    world.define(cleaned_up, "flow")
    assert divergence(before) is None
    assert "other arguments" in divergence(past)


def test_checking_a_run_records_no_patch(world):
    run = world.start(world.define(lambda: parallel(a=lambda: suspend_for("a")), "flow"))
    world.define(lambda: parallel(a=lambda: suspend_for("a")) and patched("x"), "flow")
    assert divergence(run) is None
    assert not world.events(run, "patch_applied")


def test_two_patches_at_one_place_are_told_apart(world):
    def flow(names):
        return lambda: [[patched(name) for name in names], suspend_for("x")][0]

    run = world.start(world.define(flow("a"), "flow"))
    world.define(flow("ba"), "flow")
    assert world.approve(run).result == [False, True]


def test_a_branch_that_had_ended_has_passed_its_last_line_and_its_parent_agrees(world, log):
    def flow(extra):
        return lambda: [parallel(a=extra, b=lambda: suspend_for("b")), extra()][1]

    run = world.start(world.define(flow(lambda: None), "flow"))
    world.define(flow(lambda: patched("x") and note("new")), "flow")
    assert (world.approve(run).result, log) == (False, [])


def failing_once():
    errors = [OSError()]

    @step
    def flaky():
        if errors:
            raise errors.pop()

    return flaky


def test_a_branch_that_failed_just_before_a_patch_has_not_passed_it(world):
    flaky = failing_once()
    run = world.start(lambda: parallel(a=lambda: flaky() or patched("x")))
    actions.retry(run.pk, actor="operator")
    assert world.advance(run).result == {"a": True}


def test_branches_that_ended_before_or_after_a_retry_have_passed_their_last_lines(world):
    flaky = failing_once()

    def flow(last):
        return lambda: parallel(
            before=last,
            after=lambda: flaky() or (note(1) and last()),
            gate=lambda: suspend_for("x"),
        )

    run = world.start(world.define(flow(dict), "flow"))
    actions.retry(run.pk, actor="operator")
    world.advance(run)
    world.define(flow(lambda: patched("x")), "flow")
    assert world.approve(run).result == {"before": False, "after": False, "gate": {}}
