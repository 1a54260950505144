"""A worker reports that a call did not end as its run was told."""

import io
import json
import re
import threading
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from unittest.mock import Mock

import pytest
from django.core.management import call_command
from django.utils import timezone

from approvals.access import access_of
from approvals.audit.retention import purgeable
from approvals.audit.verify import Verifier
from approvals.gates.decisions import decide
from approvals.grants.settling import unsettled_calls
from approvals.models import Grant
from approvals.runs import acknowledge_run, cancel_run, offered, release_run, retry_run, settle_run
from approvals.sdk import connector
from approvals.stuck.detection import find_stuck
from portal.web.links import run_path
from tests.support.effects import WorkerDied
from tests.support.runs.outside_engine import Engine, suspended
from tests.support.web.api import Caller
from workflows.errors import CallHeld, InvalidInput, RunConflict
from workflows.models import Run
from workflows.sdk import StepFailed, parallel, suspend_for


@pytest.fixture
def bank(slow_bank):
    return slow_bank()


@pytest.fixture
def run(world, bank, elsewhere):
    """It paid after an operator had said that it did not, and now asks to pay again."""
    run = world.approve(world.start(bank.transfer))
    elsewhere()
    settle_run(run, actor=world.operator, done=False, comment="Not at the bank")
    world.advance(run)
    bank.answer()
    return run


def reasons(run):
    return [(found.reason, found.cause) for found in find_stuck(None, run=run)]


def test_it_is_journaled_audited_and_listed_and_changes_no_outcome(world, run):
    assert world.events(run)[-1].type == "call_contradicted"
    assert world.events(run)[-1].data["result"] == "wired"
    assert run.audit.get(kind="call_contradicted").detail["outcome"] == "done"
    (found,) = find_stuck(None)
    assert found.reason == "contradicted" and "has since reported that it did" in found.why
    assert (world.events(run, "call_completed"), list(Verifier().check_all())) == ([], [])


def test_a_failure_contradicts_a_call_that_was_settled_as_done(world, bank):
    run = world.approve(world.start(bank.transfer))
    settle_run(run, actor=world.operator, done=True, comment="It looked paid")
    assert world.advance(run).status == "completed"
    bank.answer(ValueError("declined"))
    assert "reported that it failed" in find_stuck(None)[0].why
    tomorrow = timezone.now() + timedelta(1)
    assert not purgeable(tomorrow).exists()
    acknowledge_run(run, actor=world.operator, comment="Paid by hand")
    assert (find_stuck(None), purgeable(tomorrow).get()) == ([], run)


def test_a_repeat_is_held_in_this_run_and_in_another(world, bank, run):
    for held in (world.approve(run, by=world.second), world.approve(world.start(bank.transfer))):
        assert (held.status, held.cause) == ("stalled", "repeat_held")
        assert ("stalled", "repeat_held") in reasons(held)
        assert {"settle", "release", "resume"} & {*offered(access_of(world.operator), held)} == {
            "settle",
            "release",
        }
    assert len(bank.keys) == 1
    assert world.approve(world.start(bank.transfer, amount=11)).result == "wired again"


def test_a_held_repeat_can_be_settled_without_being_made(world, bank, run):
    world.approve(run, by=world.second)
    settle_run(run, actor=world.operator, done=True, result="wired", comment="The first one paid")
    assert (world.advance(run).result, len(bank.keys)) == ("wired", 1)
    assert list(Verifier().check_all()) == []


def test_branches_that_are_held_at_one_grant_spend_it_once(world, bank, run):
    def flow():
        suspend_for({}, connectors=[bank.wire])
        parallel(dict.fromkeys("ab", lambda: bank.wire(10)), concurrency=2)

    other = cancel_run(world.approve(world.start(flow)), actor=world.operator)
    while unsettled_calls(other):
        other = settle_run(other, actor=world.operator, done=True, comment="The first one paid")
    assert [e.kind for e in other.audit.filter(kind__startswith="grant_")] == ["grant_spent"]


def test_a_release_is_for_one_call(world, bank, run):
    other = world.approve(world.start(bank.transfer))
    release_run(
        world.approve(run, by=world.second), actor=world.operator, comment="The first was refunded"
    )
    assert (world.advance(run).result, world.advance(other).status) == ("wired again", "stalled")


def test_releasing_a_restored_run_does_not_release_a_repeat(world, bank, run):
    world.approve(run, by=world.second)
    Run.objects.update(held_since=timezone.now())
    release_run(run, actor=world.operator, comment="The failover lost nothing", whole_run=True)
    assert (world.advance(run).cause, len(bank.keys)) == ("repeat_held", 1)


