"""A token exists only for a spent grant, says who allowed which call, and is kept nowhere."""

import asyncio
import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from decimal import Decimal

import pytest
from django.db import connection, transaction
from django.utils import timezone

from approvals.gates.decisions import decide
from approvals.models import AuditEntry, Grant, Keyring
from approvals.runs import cancel_run
from approvals.sdk import Review, connector, grant_token
from approvals.signing import keyring
from tests.support.effects import WorkerDied
from tests.support.policies import set_policy
from tests.support.runs.outside_engine import engine, suspended  # noqa: F401
from tests.support.stand_ins import named
from tests.support.tokens import claims_of
from tests.support.web.accounts import every_row
from tests.support.web.api import Caller
from workflows.errors import CountersignError, NotInWorkflow, Tampered
from workflows.sdk import step, suspend_for, workspace
from workflows.validation.values import digest

ENDS = ("call_completed", "call_failed")


@pytest.fixture
def send(log):
    @connector("send")
    def send(what="it"):
        log.append(grant_token())

    return send


def gated(call, *arguments, **terms):
    def flow():
        suspend_for("?", connectors=[call], **terms)
        return call(*arguments)

    return flow


def test_it_says_who_allowed_which_call(world, log, clock, settings):
    @connector("wire")
    def wire(to: str, amount: Decimal, times: float = 2.0):
        log.append(grant_token())

    run = world.start(gated(wire, "Zoë", Decimal("10.50"), review=Review(quorum=2)))
    gate = world.gate(run)
    world.approve(run)
    clock.shift(3_600)
    world.approve(run, by=world.second)
    claims, now = claims_of(*log), int(timezone.now().timestamp())
    assert len(claims.pop("jti")) == 32
    text = rb'{"amount":"10.50","times":2,"to":"Zo\u00eb"}'
    assert claims == {
        "iss": settings.COUNTERSIGN_BASE_URL,
        "aud": "wire",
        "sub": "workflow:flow:connector:wire",
        "iat": now,
        "exp": now + 300,
        "runId": run.run_id,
        "approvalId": str(gate.pk),
        "requestedBy": "requester",
        "approvers": ["reviewer", "second"],
        "argumentsSha256": hashlib.sha256(text).hexdigest(),
        "arguments": {"to": "Zoë", "amount": "10.50", "times": 2},
    }


def test_it_names_a_rule_or_whom_a_stand_in_approved_for(world, send, log):
    workflow = world.define(gated(send, review=Review(groups=["finance"])))
    named(world.person("away", groups=["finance", "reviewers"]), world.second)
    world.approve(world.start(workflow), by=world.second)
    workflow = world.define(lambda: [suspend_for("?", connectors=[send.call()]), send()])
    set_policy(workflow, [{"name": "small", "when": "true", "allow": {}}])
    world.advance(world.start(workflow))
    stood_in, ruled = map(claims_of, log)
    assert (stood_in["approvers"], stood_in["standsFor"]) == (["second"], {"second": "away"})
    assert (ruled["approvers"], ruled["rule"]) == ([], "small")
    assert stood_in["jti"] != ruled["jti"]


@pytest.mark.parametrize(("size", "is_inside"), [(2_048, True), (2_049, False)])
def test_large_arguments_are_there_only_as_their_hash(world, send, log, size, is_inside):
    what = "x" * (size - len('{"what":""}'))
    world.approve(world.start(gated(send, what)))
    claims = claims_of(*log)
    assert claims["argumentsSha256"] == hashlib.sha256(b'{"what":"%b"}' % what.encode()).hexdigest()
    assert ("arguments" in claims) is is_inside


def test_a_body_cannot_change_the_arguments_that_it_is_vouched_for(world, log):
    @connector("send")
    def send(to):
        to.append("someone else")
        log.append(grant_token())

    world.approve(world.start(lambda: gated(send, ["a"])()))
    assert claims_of(*log)["arguments"] == {"to": ["a"]}


def test_only_a_running_connector_has_one(world, log):
    with pytest.raises(NotInWorkflow, match="only inside a connector"):
        grant_token()
    for flow in (lambda: grant_token(), lambda: step(lambda: grant_token(), name="s")()):
        assert "only inside a connector" in world.start(flow).error

    @connector("send")
    def send():
        log.append(copy_context())

    world.approve(world.start(gated(send)))
    with pytest.raises(NotInWorkflow, match="has ended"):
        log[0].run(grant_token)


def test_it_works_in_async_code_on_threads_and_under_a_timeout(transactional_db, world, log):
    @connector("send", timeout=60)
    async def send():
        log.extend([grant_token(), await asyncio.to_thread(grant_token)])
        with ThreadPoolExecutor() as pool:
            log.append(pool.submit(grant_token).result())

    assert world.approve(world.start(gated(send))).status == "completed"
    first, *others = map(claims_of, log)
    assert others == [first] * 2


if connection.vendor == "postgresql":  # On SQLite the body would hold the only lock.

    def test_a_body_that_rolls_back_leaves_the_first_key(transactional_db, world, log):
        @connector("send")
        def send():
            with transaction.atomic():
                log.append(grant_token())
                transaction.set_rollback(True)

        world.approve(world.start(gated(send)))
        assert claims_of(*log)["aud"] == "send"


def test_a_connector_that_does_not_ask_signs_nothing(world):
    world.approve(world.start(gated(connector("send")(lambda: None))))
    assert not Keyring.objects.exists()


def test_it_cannot_be_had_five_minutes_into_the_call(world, clock, log):
    @connector("send")
    def send():
        clock.shift(298)
        log.append(claims_of(grant_token())["exp"] - int(timezone.now().timestamp()))
        clock.shift(2)
        grant_token()

    assert "the token has expired" in world.approve(world.start(gated(send))).error
    assert log == [2]


