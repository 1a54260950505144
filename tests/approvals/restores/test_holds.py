"""What a restore holds, and how an operator lifts it. Noticing: tests/portal/ops."""

import pytest
from django.core.management import CommandError
from django.db import transaction
from django.test import Client
from django.utils import timezone

from approvals.accounts.credentials import find_invitation, invite_person
from approvals.accounts.tokens import issue_token
from approvals.audit.verify import Verifier
from approvals.gates.decisions import decide
from approvals.models import Token
from approvals.outside_engines.redeeming import redeem
from approvals.outside_engines.registration import add_outside_workflow
from approvals.outside_engines.reports import report
from approvals.restores import holds
from approvals.runs import cancel_run, release_run, retry_run, settle_run
from approvals.stuck.detection import find_stuck
from approvals.stuck.reasons import Reason
from portal.models import Delivery
from portal.notifications.delivery.attempts import ready_destinations
from portal.notifications.destinations import add_webhook
from portal.notifications.fanout import fan_out
from portal.web.links import run_path
from tests.support.effects import WorkerDied, dies, failing, pay
from tests.support.web.accounts import audited, manage, signed_in, try_password, who
from tests.support.web.pages import words
from workflows.errors import CallHeld, GrantDenied, RunConflict
from workflows.sdk import parallel, sleep, step, suspend_for


@pytest.fixture(autouse=True)
def audit_still_verifies(world):
    yield
    assert list(Verifier().check_all()) == []


def restore():
    holds.hold_everything(actor="test")


def confirm_everyone():
    manage("after_restore", "confirm", "--all", "--keep-tokens")


def payout():
    suspend_for({}, connectors=[pay.call(10), pay.call(20)])
    return [pay(10), pay(20)]


def held(world):
    """Its gate was open in the backup, and is approved again."""
    run = world.start(payout)
    restore()
    return world.approve(run)


def test_each_call_is_held_until_it_is_settled_or_released(world, log):
    run = held(world)
    (found,) = find_stuck(None)
    assert (found.reason, run.status, log) == (Reason.HELD, "stalled", [])
    assert "this call to pay may have been made" in found.why
    settle_run(run, actor=world.operator, done=True, result="receipt", comment="It was paid.")
    assert (world.advance(run).status, log) == ("stalled", [])
    release_run(run, actor=world.operator, comment="It was not.")
    assert (world.advance(run).result, log) == (["receipt", 20], [("paid", 20, "EUR")])
    assert find_stuck(None) == []
    kinds = list(run.audit.filter(actor="operator").order_by("seq").values_list("kind", flat=True))
    assert kinds == ["grant_spent", "call_settled", "call_released"]


def test_a_released_run_makes_its_calls_and_a_new_run_is_never_held(world, log):
    run = world.start(payout)
    restore()
    assert world.approve(world.start(payout)).result == [10, 20]
    assert [found.run for found in find_stuck(None)] == [run]
    assert manage("after_restore", "release", "--all", "--comment", "Nothing ran.") == [
        "Runs released: 1."
    ]
    assert world.approve(run).result == [10, 20]


def test_a_release_that_is_in_the_backup_does_not_count_after_the_next_restore(world, log):
    run = held(world)
    release_run(run, actor=world.operator, comment="It was not paid.")
    restore()
    assert (world.advance(run).cause, log) == ("call_held", [])


def test_a_release_lets_no_other_branch_make_its_call_with_that_grant(world, log, clock):
    def both():
        suspend_for({}, connectors=[pay, pay])
        return parallel({"later": lambda: [sleep(60), pay(2)], "now": lambda: pay(1)})

    run = world.start(both)
    restore()
    world.approve(run)
    clock.shift(61)
    world.sweep()
    release_run(run, actor=world.operator, comment="1 was not paid.")
    assert (world.advance(run).cause, log) == ("call_held", [])
    settle_run(run, actor=world.operator, done=True, result=2, comment="2 was paid.")
    world.advance(run)
    release_run(run, actor=world.operator, comment="1 was not paid.")
    assert (world.advance(run).status, log) == ("completed", [("paid", 1, "EUR")])


def test_an_idempotent_call_goes_ahead(world, log):
    send = failing(idempotent=True)
    run = world.start(lambda: [suspend_for({}, connectors=[send]), send()])
    restore()
    assert world.approve(run).status == "completed"


