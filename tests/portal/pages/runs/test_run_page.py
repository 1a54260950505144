import json
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from approvals.audit.retention import purge_run
from approvals.outside_engines.reports import report
from approvals.runs import cancel_run, retry_run, start_run
from approvals.sdk import Review
from approvals.stuck.detection import find_stuck
from approvals.stuck.reasons import Reason
from portal.pages.runs.diagram.from_journal import from_journal
from portal.pages.runs.diagram.from_suspensions import from_suspensions
from portal.pages.runs.diagram.nodes import Fork
from portal.web.links import gate_path, run_path
from tests.support.runs import scenes
from tests.support.runs.outside_engine import SAMPLES
from tests.support.runs.scenes import echo, gate
from tests.support.world import SECRET
from workflows.primitives.middleware import RefuseWait
from workflows.sdk import Unretainable, parallel, sleep, step, suspend_for


def outline(lane):
    return [
        {f"{b.name} {b.state}": outline(b) for b in member.members}
        if isinstance(member, Fork)
        else f"{member.kind} {member.state}"
        for member in lane.members
    ]


def test_branches_nest_and_each_says_where_it_stands(world):
    assert outline(from_journal(scenes.nested(world)).main) == [
        "step done",
        "clock done",
        {
            "legal waiting": ["gate waiting"],
            "regions waiting": [
                {"eu done": ["step done", "gate done"], "us waiting": ["step done", "gate waiting"]}
            ],
            "soak waiting": ["timer waiting"],
            "publish waiting": ["step waiting"],
        },
    ]


def test_the_page_links_gates_and_tells_of_timers_retries_and_input(world, visit, read):
    run = scenes.nested(world)
    text = read(run, by=world.reviewer)
    for expected in (
        "Waiting for 2 decisions and 2 timers",
        "Licences You can decide",
        "Approved by reviewer",
        "The canary looks fine.",
        "Wait 2 hours",
        "ConnectionError: The registry did not answer.",
        "Tries again",
        "Version 1.4",
        "reviewer approved Roll out to eu",
    ):
        assert expected in text
    assert "You can decide" not in read(run, by=world.requester)
    page = visit(world.viewer).get(reverse("run", args=["rollout", run.run_id]))
    assert gate_path(world.gate(run, "legal")) in page.text
    assert run.key not in page.text


def test_a_finished_run_shows_its_call_and_result_and_stops_polling(world, visit, read):
    run = scenes.paid(world)
    assert "Call payments Made" in read(run)
    assert "Result Receipt paid 10" in read(run)
    assert "hx-get" not in visit(world.viewer).get(run_path(run)).text


def test_a_denied_call_says_why_in_the_picture_and_in_the_history(world, read):
    run = scenes.denied(world)
    why = "payments has no grant: the approval allows it only with other arguments."
    assert f'Not made · just now order: "A-1", amount: 900 {why}' in read(run)
    assert f"A call to payments was denied {why}" in read(run, "/history")


def test_a_call_from_inside_a_step_is_drawn_on_that_branch(world, read):
    @step
    def sneaks():
        return scenes.pay("A-1", 1)

    run = world.start(lambda: parallel(a=gate("Other"), b=sneaks))
    assert outline(from_journal(run).main) == [
        {"a withdrawn": ["gate withdrawn"], "b failed": ["denial failed", "step failed"]}
    ]
    assert "was called inside a step" in read(run)


def test_attempts_are_one_node_whose_page_has_each(world, clock, read):
    tries = []

    @step(retries=3)
    def flaky():
        tries.append(1)
        if len(tries) < 3:
            raise OSError(f"try {len(tries)}")
        return {"rows": 7}

    run = world.start(lambda: flaky())
    for _ in range(2):
        clock.shift(5)
        world.sweep()
    assert "flaky Done on attempt 3" in read(run)
    assert re.search("try 1.*try 2.*Rows 7", read(run, "/events/2"))


