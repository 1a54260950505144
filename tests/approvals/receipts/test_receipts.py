import hashlib
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.accounts.profile import rename_account
from approvals.audit.retention import purge_run
from approvals.errors import NotClosed
from approvals.gates.decisions import decide, request_changes
from approvals.models import Approval, AuditEntry, Grant, Policy, Vote
from approvals.runs import cancel_run
from approvals.sdk import Review, connector
from tests.support.payments import EDITABLE, HUGE, LARGE, SMALL, Payments, requiring
from tests.support.runs.audited import PRIVATE, finish, paid, refund  # noqa: F401
from tests.support.runs.outside_engine import suspended
from tests.support.signed import opened, receipt_of
from tests.support.stand_ins import named
from tests.support.web.api import Caller
from tests.support.web.pages import ask
from workflows.errors import KeyMissing, Tampered
from workflows.models import Event, WorkspaceFile
from workflows.sdk import suspend_for
from workflows.validation.values import digest


@pytest.fixture
def payments(world):
    return Payments(world)


def purge(run):
    later = timezone.now() + timedelta(days=1)
    assert purge_run(run.pk, before=later, actor="test", forget=lambda run: None)


def calls(gate):
    return [(c["connector"], c["arguments"], c["outcome"]) for c in receipt_of(gate)["calls"]]


def test_it_holds_what_was_shown_each_vote_the_answer_and_each_call(paid):  # noqa: F811
    said = receipt_of(paid.approvals.get())
    assert (said["status"], said["requestedBy"]) == ("approved", "requester")
    plan = f"pay {PRIVATE}".encode()
    sha256 = hashlib.sha256(plan).hexdigest()
    assert said["files"] == [{"path": "plan.txt", "size": len(plan), "sha256": sha256}]
    for part in ("title", "request", "responseSchema", "connectors", "review"):
        assert said["shown"][part] == digest(said[part])
    assert said["answer"] == {"amount": 10, "note": PRIVATE}
    assert [(v["by"], v["comment"], v["answerDigest"]) for v in said["votes"]] == [
        ("second", "", said["answerDigest"]),
        ("third", f"Fine, {PRIVATE}", digest(said["answer"])),
    ]
    (voided,) = said["voidedVotes"]
    assert (voided["by"], voided["voidedBecause"]) == ("reviewer", "amended")
    assert voided["answerDigest"] == digest({"amount": 9})
    assert calls(paid.approvals.get()) == [
        ("pay", {"payee": PRIVATE, "amount": 10}, "done"),
        ("tell", {"text": PRIVATE}, "done"),
        ("unused", None, "retired"),
    ]
    assert said["audit"] == paid.audit.order_by("seq").values("seq", "hash").last()
    assert not {"aud", "sub", "exp"} & said.keys()
    assert paid.audit_head not in json.dumps(said)


def test_the_api_gives_it_in_the_approvals_own_field_names(world):
    gate = ask(world, {"amount": 10.5}, timeout=3600)
    viewer = Caller(world.viewer)
    early = viewer.get(f"/approvals/{gate.pk}/receipt")
    assert (early.status_code, early.json()["code"]) == (409, "not_closed")
    decide(gate, actor=world.reviewer, approve=True, comment="Fine")

    approval = viewer.get(f"/approvals/{gate.pk}").json()
    reply = viewer.get(f"/approvals/{gate.pk}/receipt").json()
    said = opened(reply.pop("receipt"), "countersign-receipt+jws")
    assert reply == {}
    for ours, theirs in zip(said.pop("votes"), approval["votes"], strict=True):
        assert theirs.items() <= ours.items()
    shared = said.keys() & approval.keys()
    assert shared >= {"id", "request", "answer", "decidedBy", "decidedAt", "policyVersion"}
    assert {name: said[name] for name in shared} == {name: approval[name] for name in shared}


@pytest.mark.parametrize("status", ["rejected", "changes_requested", "expired", "withdrawn"])
def test_every_closed_gate_has_one(world, clock, status):
    def asking():
        suspend_for("?", connectors=["pay"], review=Review(quorum=2), revisable=True, timeout=60)

    gate = world.gate(run := world.start(asking))
    decide(gate, actor=world.reviewer, approve=True)
    with pytest.raises(NotClosed):
        receipt_of(gate)
    if status == "rejected":
        decide(gate, actor=world.second, approve=False, comment="No")
    elif status == "changes_requested":
        request_changes(gate, actor=world.second, comment="Less")
    elif status == "expired":
        clock.shift(timedelta(minutes=2))
        world.sweep()
    else:
        cancel_run(run, actor=world.operator)
    said = receipt_of(gate)
    against = {"rejected": ["reject"], "changes_requested": ["request_changes"]}.get(status, [])
    assert (said["status"], said["calls"]) == (status, [])
    assert [vote["decision"] for vote in said["votes"]] == ["approve", *against]
    assert said["decidedBy"] == ("second" if against else None)
    assert [said["answerDigest"], said["commentDigest"]] == [
        digest(said["answer"]),
        digest(said["comment"]),
    ]


def test_a_blocked_gate_that_was_withdrawn_has_one(world, payments):
    gate = payments.gate(summary={"requestedBy": "stranger"})
    assert gate.blocked
    payments.report(suspended() | {"status": "cancelled", "suspended": []}, gate.run.run_id)
    assert receipt_of(gate)["status"] == "withdrawn"


def test_a_calls_outcome_is_as_it_stands(world):
    @connector("fragile")
    def fragile():
        raise ValueError("Declined")

    def calling():
        suspend_for("?", connectors=[fragile.call()])
        fragile()

    gate = world.gate(run := world.start(calling))
    decide(gate, actor=world.reviewer, approve=True)
    assert calls(gate) == [("fragile", {}, "not_made")]
    world.advance(run)
    assert calls(gate) == [("fragile", {}, "failed")]
    purge(run)
    Event.objects.filter(type="call_failed").update(type="call_completed")
    assert calls(gate) == [("fragile", None, "failed")]