def test_acknowledging_ends_the_hold_but_not_for_a_call_that_is_held(world, bank, run):
    world.approve(run, by=world.second)
    with pytest.raises(InvalidInput, match="what you did about it"):
        acknowledge_run(run, actor=world.operator, comment=" ")
    acknowledge_run(run, actor=world.operator, comment="Refunded")
    with pytest.raises(RunConflict, match="No worker has contradicted"):
        acknowledge_run(run, actor=world.operator, comment="Refunded")
    assert reasons(world.advance(run)) == [("stalled", "repeat_held")]
    assert world.approve(world.start(bank.transfer)).result == "wired again"
    assert list(Verifier().check_all()) == []


def test_an_outside_redemption_is_held_until_it_is_acknowledged(world, run):
    engine = Engine(world)
    (approval,) = engine.report(suspended({"gate": {"connectors": ["wire"]}}))
    decide(approval, actor=world.reviewer, approve=True)
    with pytest.raises(CallHeld, match="until an operator acknowledges"):
        engine.redeem(approval, connector="wire", arguments={"amount": 10})
    acknowledge_run(run, actor=world.operator, comment="Refunded")
    assert engine.redeem(approval, connector="wire", arguments={"amount": 10}) is False


def test_it_is_exported(run):
    output = io.StringIO()
    call_command("export_audit", "--format", "jsonl", stdout=output)
    entries = {line.get("kind"): line for line in map(json.loads, output.getvalue().splitlines())}
    assert entries["call_contradicted"]["detail"]["outcome"] == "done"


def test_verification_notices_a_hold_that_was_lifted_by_hand(run):
    Grant.objects.update(contradicted_at=None)
    assert "contradicted outcomes" in str(next(Verifier().check_all()))


def test_the_pages_say_what_happened_and_what_to_do(world, client, run):
    client.force_login(world.operator)
    path = run_path(world.approve(run, by=world.second))
    page = client.get(path).text
    for words in ("Made, but the run was told otherwise", "Held as a repeat", "has since reported"):
        assert words in page
    assert "has since reported that it did" in client.get("/stuck").text
    release = client.get(f"{path}/release").text
    assert "makes it a second time" in release and "backup" not in release
    assert "backup" not in client.get(f"{path}/settle").text

    old = {"comment": "Refunded", "seen": 1}
    assert "Nothing was changed" in client.post(f"{path}/acknowledge", old, follow=True).text
    client.post(f"{path}/acknowledge", {"comment": "Refunded", "seen": run.audit_length})
    cancel_run(run, actor=world.operator)
    assert reasons(run) == [("unknown_call", "")]
    assert "acknowledged the real outcome of the call to wire" in client.get(path).text


def test_the_page_and_the_api_say_why_it_cannot_be_called_a_failure_yet(world, client, bank):
    run = world.approve(world.start(bank.transfer))
    client.force_login(world.operator)
    assert "may still be running" in client.get(f"{run_path(run)}/settle").text
    api = Caller(world.operator)
    assert api.get(f"{run_path(run)}/actions").json()["calls"][0]["mayBeRunning"] is True
    refusal = api.post(f"{run_path(run)}/settle", {"outcome": "failed", "comment": "Not seen"})
    assert refusal.status_code == 409


def test_a_form_opened_while_the_call_was_running_cannot_call_it_a_failure(world, client, bank):
    run = world.approve(world.start(bank.transfer))
    client.force_login(world.operator)
    path = f"{run_path(run)}/settle"
    entries = {"outcome": "failed", "comment": "Not at the bank"}
    early = client.get(path).context["form"].initial
    bank.answer(TimeoutError())
    assert "look in the other system again" in client.post(path, early | entries, follow=True).text
    client.post(path, client.get(path).context["form"].initial | entries)
    assert len(world.events(run, "call_failed")) == 1


def test_a_repeat_stays_held_though_its_run_stalled_at_another_call(world, bank, run):
    held = threading.Event()

    @connector("notify")
    def notify():
        assert held.wait(60)
        raise TimeoutError

    def repeat():
        try:
            bank.wire(10)
        finally:
            held.set()

    def flow():
        suspend_for({}, connectors=[notify, bank.wire])
        parallel(a=notify, b=repeat, concurrency=2)

    other = world.approve(world.start(flow))
    assert other.cause == "outcome_unknown"
    acknowledge_run(run, actor=world.operator, comment="The first one stands")
    settle_run(other, actor=world.operator, done=True, comment="It arrived")
    assert (world.advance(other).cause, len(bank.keys)) == ("repeat_held", 1)
    release_run(other, actor=world.operator, comment="Still wanted")
    assert (world.advance(other).status, len(bank.keys)) == ("completed", 2)


