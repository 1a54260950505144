"""The policy in force judges each call's real arguments against the votes that were cast."""

from decimal import Decimal

import pytest

from approvals.accounts.groups import ensure_group, set_groups
from approvals.audit.verify import Verifier
from approvals.gates.decisions import decide
from approvals.models import Grant
from approvals.runs import resume_run, retry_run
from approvals.sdk import answered, connector
from tests.support.effects import WorkerDied, dies, failing, pay
from tests.support.policies import set_policy
from tests.support.runs.outside_engine import Engine, suspended
from workflows.errors import GrantDenied
from workflows.runtime.executor import execute
from workflows.sdk import suspend_for

OVER_100 = "call.connector == 'pay' && double(call.arguments.amount) > 100"
LARGE = {"name": "large", "when": OVER_100, "require": [{"count": 1, "groups": ["Finance"]}]}
EMBARGO = {"name": "embargo", "when": OVER_100, "deny": "We do not pay that much."}
ANY = {"name": "any", "when": "call.connector == 'pay'", "allow": {}}
NO_SENDING = {"name": "quiet", "when": "call.connector == 'send'", "deny": "Not now."}


def exact(amount: int = 500):
    suspend_for({"kind": "refund"}, connectors=[pay.call(amount)])
    return pay(amount)


def bare(amount: int):
    suspend_for({}, connectors=["pay"])
    try:
        return pay(amount)
    except Exception:
        return "caught"


def join(account, *names):
    groups = [ensure_group(name, actor="test") for name in ("reviewers", *names)]
    set_groups(account, groups, actor="test")


@pytest.fixture(autouse=True)
def finance(world):
    join(world.third, "Finance")


def approved_but_not_run(world, function=exact, by=None, **input):
    run = world.start(function, **input)
    decide(world.gate(run), actor=by or world.reviewer, approve=True)
    return run


def resumed(world, run):
    return world.advance(resume_run(run, actor=world.operator))


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (LARGE, "“large” needs"),
        (EMBARGO, "We do not pay that much."),
        (EMBARGO | {"when": "call.arguments.missing > 1"}, "“embargo”"),
        (LARGE | {"when": "call.arguments.missing > 1"}, "“large” needs"),
        (LARGE | {"when": "request.kind == 'refund'"}, "“large” needs"),
        (LARGE | {"when": "requestedBy == 'requester'"}, "“large” needs"),
        (LARGE | {"when": "onBehalfOf == 'second'"}, "“large” needs"),
    ],
)
def test_a_rule_added_since_stalls_the_run_until_a_resume_finds_it_gone(world, log, rule, words):
    run = approved_but_not_run(world, on_behalf_of="second")
    set_policy(run.workflow, [rule])
    assert (world.advance(run).status, run.cause) == ("stalled", "policy") and words in run.error
    assert (resumed(world, run).cause, log) == ("policy", [])
    assert Grant.objects.get().spent_at is None and not world.events(run, "grant_denied")

    set_policy(run.workflow, [rule | {"when": "request.kind == 'other'"}])
    assert (resumed(world, run).result, log) == (500, [("paid", 500, "EUR")])
    assert run.audit.get(kind="grant_spent").detail["policyVersion"] == 2
    assert not Verifier().check_runs([run.pk])


def test_a_rule_added_since_is_met_by_the_groups_that_voters_had_at_approval(world, log):
    met, unmet = approved_but_not_run(world, by=world.third), approved_but_not_run(world)
    set_policy(met.workflow, [LARGE])
    join(world.reviewer, "Finance")
    join(world.third)
    assert (world.advance(met).status, world.advance(unmet).status) == ("completed", "stalled")


def test_one_person_fills_one_place_of_a_rule_but_counts_toward_each_rule(world, log):
    join(world.third, "Finance", "cfo")
    join(world.second, "cfo")
    first, second = (approved_but_not_run(world, by=world.third) for _ in range(2))
    chief = {"count": 1, "groups": ["cfo"]}
    set_policy(first.workflow, [LARGE, LARGE | {"name": "chief", "require": [chief]}])
    assert world.advance(first).status == "completed"
    set_policy(first.workflow, [LARGE | {"require": [*LARGE["require"], chief]}])
    assert world.advance(second).status == "stalled"


