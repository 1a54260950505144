"""A gate that a rule closes in the transaction that opens it."""

import threading

import pytest

from approvals.audit.verify import Verifier
from approvals.gates.decisions import decide, request_changes
from approvals.models import Approval, Charge
from approvals.runs import resume_run
from tests.support.effects import note, pay
from tests.support.policies import set_policy
from tests.support.runs.outside_engine import Engine, suspended
from tests.support.world import YES_OR_NO
from workflows import limits, signals
from workflows.models import Run
from workflows.runtime.executor import divergence, execute
from workflows.sdk import (
    ChangesRequested,
    Rejected,
    child_run,
    last_decision,
    parallel,
    sleep,
    step,
    suspend_for,
)

BUDGET = {"sum": "call.arguments.amount", "max": 1000, "per": "24h"}
SMALL = {"name": "small", "when": "double(call.arguments.amount) <= 100", "allow": BUDGET}
HUGE = {"name": "huge", "when": "double(call.arguments.amount) > 1000", "deny": "Too much."}


def payment(amount, **options):
    suspend_for({}, connectors=[pay.call(amount)], **options)
    return pay(amount)


def settle(run):
    while execute(run.pk):
        pass
    run.refresh_from_db()
    return run


@pytest.fixture
def start(world):
    def start(function, rules=(SMALL, HUGE)):
        set_policy(workflow := world.define(function), list(rules))
        return settle(world.start(workflow))

    return start


def barred(gate):
    return set(gate.bars.values_list("name", flat=True))


def test_an_allowed_gate_says_so_to_the_workflow(start, log):
    run = start(lambda: [payment(40), vars(last_decision())])
    decision = {"deciders": [], "comment": "", "approval_id": str(run.approvals.get().pk)}
    assert run.result == [40, decision | {"rule": "small"}]
    assert divergence(run) is None and not Verifier().check_runs([run.pk])


def test_a_denied_gate_raises_rejected_with_its_rule_and_reason(start, log):
    def flow():
        try:
            payment(5000, revisable=True)
        except ChangesRequested:
            return "sent back"
        except Rejected as rejection:
            note([rejection.rule, rejection.comment, last_decision().rule])
            raise

    run = start(flow)
    assert (run.status, run.error) == ("rejected", "Rejected by the rule “huge”: Too much.")
    assert log == [["huge", "Too much.", "huge"]]


def test_a_denied_gate_that_can_say_no_does_so_and_grants_nothing(start, log):
    def flow():
        note(suspend_for({}, YES_OR_NO, connectors=[pay.call(5000)]))
        pay(5000)

    assert (start(flow).cause, log) == ("grant_denied", [{"approved": False}])


@pytest.mark.parametrize("between", [40, 5000], ids=["allowed", "denied"])
def test_a_rule_lifts_no_bar(world, start, between):
    def flow():
        payment(500)
        parallel({"only": lambda: payment(between)}, return_exceptions=True)
        payment(600)

    run = settle(world.approve(start(flow)))
    gate = world.gate(run)
    assert (gate.requested_by, barred(gate)) == ("reviewer", {"reviewer", "requester"})


def test_a_denial_between_a_gate_and_its_revision_keeps_the_revisions_bars(world, start):
    def flow():
        payment(500)
        for amount in (700, 5000, 600):
            try:
                return payment(amount, revisable=True)
            except Rejected:
                continue

    run = world.approve(start(flow))
    request_changes(world.gate(run), actor=world.second, comment="Less.")
    assert barred(world.gate(settle(run))) == {"requester", "reviewer", "second"}


def test_a_rule_lifts_no_bar_in_an_outside_run(world):
    engine = Engine(world)
    set_policy(engine.workflow, [SMALL])

    def report(key, amount):
        calls = [{"connector": "pay", "arguments": {"amount": amount}}]
        return engine.report(suspended({key: {"connectors": calls}}))[0]

    decide(report("first", 500), actor=world.reviewer, approve=True)
    assert report("second", 40).status == "approved"
    assert barred(report("third", 500)) == {"requester", "reviewer"}


def test_a_child_that_only_a_rule_advanced_hands_nobody_back(world):
    set_policy(child := world.define(lambda: payment(40), "child"), [SMALL])
    run = world.approve(world.start(lambda: [payment(500), child_run(child.name, {}), payment(1)]))
    for _ in range(3):
        world.sweep()
    assert barred(world.gate(run)) == {"requester", "reviewer"}


