from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.access import access_of
from approvals.accounts.permissions import permit
from approvals.gates.assignment import add_comment
from approvals.gates.eligibility import eligible_people
from approvals.models import Approval
from approvals.runs import cancel_run, start_run
from approvals.sdk import GrantDenied, Review, connector
from approvals.stuck.detection import StuckRuns, find_stuck
from approvals.stuck.reasons import Reason
from workflows import signals
from workflows.runtime import leases, registry
from workflows.sdk import parallel, sleep, step, suspend_for


@connector("pay")
def pay():
    return "paid"


@step
def tidy():
    return "tidied"


def gate_with(**review):
    def gated():
        return suspend_for({}, review=Review(**review))

    return gated


def only(run=None):
    (found,) = find_stuck(None, run=run)
    return found


def test_runs_that_wait_for_a_person_or_a_timer_are_not_stuck(world, clock):
    world.start(gate_with())
    world.start(lambda: sleep(3600))
    clock.shift(600)
    assert find_stuck(None) == []
    assert StuckRuns(None).counts == dict.fromkeys(Reason, 0)


def test_a_blocked_gate_is_stuck_until_the_name_is_known(world):
    run = world.start(gate_with(exclude=["newcomer"]))
    found = only()
    assert (found.run, found.reason, found.approval) == (run, Reason.BLOCKED, world.gate(run))
    assert "newcomer" in found.why
    assert found.remedy.who == "An administrator"
    world.person("newcomer")
    world.sweep()
    assert find_stuck(None) == []


def test_a_quorum_counts_votes_cast_and_leaves_out_the_requester(world):
    run = world.start(gate_with(quorum=4))
    assert only().why == "It needs 4 different people. Only 3 can decide it."
    world.approve(run)
    assert only().why == (
        "It needs 4 different people. 1 has approved, and only 2 more can decide it."
    )
    world.person("fourth", groups=["reviewers"])
    assert find_stuck(None) == []


def test_a_vote_stops_counting_when_its_voter_leaves(world):
    run = world.approve(world.start(gate_with(quorum=3)))
    assert find_stuck(None) == []
    world.reviewer.is_active = False
    world.reviewer.save()
    assert only(run).why == "It needs 3 different people. Only 2 can decide it."


def test_a_group_with_no_reviewer_in_it_is_named(world):
    world.start(gate_with(groups=["viewers"]))
    assert only().why == "It needs one person from viewers. Nobody can decide it."


def test_a_vote_on_one_distinct_gate_can_leave_another_short(world):
    run = world.start(
        lambda: parallel(a=gate_with(distinct=True), b=gate_with(distinct=True, quorum=3))
    )
    assert find_stuck(None) == []
    world.approve(run, "a")
    assert (only().reason, only().approval) == (Reason.TOO_FEW_PEOPLE, world.gate(run, "b"))


def test_it_agrees_with_eligibility_on_every_kind_of_gate(world):
    world.person("lawyer", groups=["legal", "reviewers"])
    for quorum in (1, 2, 4, 5):
        for terms in ({}, {"groups": ["Legal"]}, {"exclude": ["lawyer", "second@example.com"]}):
            for person in (None, "lawyer"):
                world.start(gate_with(quorum=quorum, **terms), on_behalf_of=person)
    people = eligible_people(Approval.objects.all())
    short = {gate.run_id for gate, able in people.items() if len(able) < gate.quorum}
    assert 0 < len(short) < len(people)
    assert StuckRuns(None).runs[Reason.TOO_FEW_PEOPLE] == short


def test_a_run_with_many_overdue_gates_is_listed_once(world, request):
    run = world.start(lambda: parallel({name: gate_with(sla=60) for name in "abc"}))
    clock = request.getfixturevalue("clock")  # Only now: gates of one instant have no order.
    assert find_stuck(None) == []
    clock.shift(61)
    assert (only().reason, only().gates) == (Reason.OVERDUE, 3)
    world.approve(run, "a")
    assert (only().approval, only().gates) == (world.gate(run, "b"), 2)


def test_a_stalled_run_says_its_cause(world):
    run = world.start(gate_with())
    world.define(lambda: tidy(), "gated")
    world.approve(run)
    found = only()
    assert (found.reason, found.cause, found.why) == (Reason.STALLED, "diverged", run.error)
    assert found.remedy.permission == "manage"