@pytest.mark.parametrize(("amount", "status"), [(100, "completed"), (101, "stalled")])
def test_a_bare_name_does_not_get_round_a_denial_and_code_cannot_catch_it(
    world, log, amount, status
):
    workflow = world.define(bare)
    set_policy(workflow, [EMBARGO])
    run = world.approve(world.start(workflow, amount=amount))
    assert (run.status, len(log)) == (status, int(status == "completed"))


def test_the_arguments_are_judged_with_the_connectors_defaults_and_types(world, log):
    @connector("pay")
    def wire(amount: Decimal, country: str = "XX"):
        log.append(amount)

    def whole():
        wire(**suspend_for({}, connectors=[wire.call(answered())]))

    run = world.start(whole)
    decide(world.gate(run), actor=world.reviewer, approve=True, answer={"amount": "100.01"})
    set_policy(run.workflow, [EMBARGO | {"when": f"{OVER_100} && call.arguments.country == 'XX'"}])
    assert (world.advance(run).cause, log) == ("policy", [])
    assert "We do not pay" in run.error


@pytest.mark.parametrize(
    ("rules", "status"),
    [
        ([ANY | {"name": "renamed"}], "completed"),
        ([], "stalled"),
        ([ANY | {"when": "call.connector == 'other'"}], "stalled"),
        ([ANY, LARGE], "stalled"),
        ([ANY, {"name": "key", "when": OVER_100, "passkey": True}], "stalled"),
    ],
)
def test_what_a_rule_approved_is_spent_only_while_a_rule_allows_it(world, log, rules, status):
    workflow = world.define(exact)
    set_policy(workflow, [ANY])
    run = world.start(workflow)
    assert run.approvals.get().rule == "any"
    set_policy(workflow, rules)
    assert (world.advance(run).status, len(log)) == (status, int(status == "completed"))


def test_a_spend_needs_no_room_in_the_budget_that_its_gate_used_up(world, log):
    workflow = world.define(exact)
    budget = {"sum": "call.arguments.amount", "max": 500, "per": "24h"}
    set_policy(workflow, [ANY | {"allow": budget}])
    run = world.advance(world.start(workflow))
    assert (run.status, run.approvals.get().charges.count()) == ("completed", 1)


def test_a_new_attempt_at_a_failed_call_is_judged(world, log):
    send = failing(OSError("down"), idempotent=True)

    def flow():
        suspend_for({}, connectors=[send.call()])
        return send()

    run = world.approve(world.start(flow))
    set_policy(run.workflow, [NO_SENDING])
    run = world.advance(retry_run(run, actor=world.operator))
    assert (run.cause, len(log)) == ("policy", 1)
    set_policy(run.workflow, [])
    assert (resumed(world, run).result, len(log), len(set(log))) == ("sent", 2, 1)


def test_a_call_that_has_begun_is_finished_whatever_the_policy(world, log, clock):
    send = failing(WorkerDied(), idempotent=True)

    def flow():
        suspend_for({}, connectors=[send.call()])
        return send()

    run = approved_but_not_run(world, flow)
    dies(execute, run.pk)
    set_policy(run.workflow, [NO_SENDING])
    clock.shift(3600)
    world.sweep()
    assert world.advance(run).result == "sent"


def test_a_redemption_is_refused_and_audited_and_spends_nothing(world):
    engine = Engine(world)
    set_policy(engine.workflow, [EMBARGO])
    (gate,) = engine.report(suspended())
    decide(gate, actor=world.reviewer, approve=True)
    for amount in (101, "101", "a lot", None):
        with pytest.raises(GrantDenied, match=r"^The policy .*“embargo”"):
            engine.redeem(gate, arguments={"amount": amount})
    assert gate.run.audit.filter(kind="grant_denied").count() == 4
    assert engine.redeem(gate, arguments={"amount": 100}) is False

    set_policy(engine.workflow, [EMBARGO | {"when": "call.connector == 'pay'"}])
    assert engine.redeem(gate, arguments={"amount": 100}) is True
    assert not Verifier().check_runs([gate.run_id])
