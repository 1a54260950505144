from dataclasses import asdict
from datetime import timedelta

import pytest

from approvals.sdk import Review, connector
from tests.support.runs import older
from workflows.models import Event
from workflows.sdk import (
    Expired,
    NotInWorkflow,
    Rejected,
    current_run,
    last_decision,
    parallel,
    step,
    suspend_for,
)


def test_the_workflow_and_its_steps_know_their_run(world, settings):
    def flow():
        suspend_for(current_run())
        return step(lambda: asdict(current_run()))()

    settings.COUNTERSIGN_BASE_URL = "https://old.example"
    run = world.start(flow, run_id="a b/c", on_behalf_of="viewer")
    settings.COUNTERSIGN_BASE_URL = "https://new.example"
    assert world.approve(run).result == {
        "workflow": "flow",
        "id": "a b/c",
        "url": "https://old.example/workflows/flow/runs/a%20b/c/-",
        "started_by": "requester",
        "on_behalf_of": "viewer",
    }


@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_connector_can_name_its_approvers(world, is_format_1):
    @connector("ledger")
    def post():
        return asdict(last_decision())

    def flow():
        assert last_decision() is None
        suspend_for("x", connectors=[post], review=Review(quorum=2))
        parallel(a=lambda: None)
        return post()

    run = world.approve(world.start(flow))
    gate = world.gate(run)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(world, "advance", lambda run: run)
        world.approve(run, by=world.second, comment="Fine.")
    if is_format_1:
        (ended,) = world.events(run, "suspension_ended")
        del ended.data["approvalId"]
        Event.objects.filter(pk=ended.pk).update(data=ended.data)
        older.upgrade()
    expected = {"deciders": ["reviewer", "second"], "comment": "Fine.", "approval_id": str(gate.pk)}
    assert world.advance(run).result == expected | {"rule": None}


def test_each_branch_has_its_own_and_an_expiry_is_no_decision(world, clock):
    def branch():
        try:
            suspend_for("x", timeout=60)
        except (Rejected, Expired):
            return (decision := last_decision()) and decision.deciders

    def flow():
        suspend_for("first")
        return [parallel(a=branch, b=branch), last_decision().deciders]

    run = world.reject(world.approve(world.start(flow)), "a", by=world.second)
    clock.shift(timedelta(seconds=61))
    world.sweep()
    assert world.advance(run).result == [{"a": ["second"], "b": None}, ["reviewer"]]


@pytest.mark.parametrize("call", [current_run, last_decision])
def test_outside_a_run_there_is_none(call):
    with pytest.raises(NotInWorkflow):
        call()