def test_an_idempotent_call_that_succeeds_after_its_last_timeout_holds_a_new_key(
    world, client, slow_bank
):
    bank = slow_bank(idempotent=True)
    run = world.approve(world.start(bank.transfer))
    bank.answer()
    assert reasons(run) == [("contradicted", "")]
    assert (world.approve(run, by=world.second).cause, len(bank.keys)) == ("repeat_held", 1)
    assert list(Verifier().check_all()) == []

    client.force_login(world.operator)
    path = run_path(run)
    assert "The workflow was told that the call to wire failed" in client.get("/stuck").text
    for page in ("/stuck", path, *(f"{path}/{to}" for to in ("acknowledge", "release", "settle"))):
        assert not re.search("settlement|settled (it|as)", client.get(page).text, re.I), page


@pytest.mark.parametrize("ends_first", ["the late body", "the retry"])
@pytest.mark.parametrize("retry_fails", [True, False])
def test_a_late_success_contradicts_only_if_every_attempt_is_taken_for_failed(
    world, clock, slow_bank, ends_first, retry_fails
):
    bank = slow_bank(idempotent=True, retries=1)
    bank.declines_repeats = retry_fails
    run = world.approve(world.start(bank.transfer))
    if ends_first == "the late body":
        bank.answer()
        assert reasons(run) == []
    clock.shift(1)
    world.sweep()
    bank.answer()
    assert (len(bank.keys), reasons(run)) == (2, [("contradicted", "")] * retry_fails)
    assert list(Verifier().check_all()) == []


@pytest.mark.parametrize("lands_first", [True, False])
def test_a_late_success_contradicts_a_retry_that_was_settled_as_failed(
    world, clock, slow_bank, monkeypatch, lands_first
):
    bank = slow_bank(idempotent=True, retries=1)
    run = world.approve(world.start(bank.transfer))
    clock.shift(1)
    monkeypatch.setattr("workflows.runtime.bodies.invocation.invoke", Mock(side_effect=WorkerDied))
    with pytest.raises(WorkerDied):
        world.sweep()
    cancel_run(run, actor=world.operator)
    clock.shift(31)
    world.sweep()
    with pytest.raises(RunConflict, match="may still be running"):
        settle_run(run, actor=world.operator, done=False, comment="Not at the bank")
    if lands_first:
        bank.answer()
    else:  # Its worker is cut off, and so not known to be alive.
        monkeypatch.setattr("workflows.primitives.calls.bodies._ours", set())
    settle_run(run, actor=world.operator, done=False, comment="Not at the bank")
    bank.answer()
    assert (reasons(run), list(Verifier().check_all())) == ([("contradicted", "")], [])


def test_a_late_failure_of_an_idempotent_call_contradicts_nothing(world, slow_bank):
    bank = slow_bank(idempotent=True)
    run = world.approve(world.start(bank.transfer))
    bank.answer(ValueError("declined"))
    assert (reasons(run), world.approve(run, by=world.second).result) == ([], "wired again")


@pytest.mark.parametrize("by", ["an operator", "the workflow"])
def test_a_repeat_under_the_same_key_is_not_held(world, slow_bank, by):
    bank = slow_bank(idempotent=True)

    def flow():
        suspend_for({}, connectors=[bank.wire])
        if by == "the workflow":
            with suppress(StepFailed):
                bank.wire(10)
            bank.answer()
        return bank.wire(10)

    run = world.approve(world.start(flow))
    if by == "an operator":
        bank.answer()
        retry_run(run, actor=world.operator)
    assert (world.advance(run).result, len(set(bank.keys))) == ("wired again", 1)
    assert (reasons(run), list(Verifier().check_all())) == ([("contradicted", "")], [])


@pytest.mark.parametrize(("again", "status"), [("10.5", "stalled"), ("10.51", "completed")])
def test_the_same_amount_in_another_spelling_is_held_too(world, again, status):
    @connector("bank")
    def pay(amount: Decimal):
        return "paid"

    def flow(amount: Decimal):
        suspend_for("pay?", connectors=[pay.call(amount)])
        return pay(amount)

    workflow = world.define(flow)
    world.approve(world.start(workflow, amount="10.50"))
    Grant.objects.update(contradicted_at=timezone.now())
    assert world.approve(world.start(workflow, amount=again)).status == status
