from approvals.accounts.permissions import permit
from tests.support.runs.invoices import start_batch

from .support import ok, run_path


def test_a_parent_and_its_children_name_each_other(world, api):
    run, viewer = start_batch(world, run_id="june"), api("viewer")
    summary = ok(viewer.get(run_path(run)))
    assert summary["parent"] is None
    assert summary["suspensionKinds"] == {"item 0": "child", "item 1": "child"}
    assert summary["suspensionTimers"] == ["item 0", "item 1"]

    children = ok(viewer.get(f"{run_path(run)}/children"))["results"]
    assert [child["parent"] for child in children] == [{"workflow": "batch", "runId": "june"}] * 2
    waits = ok(viewer.get(f"{run_path(run)}/waits"))["results"]
    assert [wait["child"] for wait in waits] == [
        {"workflow": "item", "runId": child["runId"]} for child in children
    ]

    world.reject(run.children.earliest("pk"))
    rejected = ok(viewer.get(f"{run_path(run)}/children", status="rejected"))["results"]
    assert [child["runId"] for child in rejected] == [children[0]["runId"]]


def test_children_of_a_workflow_that_the_caller_may_not_view_are_left_out(world, api):
    run = start_batch(world)
    permit(world.outsider, ["view"], [run.workflow], actor="test")
    assert ok(api("outsider").get(f"{run_path(run)}/children"))["results"] == []