def test_a_failed_run_is_held_if_it_is_retried(world, log):
    broken = [True]

    @step
    def fragile():
        assert not broken

    run = world.approve(world.start(lambda: [suspend_for({}, connectors=[pay]), fragile(), pay(1)]))
    restore()
    broken.clear()
    retry_run(run, actor=world.operator)
    assert (world.advance(run).cause, log) == ("call_held", [])


def test_a_call_that_began_before_the_backup_cannot_be_released(world, log, clock):
    send = failing(WorkerDied())
    run = world.start(lambda: [suspend_for({}, connectors=[send, pay]), send(), pay(1)])
    dies(world.approve, run)
    restore()
    clock.shift(31)
    assert world.advance(run).cause == "outcome_unknown"
    with pytest.raises(RunConflict, match="can only be settled"):
        release_run(run, actor=world.operator, comment="Go on.")
    settle_run(run, actor=world.operator, done=True, comment="It was sent.")
    assert (world.advance(run).cause, len(log)) == ("call_held", 1)


def test_a_cancel_leaves_a_held_call_to_be_settled(world, log):
    run = cancel_run(held(world), actor=world.requester)
    assert [found.reason for found in find_stuck(None)] == [Reason.UNKNOWN_CALL]
    manage("after_restore", "settle", "payout", run.run_id, "done", "--comment", "It was paid.")
    assert (find_stuck(None), log) == ([], [])


def test_a_run_that_is_started_again_has_the_same_idempotency_keys(world, log):
    send = failing(idempotent=True)
    workflow = world.define(lambda what: [suspend_for({}, connectors=[send]), send(what)])
    for what in ("this", "this", "that"):
        with transaction.atomic():
            world.approve(world.start(workflow, run_id="order-1", what=what))
            transaction.set_rollback(True)
    assert log[0] == log[1] != log[2]


def test_a_held_call_is_settled_and_released_on_its_pages(world, log):
    run = held(world)
    confirm_everyone()
    client, address = signed_in(world.operator), run_path(run)
    assert "The database was restored from a backup" in words(client.get("/stuck"))
    assert "Call pay Held after a restore" in words(client.get(address))
    first = client.get(f"{address}/release").context["form"]["call"].value()
    form = {"call": first, "scope": "call", "comment": "Not on the statement."}
    page = client.post(f"{address}/release", form, follow=True)
    assert "Released by operator, not yet made" in words(page)
    world.advance(run)
    assert "Nothing was changed" in words(client.post(f"{address}/release", form, follow=True))
    assert (world.advance(run).status, log) == ("stalled", [("paid", 10, "EUR")])
    second = client.get(f"{address}/settle").context["form"]["call"].value()
    client.post(f"{address}/settle", {"call": second, "outcome": "done", "comment": "Seen."})
    assert (world.advance(run).result, len(log)) == ([10, None], 1)
    assert "Nothing is stuck" in words(client.get("/stuck"))


def test_a_gate_that_may_have_been_decided_before_warns_its_reviewer(world, clock):
    run = world.start(payout)
    restore()
    confirm_everyone()
    client, warning = signed_in(world.reviewer), "This may have been decided before."
    assert warning in words(client.get(f"/approvals/{world.gate(run).pk}"))
    for is_warned in (True, False):
        page = words(client.get(f"/approvals/{world.gate(world.start(payout)).pk}"))
        assert (warning in page, "was not done already" in page) == (False, is_warned)
        clock.shift(4 * 86_400)


def approved_outside(world, run_id="job", at=None):
    workflow = world.open_to_cast(add_outside_workflow("deploy", actor="test")[0])
    summary = {
        "status": "suspended",
        "suspended": [["gate"]],
        "suspendPayload": {"gate": {"connectors": ["apply", "notify"]}},
        "suspendedAt": {"gate": at} if at else {},
        "requestedBy": "requester",
    }
    (gate,) = report(workflow, run_id, summary, actor=world.bot)
    gate = decide(gate, actor=world.reviewer, approve=True)
    call = {"actor": world.bot, "arguments": None, "suspended_at": at, "resume_count": 0}
    return lambda name: redeem(gate, connector=name, idempotency_key=name, **call).replayed