def test_a_retried_join_is_drawn_as_open_again(world):
    broken = [True]

    @step
    def fragile():
        assert not broken

    run = world.start(lambda: parallel(a=gate("Again"), b=fragile))
    broken.clear()
    retry_run(run, actor=world.operator)
    assert outline(from_journal(world.advance(run)).main) == [
        {"a waiting": ["gate withdrawn", "gate waiting"], "b done": ["step done"]}
    ]


def test_rejections_expiries_refusals_and_quorums_are_told(world, clock, read):
    def refused():
        with pytest.raises(Unretainable):
            suspend_for({"token": SECRET})

    branches = {
        "no": gate("No"),
        "late": gate("Late", timeout=5),
        "two": gate("Two", review=Review(quorum=2)),
        "secret": refused,
    }
    run = world.start(lambda: parallel(branches, return_exceptions=True))
    world.reject(run, "no", comment="Too dear.")
    world.approve(run, "two")
    clock.shift(6)
    world.sweep()
    text = read(run)
    for expected in ("Rejected by reviewer", "Too dear.", "Late Expired", "1 of 2", "Refused"):
        assert expected in text
    assert SECRET not in text


def test_a_stalled_run_says_who_can_mend_it_and_that_its_worker_stopped(world, read):
    text = read(scenes.outcome_unknown(world))
    assert "bank-transfer Outcome unknown" in text
    assert "Someone who manages this workflow (operator) can fix this" in text
    assert "Its worker stopped, and the run was taken back" in text


def freeze(wait):
    raise RefuseWait("There is a change freeze.")


def test_a_wait_that_middleware_refused_is_drawn_where_the_run_stalled(world, settings, read):
    settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE = [f"{__name__}.freeze"]
    run = world.start(lambda: parallel(a=lambda: echo(1), b=gate("Deploy")))
    assert outline(from_journal(run).main)[0]["b failed"] == ["unadmitted failed", "stall failed"]
    assert "There is a change freeze." in read(run)


def test_every_sample_summary_is_drawn(world, read):
    workflow = scenes.outside(world).workflow
    for path in sorted(SAMPLES.glob("*.json")):
        summary = json.loads(path.read_text()) | {"runId": path.stem}
        gates = report(workflow, path.stem, summary, actor=world.bot)
        text = read(workflow.runs.get(run_id=path.stem))
        assert all(f"Gate {gate.title}" in text for gate in gates)


def test_users_text_stays_text(world, visit):
    nasty = '<img src=x>"/1\u202e'
    run = world.start(
        lambda text: parallel({text: lambda: gate(text)(), "b": lambda: echo(text)}), text=nasty
    )
    cancel_run(run, actor=world.operator, reason=nasty)
    step_seq = world.events(run, "step_completed")[0].seq
    for suffix in ("", "/history", "/parts/1", "/parts/1-1", f"/events/{step_seq}"):
        page = visit(world.viewer).get(run_path(run) + suffix).text
        assert "<img src=x" not in page
        assert "\u202e" not in page
        assert "[U+202E]" in page


@pytest.mark.parametrize(
    "value",
    ['é\\"\n' * 9000, [1.5e300] * 9000, [10**4000] * 3, {"k" * 7000: 1}, [None] * 9000],
    ids=["text", "floats", "integers", "key", "nulls"],
)
def test_a_large_result_is_previewed(world, read, value):
    assert "Step echo Done" in read(world.start(lambda: echo(value) and None))


def test_a_long_run_shows_its_ends_and_links_to_the_rest(world, read):
    run = scenes.long(world, 130)
    text = read(run)
    assert re.search('"row-2" 120 more .*"row-129" Gate Switch over', text)
    pages = read(run, "/parts/main") + read(run, "/parts/main?page=2")
    assert re.findall(r'"row-(\d+)"', pages) == [str(n) for n in range(130)]


