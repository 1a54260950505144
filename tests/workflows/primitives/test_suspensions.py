import json

import pytest
from django.db import connection

from approvals.gates.decisions import decide
from approvals.runs import resume_run
from tests.support.effects import note
from tests.support.runs import older
from tests.support.world import SECRET, YES_OR_NO
from workflows import limits
from workflows.errors import InvalidAnswer, SecretDetected
from workflows.models import Event, Suspension
from workflows.sdk import (
    Expired,
    NotInWorkflow,
    RefuseWait,
    Rejected,
    Unretainable,
    parallel,
    sleep,
    step,
    suspend_for,
)


def ask():
    return suspend_for({"refund": 10})


def test_a_wait_parks_the_run_and_later_returns_its_answer(world):
    run = world.start(ask)
    assert (run.status, run.lease_token, run.due_at) == ("suspended", "", None)
    run = world.approve(run, answer={"note": "fine"})
    assert (run.status, run.result) == ("completed", {"note": "fine"})


def test_one_event_retains_the_id_request_and_schema(world):
    run = world.start(ask)
    (event,) = world.events(run, "suspension_request")
    assert event.data["suspensionId"] == world.gate(run).suspension_id
    assert (event.data["request"], event.data["responseSchema"]) == (
        {"refund": 10},
        {"type": "object"},
    )
    assert all(len(event.workspace_root) == 64 for event in world.events(run))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"request": {"when": object()}}, "not JSON"),
        ({"request": float("inf")}, "not finite"),
        ({"request": "\ud800"}, "surrogate"),
        ({"request": "x" * 2**20}, "1 MiB"),
        ({"request": {"note": SECRET}}, "secret"),
        ({"response_schema": True}, "must be a JSON object"),
        ({"response_schema": {"type": "nothing"}}, "not a valid JSON Schema"),
        ({"response_schema": {"$ref": "file:///schema.json"}}, "never fetched"),
        ({"title": SECRET}, "secret"),
        ({"title": "a\0b"}, "NUL"),
        ({"connectors": [SECRET]}, "secret"),
        ({"connectors": [["pay"]]}, "Each entry"),
        ({"timeout": "soon"}, "timeout"),
        ({"timeout": float("inf")}, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_refused_wait_publishes_nothing_but_the_reason(world, arguments, cause):
    run = world.start(lambda: suspend_for(**{"request": {}} | arguments))
    assert run.status == "failed" and cause in run.error
    assert [e.type for e in world.events(run)] == ["run_started", "suspension_refused", "run_ended"]
    assert not Suspension.objects.exists()
    assert SECRET not in json.dumps([run.error, [event.data for event in world.events(run)]])


def test_a_caught_refusal_is_raised_again_on_replay(world):
    def fall_back():
        try:
            suspend_for({"note": SECRET})
        except Unretainable as refusal:
            return [type(refusal).__name__, suspend_for({"note": "withheld"})]

    assert world.approve(world.start(fall_back)).result == ["SecretDetected", {}]


def test_ids_are_stable_and_differ_between_waits_and_runs(world):
    def three():
        return parallel(a=ask, b=ask, c=lambda: suspend_for("other"))

    first, second = world.start(three), world.start(three)
    ids = {key: gate.suspension_id for key, gate in world.gates(first).items()}
    events = first.event_count
    resume_run(first, actor=world.operator)
    assert world.advance(first).event_count == events
    assert {key: gate.suspension_id for key, gate in world.gates(first).items()} == ids
    assert Suspension.objects.filter(run__in=[first, second]).count() == 6


def test_a_suspension_cannot_be_caught(world, log):
    def stubborn():
        try:
            ask()
        except BaseException:
            try:
                note("in except")
            except BaseException:
                return "swallowed"
        finally:
            try:
                note("in finally")
            except BaseException:
                log.append("raised again")

    run = world.start(stubborn)
    assert (run.status, run.result, log) == ("suspended", None, ["raised again"])


def test_an_error_raised_while_unwinding_a_suspension_is_ignored(world):
    def converts():
        try:
            ask()
        except BaseException as error:
            raise RuntimeError("converted") from error

    assert world.start(converts).status == "suspended"


@pytest.mark.parametrize("answer", [False, 0, "", [], {}, None], ids=repr)
def test_empty_values_are_answers(world, answer):
    run = world.approve(world.start(lambda: [suspend_for("?", {})]), answer=answer)
    assert json.dumps(run.result) == json.dumps([answer])


@pytest.mark.parametrize(
    ("answer", "error"), [({"n": 4}, InvalidAnswer), ({"n": 5, "note": SECRET}, SecretDetected)]
)
def test_a_bad_answer_is_not_kept_and_the_gate_stays_open(world, answer, error):
    run = world.start(lambda: suspend_for("?", {"properties": {"n": {"minimum": 5}}}))
    with pytest.raises(error):
        world.approve(run, answer=answer)
    assert world.gate(run).answer is None and not world.gate(run).votes.exists()
    assert world.approve(run, answer={"n": 5}).result == {"n": 5}


def test_an_answer_that_arrives_during_execution_is_not_lost(world):
    @step
    def meanwhile():
        waiting = Suspension.objects.get(step_key="a").approval
        decide(waiting, actor=world.reviewer, approve=True, answer={"n": 1})

    run = world.start(lambda: parallel(a=ask, b=meanwhile))
    assert (run.status, run.result) == ("completed", {"a": {"n": 1}, "b": None})


def test_the_decision_sets_approved_and_a_contradiction_is_refused(world):
    def gate():
        return suspend_for("?", YES_OR_NO | {"required": ["approved"]})

    run = world.start(gate)
    with pytest.raises(InvalidAnswer, match="contradicts"):
        world.approve(run, answer={"approved": False})
    with pytest.raises(InvalidAnswer, match="contradicts"):
        world.reject(run, answer={"approved": True})
    assert world.approve(run).result == {"approved": True}
    assert world.reject(world.start(gate), answer={"why": "no"}).result == {
        "why": "no",
        "approved": False,
    }


@pytest.mark.parametrize("schema", [{"type": "object"}, YES_OR_NO | {"required": ["ticket"]}])
def test_a_rejection_that_no_answer_can_carry_raises(world, schema):
    def caught():
        try:
            suspend_for("?", schema)
        except Rejected as rejection:
            return [rejection.decided_by, rejection.comment]

    assert world.reject(world.start(caught), comment="Too much").result == ["reviewer", "Too much"]
    assert world.reject(world.start(lambda: suspend_for("?", schema))).status == "rejected"


def test_a_timeout_raises_expired_and_is_never_consent(world, clock):
    def caught():
        try:
            return suspend_for("?", YES_OR_NO, timeout=60)
        except Expired:
            return "expired"

    runs = [world.start(caught), world.start(lambda: suspend_for("?", timeout=60))]
    clock.shift(50)
    world.sweep()
    assert [world.advance(run).status for run in runs] == ["suspended"] * 2
    clock.shift(11)
    world.sweep()
    assert [(world.advance(run).status, run.result) for run in runs] == [
        ("completed", "expired"),
        ("expired", None),
    ]
    assert [run.approvals.get().status for run in runs] == ["expired"] * 2


def test_a_timer_ends_by_itself_and_has_no_approval(world, clock):
    run = world.start(lambda: sleep(60) or "woke")
    resume_run(run, actor=world.operator)
    assert world.advance(run).status == "suspended" and not run.approvals.exists()
    clock.shift(61)
    world.sweep()
    assert world.advance(run).result == "woke"


def test_waits_work_only_in_the_workflow_function(world):
    with pytest.raises(NotInWorkflow):
        ask()
    run = world.start(lambda: step(ask)())
    assert run.status == "failed" and "not inside a step" in run.error


def test_the_limit_on_open_waits_is_exact(world):
    def many(count):
        parallel({str(n): lambda: sleep(60) for n in range(count)})

    assert world.start(many, count=limits.OPEN_WAITS).status == "suspended"
    over = world.start(many, count=limits.OPEN_WAITS + 1)
    assert over.status == "failed" and "1,000 open waits" in over.error
    assert not over.suspensions.filter(state="open").exists()


def test_the_journal_is_append_only(world):
    with pytest.raises(TypeError, match="append-only"):
        world.events(world.start(ask))[0].save()


seen = []


def refuse_large(wait):
    seen.append(Event.objects.filter(type="suspension_request").count())
    wait.request["refund"] = 0
    if len(seen) == 1:
        raise RefuseWait("Refunds are frozen.")
    return {"approved": True}


def test_middleware_sees_a_published_wait_and_can_only_refuse_it(world, settings):
    seen.clear()
    settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE = [f"{__name__}.refuse_large"]
    run = world.start(ask)
    assert (run.status, run.cause, seen) == ("stalled", "refused", [1])
    assert "Refunds are frozen." in run.error and not run.approvals.exists()

    resume_run(run, actor=world.operator)
    assert (world.advance(run).status, seen) == ("suspended", [1, 1])
    assert world.gate(run).request == {"refund": 10}


def test_a_wait_is_admitted_only_for_the_request_retained_at_its_position(world):
    run = world.start(ask)
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE workflows_event SET data = REPLACE(data, '\"refund\":10', '\"refund\":9')"
        )
    older.upgrade()  # Otherwise the edit itself would stop it.
    run = world.approve(run)
    assert (run.status, run.cause) == ("stalled", "diverged")


@pytest.mark.parametrize(
    ("connectors", "kept"), [(None, []), ("pay", ["pay"]), ({"b", "c", "a"}, ["a", "b", "c"])]
)
def test_connectors_may_be_none_one_name_or_a_set(world, connectors, kept):
    assert (
        world.gate(world.start(lambda: suspend_for("?", connectors=connectors))).connectors == kept
    )