@pytest.mark.parametrize("failure", [ValueError(), WorkerDied()], ids=["retry", "crash"])
def test_each_attempt_has_a_fresh_token_for_the_same_grant(world, clock, log, failure):
    @connector("send", idempotent=True, retries=1)
    def send():
        log.append(claims_of(grant_token()))
        if len(log) == 1:
            raise failure

    run = world.start(gated(send))
    with suppress(WorkerDied):
        world.approve(run)
    clock.shift(1_000)
    world.sweep()
    first, second = log
    assert second == first | {"iat": first["iat"] + 1_000, "exp": first["exp"] + 1_000}


def test_editing_the_approval_during_a_call_changes_no_claim(world, log):
    @connector("send")
    def send():
        run.approvals.update(approvers=[{"name": "cfo", "groups": []}])
        log.append(grant_token())

    run = world.start(gated(send))
    world.approve(run)
    assert claims_of(*log)["approvers"] == ["reviewer"]


def _raises(token):
    raise ValueError(f"The bank refused ({token}).")


@pytest.mark.parametrize(
    "careless",
    [
        lambda token: token,
        lambda token: {"sent": [f"https://bank.example/?t={token}&x=1"]},
        lambda token: f"x{token}y",
        lambda token: workspace.write("call.log", f"sent {token}\n"),
        _raises,
    ],
    ids=["returned", "in a link", "run together", "in a file", "raised"],
)
def test_a_careless_connector_cannot_get_it_stored_or_logged(world, log, caplog, careless):
    caplog.set_level(logging.DEBUG)

    @connector("send")
    def send():
        log.append(grant_token())
        return careless(log[0])

    (end,) = world.approve(world.start(gated(send))).events.filter(type__in=ENDS)
    assert "grant-token" in str(end.data)
    assert log[0].rpartition(".")[2] not in every_row() + caplog.text


@pytest.fixture
def approved(engine, world):  # noqa: F811
    (approval,) = engine.report(suspended({"gate": {"connectors": ["pay", "pay"]}}))
    return decide(approval, actor=world.reviewer, approve=True)


def test_a_redemption_has_one_and_so_has_its_replay_until_it_expires(
    world, approved, clock, caplog
):
    caplog.set_level(logging.DEBUG)
    bot, call = Caller(world.bot), {"connector": "pay", "arguments": {"n": 1}}

    def redeem(key="1"):
        return bot.post(f"/approvals/{approved.pk}/redeem", call | {"idempotencyKey": key}).json()

    token = redeem()["token"]
    first = claims_of(token)
    assert (first["sub"], first["arguments"]) == ("workflow:outside:connector:pay", {"n": 1})
    assert (first["requestedBy"], first["approvers"]) == ("requester", ["reviewer"])
    assert claims_of(redeem("2")["token"])["jti"] != first["jti"]
    clock.shift(299)
    assert claims_of(redeem()["token"]) == first
    clock.shift(1)
    assert redeem() == {"replayed": True, "token": None}
    assert token.rpartition(".")[2] not in every_row() + caplog.text


def test_a_replay_by_another_account_has_none(engine, world, approved):  # noqa: F811
    assert engine.redemption(approved).token
    other = world.person("other", groups=["bots"])
    assert engine.redemption(approved, actor=other) == (True, None)


def test_a_replay_after_a_cancel_has_none(engine, world, approved):  # noqa: F811
    engine.redeem(approved)
    cancel_run(engine.run(), actor=world.operator)
    with pytest.raises(CountersignError, match="cancelled"):
        engine.redemption(approved)


@pytest.mark.parametrize("edits_the_audit", [False, True])
def test_an_edited_spend_gets_no_token_by_replay(engine, approved, edits_the_audit):  # noqa: F811
    engine.redeem(approved, arguments={"n": 1})
    other = digest({"n": 2})
    Grant.objects.exclude(spent_at=None).update(digest=other)
    if edits_the_audit:
        spends = AuditEntry.objects.filter(kind="grant_spent")
        spends.update(detail=spends.get().detail | {"arguments": other})
    with suppress(Tampered):
        assert engine.redemption(approved, arguments={"n": 2}).token is None


def test_no_grant_is_spent_while_the_key_cannot_be_read(world, approved):
    Keyring.objects.create(pk=1, encrypted="altered")
    body = {"connector": "pay", "idempotencyKey": "1"}
    reply = Caller(world.bot).post(f"/approvals/{approved.pk}/redeem", body)
    assert (reply.status_code, reply.json()["code"]) == (409, "cannot_decrypt")
    assert not Grant.objects.exclude(spent_at=None).exists()


@pytest.mark.parametrize("earlier_attempts", [0, 1])
def test_a_native_call_waits_unspent_until_the_key_can_be_read(world, clock, log, earlier_attempts):
    @connector("send", idempotent=bool(earlier_attempts), retries=earlier_attempts)
    def send():
        log.append(grant_token())
        if len(log) == earlier_attempts:
            raise ValueError

    run, genuine = world.start(gated(send)), keyring.load().encrypt()
    if earlier_attempts:
        world.approve(run)
    Keyring.objects.update(encrypted="altered")
    if not earlier_attempts:
        world.approve(run)
    for _ in range(2):
        clock.shift(100)
        world.sweep()
    run.refresh_from_db()
    assert (run.status, run.cause) == ("stalled", "key_missing")
    assert "rotate_signing_key --lost" in run.error
    assert run.events.filter(type="call_started").count() == earlier_attempts
    assert not run.events.filter(type="run_resumed").exists()

    Keyring.objects.update(encrypted=genuine)
    world.sweep()
    run.refresh_from_db()
    assert (run.status, len(log)) == ("completed", earlier_attempts + 1)