def test_a_wide_run_shows_the_branches_that_still_wait(world, read):
    run = scenes.wide(world, 30)
    for n in range(3):
        world.approve(run, f"invoice-{n}")
    text = read(run)
    assert "30 branches side by side 27 waiting, 3 done invoice-3 " in text
    assert "18 more: show all 30" in text
    assert len(re.findall(r"invoice-\d+", read(run, "/parts/1"))) == 30


def test_deep_branches_are_a_link_away(world, read):
    def deep(levels=100):
        return parallel(x=lambda: deep(levels - 1)) if levels else sleep(60)

    run = world.start(deep)
    assert "Show them" in read(run)
    assert "Wait 1 minute" in read(run, "/parts/100")


def test_a_larger_run_takes_no_more_queries(world, visit):
    client, counted = visit(world.reviewer), []
    for run in (scenes.wide(world, 2), scenes.wide(world, 40)):
        with CaptureQueriesContext(connection) as queries:
            client.get(run_path(run))
        counted.append(len(queries))
    assert counted[0] == counted[1]


def test_an_outside_run_is_drawn_from_its_waits_and_redemptions(world, read):
    run = scenes.outside(world)
    assert [found.reason for found in find_stuck(None)] == [Reason.GRANT_DENIED]
    assert "send Not allowed" in read(run)
    later = {"status": "suspended", "suspended": [["ship"]], "requestedBy": "requester"}
    report(run.workflow, run.run_id, later, actor=world.bot)
    assert outline(from_suspensions(run).main) == [
        {
            "legal unknown": ["gate done", "call done", "denial failed"],
            "tax withdrawn": ["gate withdrawn"],
        },
        "gate waiting",
    ]
    assert find_stuck(None) == []


def test_a_stalled_outside_run_points_to_its_engine(world, read):
    run = scenes.outside(world)
    report(run.workflow, run.run_id, {"status": "stalled"}, actor=world.bot)
    text = read(run, by=world.operator)
    assert "Whoever runs the engine that reported it can fix this" in text
    assert "Resume" not in text


def test_a_purged_run_keeps_who_decided(world, visit, read):
    run = scenes.paid(world)
    assert purge_run(run.pk, before=timezone.now(), actor="operator", forget=lambda run: None)
    text = read(run, by=world.operator)
    assert "content was removed" in text
    assert "Approved by reviewer" in text
    assert "payments Grant used" in text
    assert visit(world.viewer).get(f"{run_path(run)}/events/1").status_code == 404


def test_polling_answers_only_with_news(world, visit, clock):
    clock.move_to(timezone.now().replace(second=0))
    run, _ = start_run(world.define(scenes.refund), {"amount": 10}, actor=world.requester)
    client = visit(world.viewer)
    page = client.get(run_path(run))
    assert "Waiting for a worker" in page.text
    address = re.search('hx-get="([^"]+)"', page.text)[1]
    assert client.get(address).status_code == 204
    world.advance(run)
    assert "The run is now suspended." in client.get(address).text
    client.logout()
    assert client.get(address, headers={"HX-Request": "true"})["HX-Refresh"] == "true"


def test_every_page_of_a_run_is_a_404_to_an_outsider(world, visit, client):
    run = scenes.nested(world)
    for suffix in ("", "/live", "/history", "/parts/main", "/events/1", "/cancel"):
        assert visit(world.outsider).get(run_path(run) + suffix).status_code == 404
    assert client.get(run_path(run)).status_code == 302
    for suffix in ("/parts/9", "/events/999999999", "/events/" + "9" * 30, "%00"):
        assert visit(world.viewer).get(run_path(run) + suffix).status_code == 404
    assert visit(world.viewer).get(f"{run_path(run)}/history?page=x").status_code == 200


def test_every_event_has_a_page(world, read):
    for run in (scenes.nested(world), scenes.denied(world), scenes.outcome_unknown(world)):
        for event in world.events(run):
            assert f"Event {event.seq} as JSON" in read(run, f"/events/{event.seq}")