def test_a_redemption_is_held_until_it_is_settled_or_released(world):
    redeem_ = approved_outside(world)
    restore()
    grants = {}
    for name in ("apply", "notify"):
        with pytest.raises(CallHeld) as refusal:
            redeem_(name)
        grants[name] = str(refusal.value.grant)
    assert f"    call {grants['apply']}, held: apply with any arguments" in manage("after_restore")
    on_it = ("deploy", "job", "--comment", "Read the log.")
    with pytest.raises(CommandError, match="Several calls are held"):
        manage("after_restore", "release", *on_it)
    manage("after_restore", "settle", "--call", grants["apply"], *on_it[:2], "done", *on_it[2:])
    manage("after_restore", "release", *on_it)
    with pytest.raises(GrantDenied):
        redeem_("apply")
    assert redeem_("notify") is False


def test_an_outside_run_that_a_restore_lost_is_held_when_it_is_reported_again(world, clock):
    def now():
        return int(timezone.now().timestamp() * 1000)

    clock.shift(60)
    lost = now()
    clock.shift(60)
    restore()
    clock.shift(60)
    with pytest.raises(CallHeld):
        approved_outside(world, "lost", lost)("apply")
    assert approved_outside(world, "new", now())("apply") is False


def test_declaring_a_restore_that_was_noticed_keeps_the_time_that_it_lost(world, clock):
    clock.shift(86_400)
    restore()
    lost_from = holds.last_restore().restored_to
    manage("after_restore", "declare")
    assert holds.last_restore().restored_to == lost_from


def reach(token):
    return Client(headers={"Authorization": f"Bearer {token}"}).get("/api/v1/runs")


def test_nobody_has_access_until_it_is_confirmed(world):
    kept, revoked = (issue_token(world.reviewer, actor="test", name=n) for n in "ab")
    session, others = signed_in(world.reviewer), issue_token(world.bot, actor="test")
    _, invitation = invite_person("newcomer", actor="test")
    restore()
    assert who(session) is None and find_invitation(invitation) is None
    assert reach(kept).status_code == 401 and "restored" in reach(kept).json()["detail"]
    assert "restored from a backup" in words(try_password(session, "reviewer", follow=True))
    assert who(session) is None

    id = str(Token.objects.get(name="b").public_id)
    listed = "\n".join(manage("after_restore"))
    assert "reviewer (person) reviewer@example.com\n    groups: reviewers" in listed
    assert f"token {id}: b" in listed and "The invitation of newcomer was ended." in listed
    with pytest.raises(CommandError, match="Give --revoke-tokens"):
        manage("after_restore", "confirm", "reviewer")
    manage("after_restore", "confirm", "reviewer", "--keep-tokens", "--revoke", id)
    assert [reach(token).status_code for token in (kept, revoked, others)] == [200, 401, 401]
    assert "8 accounts cannot sign in" in words(signed_in(world.reviewer).get("/stuck"))
    assert [entry["subject"] for entry in audited("access_confirmed")] == ["reviewer"]
    assert [entry["accounts"] for entry in audited("restore_noticed")] == [9]


def test_a_confirmed_superuser_confirms_others_in_the_console(world):
    root = world.person("root", superuser=True)
    kept, revoked = (issue_token(world.bot, actor="test", name=n) for n in "ab")
    restore()
    manage("after_restore", "confirm", "root")
    form = {"keep": [Token.objects.get(name="a").public_id], "reason": "Checked."}
    signed_in(root).post(f"/admin/approvals/account/{world.bot.pk}/confirm-access/", form)
    assert [reach(token).status_code for token in (kept, revoked)] == [200, 401]


def test_webhooks_wait_for_the_operator_and_a_repeat_has_its_first_id(world):
    add_webhook(world.define(payout), "http://127.0.0.1/never-called", actor="test")
    world.start(payout)
    with transaction.atomic():
        fan_out()
        sent_after_the_backup = Delivery.objects.get().message_id
        transaction.set_rollback(True)
    restore()
    fan_out()
    assert not ready_destinations().exists()
    confirm_everyone()
    assert ready_destinations().get().deliveries.get().message_id == sent_after_the_backup


@pytest.mark.parametrize("turn", ["first", "second"])
def test_one_tests_restore_is_not_the_next_ones(turn):
    assert not holds.is_copy()
    restore()
