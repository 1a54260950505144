import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.gates import assignment
from approvals.gates.decisions import request_changes
from approvals.questions import answer
from tests.support.runs.invoices import BILL, invoice, start_batch

from .support import ask, ask_two, ok, refusal


def run_ids(caller, path, **query):
    return [row["runId"] for row in ok(caller.get(path, **query))["results"]]


def test_filters_narrow_what_the_caller_may_view(world, api):
    world.approve(world.start(ask, run_id="done"))
    world.start(ask, run_id="open")
    world.start(world.define(ask_two, version=2), run_id="other")
    viewer = api("viewer")

    assert run_ids(viewer, "/runs", status="", workflow="") == ["other", "open", "done"]
    assert run_ids(viewer, "/runs", status="Suspended ", workflow="ask") == ["open"]
    assert run_ids(viewer, "/runs", version=2) == ["other"]
    assert run_ids(viewer, "/runs", workflow="nothing") == []
    assert run_ids(viewer, "/approvals", status="pending") == ["other", "open"]
    assert run_ids(viewer, "/approvals", status="rejected,approved") == ["done"]
    assert run_ids(viewer, "/approvals", status=["approved", "expired"]) == ["done"]
    assert run_ids(viewer, "/approvals", workflow="ask", runId="open") == ["open"]
    assert run_ids(viewer, "/approvals", workflow="ask", runId="other") == []
    assert run_ids(api("outsider"), "/runs") == run_ids(api("outsider"), "/approvals") == []


@pytest.mark.parametrize(("path", "status"), [("/runs", "suspended"), ("/approvals", "pending")])
def test_paging_neither_repeats_nor_skips_while_rows_come_and_go(world, api, path, status):
    runs = [world.start(ask, run_id=str(number)) for number in range(4)]
    first = ok(api("viewer").get(path, limit=2, status=status))
    world.approve(runs[3])
    world.start(ask)
    second = ok(api("viewer").get(first["next"]))
    assert [row["runId"] for row in first["results"] + second["results"]] == ["3", "2", "1", "0"]
    assert second["next"] is None


@pytest.mark.parametrize("base", ["https://testserver", "https://not-the-host-header.example"])
def test_the_next_link_has_the_public_address_behind_a_proxy(world, api, settings, base):
    settings.COUNTERSIGN_BASE_URL = base
    world.start(ask)
    world.start(ask)
    assert ok(api("viewer").get("/runs", limit=1))["next"].startswith(f"{base}/api/v1/runs?")


@pytest.mark.parametrize("path", ["/runs", "/approvals"])
def test_a_longer_list_takes_no_more_queries(world, api, path):
    def queries():
        world.approve(world.start(ask))
        assignment.claim(world.gate(world.approve(world.start(ask_two))), actor=world.second)
        viewer = api("viewer")
        with CaptureQueriesContext(connection) as captured:
            ok(viewer.get(path))
        return len(captured)

    assert queries() == queries() == queries()


@pytest.mark.parametrize("path", ["/runs", "/approvals", "/questions"])
def test_revisions_questions_and_children_take_no_more_queries(world, api, path):
    def queries():
        start_batch(world)
        run = world.start(invoice, bill=BILL)
        request_changes(world.gate(run), actor=world.reviewer, comment="No.")
        answer(world.advance(run).questions.get(), actor=world.requester, answer=BILL)
        world.advance(run)
        viewer = api("viewer")
        with CaptureQueriesContext(connection) as captured:
            ok(viewer.get(path))
        return len(captured)

    assert queries() == queries()


def test_a_bad_query_names_its_parameter(api):
    for path, name in [
        ("/runs?status=open", "status"),
        ("/runs?staus=failed", "staus"),
        ("/runs?version=" + "9" * 30, "version"),
        ("/runs?cursor=" + "9" * 30, "cursor"),
        ("/runs?limit=501", "limit"),
        ("/runs?workflow=a&workflow=b", "workflow"),
        ("/runs?workflow=a%00", "workflow"),
        ("/runs?" + "a&" * 20_000, "too many"),
        ("/approvals?runId=%00", "runId"),
        ("/approvals?cursor=7", "cursor"),
    ]:
        response = api("viewer").get(path)
        assert refusal(response) == (400, "invalid_request")
        assert name in response.json()["detail"]