@pytest.mark.parametrize(("width", "concurrency"), [(3, 1), (3, 3), (36, 1), (36, 4)])
def test_branches_go_on_past_rules_while_their_siblings_wait_for_people(
    transactional_db, world, start, log, width, concurrency
):
    def one(amount):
        note("began")  # Commits the gates of earlier branches in the middle of the pass.
        return payment(amount) + payment(1)

    def flow():
        amounts = [500, 5000, *[2] * (width - 2)]
        branches = {str(n): lambda a=amount: one(a) for n, amount in enumerate(amounts)}
        results = parallel(branches, return_exceptions=True, concurrency=concurrency)
        return [getattr(result, "rule", result) for result in results.values()]

    run = start(flow)
    assert (run.status, len(log) - log.count("began")) == ("suspended", 2 * (width - 2))
    run = settle(world.approve(run))
    assert run.result == [501, "huge", *[3] * (width - 2)]
    assert Charge.objects.count() == 2 * (width - 2) + 1
    assert divergence(run) is None and not Verifier().check_runs([run.pk])


def test_an_allowed_branch_does_not_wait_for_a_siblings_body(transactional_db, start, log):
    paid = threading.Event()

    @step
    def wait_for_payment():
        return paid.wait(60)

    @step
    def tell():
        paid.set()

    branches = {"slow": wait_for_payment, "quick": lambda: [payment(40), tell()]}
    assert start(lambda: parallel(branches, concurrency=2)).result["slow"] is True


@pytest.mark.parametrize("allow", [{}, BUDGET], ids=["no budget", "a budget"])
@pytest.mark.parametrize("is_disturbed", [False, True])
def test_the_run_is_dispatched_once_its_last_commit_has_closed_the_gate(
    transactional_db, world, log, allow, is_disturbed
):
    def flow():
        if is_disturbed and not Approval.objects.filter(run__status="running").exists():
            Run.objects.filter(status="running").update(crashes=1)  # Spoils a presumed commit.
        return payment(40)

    def heard(run, **_):
        due.append(run.is_urgent)

    set_policy(workflow := world.define(flow), [SMALL | {"allow": allow}])
    signals.run_due.connect(heard)
    try:
        for _ in range(3):  # The first teaches the process what to presume.
            due = []
            run = world.start(workflow)
            assert (run.status, run.unreconciled, due) == ("pending", False, [False, False])
            assert settle(run).result == 40 and not Verifier().check_runs([run.pk])
    finally:
        signals.run_due.disconnect(heard)
    assert (len(log), Charge.objects.count()) == (3, 3 if allow else 0)


def test_a_gate_whose_filing_fails_is_closed_and_charged_once_by_the_sweep(world, log):
    def fail(**_):
        raise OSError("After the gate was closed.")

    set_policy(workflow := world.define(lambda: payment(40)), [SMALL])
    signals.gates_changed.connect(fail)
    try:
        run = world.start(workflow)
    finally:
        signals.gates_changed.disconnect(fail)
    assert (run.status, run.unreconciled, Charge.objects.count()) == ("suspended", True, 0)
    world.sweep()
    assert (settle(run).result, Charge.objects.count()) == (40, 1)
    assert not Verifier().check_runs([run.pk])


def insisting(pause=lambda: None, amounts=lambda n: 5000):
    def flow():
        for n in range(8):
            try:
                return payment(amounts(n))
            except Rejected:
                pause()

    return flow


def test_asking_again_and_again_for_what_a_rule_denies_stalls(world, start, log, monkeypatch):
    monkeypatch.setattr(limits, "SAME_DENIALS", 3)
    run = start(insisting())
    assert (run.status, run.cause, run.approvals.count()) == ("stalled", "policy", 3)
    assert "“huge” has rejected the same gate 3 times" in run.error
    run = settle(resume_run(run, actor=world.operator))
    assert (run.status, run.approvals.count()) == ("stalled", 6)
    set_policy(run.workflow, [])
    assert world.approve(settle(resume_run(run, actor=world.operator))).result == 5000


@pytest.mark.parametrize("flow", [insisting(lambda: sleep(0)), insisting(amounts=(5000).__add__)])
def test_asking_for_other_things_or_after_a_wait_does_not(world, start, monkeypatch, flow):
    monkeypatch.setattr(limits, "SAME_DENIALS", 3)
    run = start(flow)
    for _ in range(8):
        world.sweep()
        settle(run)
    assert (run.status, run.approvals.count()) == ("completed", 8)
