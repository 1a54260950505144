"""Workflows with the process dying before and after each transaction in turn."""

import base64
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from itertools import count

import pytest
from django.db import transaction

from approvals import questions
from approvals.accounts.permissions import permit
from approvals.gates.decisions import decide, request_changes
from approvals.gates.eligibility import eligible_people
from approvals.models import Approval, Question
from approvals.runs import cancel_run, send_callback, settle_run, start_run
from approvals.sweep import sweep
from portal.demo import samples
from portal.demo import workflows as demo
from tests.support.effects import WorkerDied
from tests.support.runs.checker import Accepted, Effect, violations
from tests.support.runs.wait_checker import Answered, Sent
from tests.support.sampling import cases
from workflows.db import transactions
from workflows.models import Callback, Run, Suspension
from workflows.runtime import leases
from workflows.runtime.executor import execute
from workflows.sdk import (
    ChangesRequested,
    ChildFailed,
    File,
    ask,
    child_run,
    idempotency_key,
    parallel,
    step,
    suspend_for,
    wait_for_callback,
    workspace,
)
from workflows.store import queries

SAMPLES = {
    "release": (demo.release, "prod-deploy", {"image": "app:1.4"}),
    "refund": (demo.refund, "payments", {"order": "A-1042", "amount": 129.5, "currency": "EUR"}),
    "agent-tool-call": (
        demo.agent_tool_call,
        "issue-credit",
        {"customer": "sample-customer", "amount": 9},
    ),
}


def die_at(
    monkeypatch,
    number,
    committed,
    real=(transactions.transaction, leases.claim, queries.append_fenced),
):
    """Have the `number`th commit kill the process. The last two of `real` commit by themselves."""
    uses = count(1)

    @contextmanager
    def dying():
        is_fatal = next(uses) == number
        with real[0]():
            yield
            if is_fatal and not committed:
                transactions.flush()
                raise WorkerDied
        if is_fatal:
            raise WorkerDied

    monkeypatch.setattr(transactions, "transaction", dying)
    monkeypatch.setattr(leases, "claim", dying()(real[1]))
    monkeypatch.setattr(queries, "append_fenced", dying()(real[2]))


@pytest.fixture
def crashing(clock, monkeypatch):
    """Plays a story once for each of its commits. Yields the run, and its number of calls."""

    def crashing(nudge, effects, committed):
        for number in count(1):
            effects.clear()
            accepted, died = [], False
            die_at(monkeypatch, number, committed)
            with transaction.atomic():
                for _ in range(20):
                    try:
                        if (run := nudge(effects, accepted)).is_final:
                            break
                    except WorkerDied:
                        died = True
                        assert violations(effects, accepted) == [], number
                    clock.shift(31)
                assert violations(effects, accepted) == [], number
                yield run, len(effects)
                transaction.set_rollback(True)
            if not died:
                break

    return crashing


def nudge(world, workflow, effects, accepted):
    """Do what the people and processes around a run would do next, knowing only the database."""
    run, _ = start_run(workflow, samples.RUNS[workflow.name], actor=world.requester, run_id="run")
    execute(run.pk)
    for gate, people in eligible_people(world.gates(run).values()).items():
        decide(gate, actor=people[0], approve=True, answer={"amount": 9})
        accepted.append(Accepted(str(gate.pk), people[0].username, True))
    sweep()
    run.refresh_from_db()
    if run.cause == "outcome_unknown":
        outcome = {"done": bool(effects), "result": "seen" if effects else None}
        settle_run(run, actor=world.operator, comment="Read the log", **outcome)
    return run