def test_a_redeemed_call_names_who_redeemed_it(world, payments):
    payments.vote(gate := payments.gate(), "finance")
    payments.redeem(gate, arguments={"amount": 500})
    (call,) = receipt_of(gate)["calls"]
    assert (call["outcome"], call["by"], call["arguments"]) == ("redeemed", "bot", {"amount": 500})


def test_it_has_the_rules_that_applied_and_whose_places_were_filled(world, payments):
    payments.rules(LARGE, HUGE, SMALL)
    named(payments.person("cfo"), world.second)
    payments.vote(gate := payments.gate(), "finance-1", "finance-2", "second")
    payments.rules(SMALL)
    Approval.objects.update(needs=None)  # Nothing vouches for this column, so nothing reads it.
    said = receipt_of(gate)
    signers = {"proposedBy": "proposer", "approvedBy": "signer"}
    assert said["policy"] == {"version": 1, **signers, "rules": [LARGE]}
    assert [(v["by"], v.get("for"), v["groups"][0]) for v in said["votes"]] == [
        ("finance-1", None, "finance"),
        ("finance-2", None, "finance"),
        ("second", "cfo", "cfo"),
    ]


def test_the_rules_are_those_that_judged_the_answer(payments):
    payments.rules(LARGE)
    gate = payments.gate(**EDITABLE)
    payments.rules(LARGE, any_amount := requiring("any", "true", finance=1))
    payments.vote(gate, "finance", answer={"amount": 5})
    said = receipt_of(gate)
    assert (said["policyVersion"], said["policy"]["rules"]) == (2, [any_amount])


@pytest.mark.parametrize(("amount", "rule"), [(5, SMALL), (5_000, HUGE)])
def test_a_rules_decision_has_no_decider(payments, amount, rule):
    policy = payments.rules(HUGE, SMALL)
    said = receipt_of(payments.gate(amount))
    assert (said["decidedBy"], said["votes"], said["rule"]) == (None, [], rule["name"])
    assert said["policy"]["rules"] == [rule]
    proposal = receipt_of(policy.proposal)
    assert (proposal["isProposal"], proposal["request"]["rules"]) == (True, [HUGE, SMALL])


def test_people_have_the_names_that_they_had_then(world):
    run = world.start(refund, payee="x")
    decide(gate := world.gate(run), actor=world.reviewer, approve=True, answer={"amount": 9})
    rename_account(world.reviewer, "renamed", actor="test")
    decide(gate, actor=world.second, approve=True, answer={"amount": 1}, amend=True)
    decide(gate, actor=world.third, approve=True, answer={"amount": 1})
    rename_account(world.third, "fourth", actor="test")
    said = receipt_of(gate)
    assert (said["decidedBy"], said["voidedVotes"][0]["by"]) == ("third", "reviewer")


def test_after_a_purge_it_has_digests_in_place_of_content(paid):  # noqa: F811
    before = receipt_of(gate := paid.approvals.get())
    purge(paid)
    Event.objects.filter(type="call_completed").update(type="call_failed")
    after = receipt_of(gate)
    assert PRIVATE not in json.dumps(after)
    assert after["purgedAt"]
    assert after["title"] is after["request"] is after["files"] is after["answer"] is None
    for kept in ("shown", "answerDigest", "commentDigest", "decidedBy"):
        assert after[kept] == before[kept]
    assert after["votes"] == [vote | {"comment": None} for vote in before["votes"]]
    assert after["calls"] == [call | {"arguments": None} for call in before["calls"]]


EDITS = {
    "request": lambda: Approval.objects.update(request={"payee": "forged"}),
    "answer": lambda: Approval.objects.update(answer={"amount": 1}),
    "vote": lambda: Vote.objects.update(void=False),
    "grant": lambda: Grant.objects.filter(connector="pay").update(arguments={"amount": 1}),
    "file": lambda: WorkspaceFile.objects.update(path="other.txt"),
    "entry": lambda: AuditEntry.objects.filter(kind="approved").update(actor="reviewer"),
    "outcome": lambda: Event.objects.filter(type="call_completed").update(type="call_failed"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_what_was_tampered_with_is_never_signed(world, paid, edit):  # noqa: F811
    EDITS[edit]()
    refusal = Caller(world.viewer).get(f"/approvals/{paid.approvals.get().pk}/receipt")
    assert (refusal.status_code, refusal.json()["code"]) == (409, "tampered")


def test_an_altered_or_swapped_policy_is_never_signed(payments):
    first = payments.rules(SMALL)
    gate = payments.gate(5)
    second = payments.rules(SMALL | {"when": "true"})
    Approval.objects.filter(pk=first.proposal_id).update(request={"baseVersion": 0, "rules": []})
    with pytest.raises(Tampered, match="disagree with the audit"):
        receipt_of(gate)
    first.delete()
    Policy.objects.filter(pk=second.pk).update(version=1)
    with pytest.raises(Tampered, match="Version 1 of the policy"):
        receipt_of(gate)


def test_what_cannot_be_checked_is_not_signed_until_its_key_is_back(world, settings):
    gate = finish(world, world.start(refund, payee="x")).approvals.get()
    earlier, settings.SECRET_KEY = settings.SECRET_KEY, "another-sample-key"
    with pytest.raises(KeyMissing, match="COUNTERSIGN_RETIRED_KEYS"):
        receipt_of(gate)
    settings.COUNTERSIGN_RETIRED_KEYS = [earlier]
    assert receipt_of(gate)["status"] == "approved"