def test_a_run_that_failed_for_a_denial_drops_off_after_a_week(world, clock):
    world.start(lambda: pay())
    assert only().reason == Reason.GRANT_DENIED
    assert only().why.startswith("pay has no grant")
    clock.shift(timedelta(days=7, seconds=1))
    assert find_stuck(None) == []


@pytest.mark.parametrize(
    ("then", "stuck"), [(lambda: None, True), (tidy, False), (gate_with(), False)]
)
def test_a_live_run_is_stuck_while_a_denial_is_its_latest_news(world, then, stuck):
    def carries_on():
        with pytest.raises(GrantDenied):
            pay()
        then()
        sleep(3600)

    world.start(carries_on)
    assert [found.reason for found in find_stuck(None)] == [Reason.GRANT_DENIED] * stuck


def test_a_comment_does_not_hide_a_denial_and_a_cancel_ends_it(world):
    def denied():
        suspend_for({})
        with pytest.raises(GrantDenied):
            pay()
        sleep(3600)

    run = world.start(denied)
    gate = world.gate(run)
    world.approve(run)
    add_comment(gate, actor=world.viewer, text="What now?")
    assert only().reason == Reason.GRANT_DENIED
    cancel_run(run, actor=world.operator)
    assert find_stuck(None) == []


def test_a_run_that_no_worker_takes_is_stuck_after_a_minute(world, clock):
    run, _ = start_run(world.define(gate_with()), {}, actor=world.requester)
    assert find_stuck(None) == []
    clock.shift(61)
    assert (only().reason, only().cause) == (Reason.NO_WORKER, "")
    code = registry.definitions.pop("gated")
    assert only().cause == "version_missing"
    registry.definitions["gated"] = code
    world.advance(run)
    assert find_stuck(None) == []


def test_a_lapsed_lease_and_a_due_timer_are_stuck_while_no_sweep_runs(world, clock):
    held, _ = start_run(world.define(gate_with()), {}, actor=world.requester)
    leases.claim(held.pk)
    asleep = world.start(lambda: sleep(30))
    clock.shift(40)
    assert find_stuck(None) == []
    clock.shift(60)
    assert "worker that had it" in only(held).why
    assert "timer" in only(asleep).why
    assert only(asleep).since < timezone.now() - timedelta(seconds=60)
    world.sweep()
    assert find_stuck(None) == []


def test_a_gate_that_could_not_be_filed_is_stuck_until_the_sweep_files_it(world):
    def fail(**_):
        raise RuntimeError

    signals.gates_changed.connect(fail)
    try:
        world.start(gate_with())
    finally:
        signals.gates_changed.disconnect(fail)
    assert (only().reason, only().gates) == (Reason.UNFILED, 1)
    world.sweep()
    assert find_stuck(None) == []


def stick_every_way(world, clock):
    world.start(gate_with(quorum=9, sla=1, distinct=True))
    world.start(gate_with(exclude=["nobody-known"]))
    world.start(lambda: pay())
    world.start(lambda: sleep(1))
    clock.shift(120)


def test_people_see_only_what_they_may_view(world, clock):
    stick_every_way(world, clock)
    assert find_stuck(access_of(world.outsider)) == []
    seen = StuckRuns(access_of(world.viewer))
    assert (seen.total, len(seen.explain())) == (4, 5)
    assert seen.explain(limit=2) == seen.explain()[:2]
    permit(world.outsider, ["view"], [registry.get_workflow("lambda")], actor="test")
    reasons = [found.reason for found in find_stuck(access_of(world.outsider))]
    assert reasons == [Reason.NO_WORKER, Reason.GRANT_DENIED]


def test_more_stuck_runs_take_no_more_queries(world, clock):
    counted = []
    for _ in range(3):
        stick_every_way(world, clock)
        with CaptureQueriesContext(connection) as queries:
            find_stuck(None)
        counted.append(len(queries))
    assert len(set(counted)) == 1


def test_the_runbook_has_an_entry_for_each_reason():
    runbook = (Path(__file__).parents[4] / "docs/how-to/operate/fix-a-stuck-run.md").read_text()
    assert [reason for reason in Reason if f"\n## {reason.label}\n" not in runbook] == []