@pytest.mark.parametrize("committed", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("name", cases(SAMPLES))
def test_a_crash_at_any_commit_breaks_no_promise(world, crashing, monkeypatch, name, committed):
    function, connector, arguments = SAMPLES[name]
    workflow = world.define(function, name)
    effects = []
    monkeypatch.setattr(
        demo,
        "_effect",
        lambda line: effects.append(Effect("run", idempotency_key(), connector, arguments)),
    )
    endings = crashing(partial(nudge, world, workflow), effects, committed)
    endings = [(run.status, calls) for run, calls in endings]

    # The one way to miss the effect is to die between spending the grant and starting the body.
    assert len(endings) > 9
    assert endings.count(("failed", 0)) == committed
    assert endings.count(("completed", 1)) == len(endings) - committed


def upload(text):
    return {"name": "scan.txt", "base64": base64.b64encode(text.encode()).decode()}


@step
def amount_on(scan: File) -> Decimal:
    return Decimal(workspace.read(scan).decode())


def corrected(scan: File) -> File:
    with suppress(ChangesRequested):
        suspend_for("first", revisable=True)
    scan = ask("Correct it", File, initial=scan)
    suspend_for("revision")
    return scan


def correction(scan: File):
    return [amount_on(scan), amount_on(child_run(corrected, {"scan": scan}))]


def receipts(scan: File):
    """The first comes early, after one that does not fit. The second is waited for."""
    return [wait_for_callback("bank", {"type": "integer"}) for _ in range(2)]


def idle():
    wait_for_callback("never")


def middle():
    child_run(idle)


def abandonment(scan: File):
    """An operator cancels the first child, which takes the second and its own child with it."""
    try:
        parallel(first=lambda: child_run(idle), second=lambda: child_run(middle))
    except ChildFailed as failure:
        return [failure.status]


def attend(world, workflow, effects, accepted):
    """As `nudge`, for every kind of wait. Whoever got no reply tries again."""
    run, _ = start_run(workflow, {"scan": upload("1.10")}, actor=world.requester, run_id="run")

    def send(data):
        send_callback(run, "bank", data, actor=world.third, key=str(data))
        accepted.append(Sent("run", "bank", str(data), data))

    if workflow.name == "receipts" and not run.suspensions.exists():
        send("misfit"), send(1)
    for pk in Run.objects.filter(status="pending").values_list("pk", flat=True):
        execute(pk)
    for gate in Approval.objects.filter(status="pending"):
        if gate.revisable:
            request_changes(gate, actor=world.reviewer, comment="The amount is wrong.")
        else:
            decide(gate, actor=world.reviewer, approve=True)
        accepted.append(Accepted(str(gate.pk), "reviewer", not gate.revisable))
    for question in Question.objects.filter(status="pending"):
        kept = questions.answer(question, actor=world.requester, answer=upload("2.20")).answer
        accepted.append(Answered(str(question.pk), "requester", kept))
    waits = Suspension.objects.filter(state="open")
    if waits.filter(title="bank").exists():
        send(2)
    if waits.filter(title="never").count() == 2:
        cancel_run(run.children.get(workflow__name="idle"), actor=world.operator)
    sweep()
    run.refresh_from_db()
    return run


# Each one's result, the statuses of its descendants, and the states of its callbacks.
STORIES = {
    correction: (["1.10", "2.20"], ["completed"], []),
    receipts: ([1, 2], [], ["set_aside", "taken", "taken"]),
    abandonment: (["cancelled"], ["cancelled"] * 3, []),
}


@pytest.mark.parametrize("committed", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("story", cases(STORIES))
def test_a_crash_at_any_commit_of_a_wait_changes_nothing(world, crashing, story, committed):
    for child in (corrected, idle, middle):
        world.define(child)
    workflow = world.define(story)
    permit(world.third, ["callback"], [workflow], actor="test")
    crashes = 0
    for run, _ in crashing(partial(attend, world, workflow), [], committed):
        statuses = list(run.descendants.values_list("status", flat=True))
        states = list(Callback.objects.order_by("pk").values_list("state", flat=True))
        assert (run.result, statuses, states) == STORIES[story], (crashes, run.error)
        crashes += 1
    assert crashes > 9
