import itertools

import pytest
from django.db import IntegrityError, transaction

from approvals.access import access_of
from approvals.accounts.permissions import permit
from approvals.accounts.profile import create_account
from approvals.audit import trail
from approvals.errors import AlreadyClosed, NotEligible, SelfDecision
from approvals.gates import eligibility
from approvals.gates.decisions import decide
from approvals.models import Approval
from approvals.runs import cancel_run
from approvals.sdk import Review
from approvals.sweep import sweep
from tests.support.effects import pay
from tests.support.racing import race
from tests.support.world import SECRET, YES_OR_NO
from workflows.errors import SecretDetected
from workflows.keys import key_from
from workflows.runtime.executor import execute
from workflows.sdk import parallel, suspend_for
from workflows.validation.values import digest


def refund(timeout=None):
    if suspend_for({"refund": 10}, YES_OR_NO, connectors=[pay.call(10)], timeout=timeout)[
        "approved"
    ]:
        return pay(10)
    return suspend_for({"refund": 900})


@pytest.mark.parametrize("approve", [True, False])
def test_the_requester_never_decides_even_as_a_superuser(world, approve):
    world.requester.is_superuser = True
    world.requester.save()
    gate = world.gate(world.start(refund))
    with pytest.raises(SelfDecision):
        decide(gate, actor=world.requester, approve=approve)
    assert decide(gate, actor=world.reviewer, approve=approve).decided_by == world.reviewer


def test_the_database_refuses_the_requester_too(world):
    world.start(refund)
    with pytest.raises(IntegrityError, match="requester_never_decides"), transaction.atomic():
        Approval.objects.update(status="approved", decided_by=world.requester)


def test_nor_does_the_starter_the_beneficiary_an_advancer_or_an_excluded_person(world):
    author, fresh = (world.person(name, groups=["reviewers"]) for name in ("author", "fresh"))

    def flow():
        parallel(a=lambda: suspend_for(1), b=lambda: suspend_for(2))
        suspend_for(3, review=Review(exclude="AUTHOR@example.com"))

    run = world.start(flow, on_behalf_of=" Third ")
    world.approve(run, "a")
    world.approve(run, "b", by=world.second)
    for person in (world.requester, world.third, world.reviewer, world.second, author):
        with pytest.raises(SelfDecision):
            world.approve(run, by=person)
    assert world.approve(run, by=fresh).status == "completed"


def test_a_rename_frees_nobody(world):
    run = world.start(lambda: [suspend_for(1), suspend_for(2)])
    world.requester.username, world.requester.email = "renamed", "renamed@example.com"
    world.requester.save()
    for reviewer in (world.reviewer, world.second):
        with pytest.raises(SelfDecision):
            world.approve(run, by=world.requester)
        world.approve(run, by=reviewer)


def test_a_decider_is_an_active_person_with_review_in_one_of_the_groups(world):
    run = world.start(lambda: suspend_for("?", review=Review(groups=["Finance", "legal"])))
    member, gone = (world.person(n, groups=["reviewers", "finance"]) for n in ("member", "gone"))
    type(gone).objects.filter(pk=gone.pk).update(is_active=False)
    refused = {
        world.reviewer: "members of Finance or legal",
        gone: "deactivated",
        world.person("root", superuser=True, groups=["finance"]): "review permission",
        world.person("manager", groups=["operators", "finance"]): "review permission",
        create_account(
            "robot", actor="test", service=True, groups=["reviewers", "finance"]
        ): "Automations",
    }
    for account, reason in refused.items():
        with pytest.raises(NotEligible, match=reason):
            world.approve(run, by=account)
    gate = world.gate(run)
    assert eligibility.eligible_people([gate]) == {gate: [member]}
    assert world.approve(run, by=member).status == "completed"


def test_review_on_one_workflow_is_not_review_on_another(world):
    permit(world.outsider, ["review"], [world.define(lambda: None, "other")], actor="test")
    with pytest.raises(NotEligible):
        world.approve(world.start(refund), by=world.outsider)


def test_the_inbox_filter_agrees_with_the_rule(world):
    world.person("member", groups=["reviewers", "finance"])
    world.person("review", groups=["reviewers", "fin"])  # Part of other names.
    options = itertools.product(
        [(), ["finance"]], [(), ["reviewer"], ["nobody"]], [False, True], [1, 2]
    )
    reviews = [Review(groups=g, exclude=e, distinct=d, quorum=q) for g, e, d, q in options]
    run = world.start(
        lambda: parallel(
            {str(n): lambda r=r: suspend_for("?", review=r) for n, r in enumerate(reviews)}
        )
    )
    world.approve(run, "1", by=world.third)
    world.approve(run, "3", by=world.second)
    for account in type(world.reviewer).objects.all():
        access = access_of(account)
        expected = {
            gate
            for gate in world.gates(run).values()
            if not gate.blocked
            and not eligibility.refusal(access, gate)
            and not gate.votes.filter(voter=account).exists()
        }
        assert set(Approval.objects.filter(eligibility.awaiting(access))) == expected, account


def test_an_old_page_cannot_approve_the_next_question(world):
    run = world.start(refund)
    old_page = world.gate(run)
    world.reject(run)
    with pytest.raises(AlreadyClosed, match="rejected by reviewer"):
        decide(old_page, actor=world.second, approve=True)
    assert world.gate(run).request == {"refund": 900}


def test_of_a_racing_approval_and_rejection_one_stands(transactional_db, world, log):
    for _ in range(4):
        log.clear()
        run = world.start(refund)
        gate = world.gate(run)
        outcomes = race(
            lambda gate=gate: decide(gate, actor=world.reviewer, approve=True),
            lambda gate=gate: decide(gate, actor=world.second, approve=False),
        )
        (winner,) = [outcome for outcome in outcomes if not isinstance(outcome, AlreadyClosed)]
        race(*[lambda run=run: execute(run.pk)] * 2)
        assert len(log) == (winner.status == "approved") and gate.votes.count() == 1


def test_of_a_racing_decision_and_cancel_the_loser_is_told(transactional_db, world, log):
    run = world.start(refund)
    gate = world.gate(run)
    decision, _ = race(
        lambda: decide(gate, actor=world.reviewer, approve=True),
        lambda: cancel_run(run, actor=world.operator),
    )
    gate.refresh_from_db()
    assert gate.status == ("withdrawn" if isinstance(decision, AlreadyClosed) else "approved")
    assert (world.advance(run).status, log) == ("cancelled", [])


def test_a_decision_just_before_the_deadline_wins(world, clock, log):
    run = world.start(refund, timeout=60)
    clock.shift(55)
    decide(world.gate(run), actor=world.reviewer, approve=True)
    clock.shift(10)
    world.sweep()
    assert (world.advance(run).status, run.approvals.get().status, len(log)) == (
        "completed",
        "approved",
        1,
    )


def test_a_decision_after_the_deadline_loses_though_no_sweep_has_run(world, clock, log):
    run = world.start(refund, timeout=60)
    clock.shift(61)
    with pytest.raises(AlreadyClosed, match="expired"):
        world.approve(run)
    assert run.approvals.get().status == "expired"
    sweep()
    assert (world.advance(run).status, log) == ("expired", [])


def test_a_decision_commits_with_its_audit_and_delivery_or_not_at_all(world):
    run = world.start(refund)
    # The answer's event is the last thing written, and now collides with one that exists.
    type(run).objects.filter(pk=run.pk).update(event_count=1)
    with pytest.raises(IntegrityError):
        world.approve(run)
    gate = world.gate(run)
    assert not (gate.votes.exists() or gate.grants.exists() or run.audit.filter(kind="approved"))


def test_a_comment_crosses_the_secret_gate(world):
    run = world.start(refund)
    with pytest.raises(SecretDetected):
        world.reject(run, comment=f"use {SECRET}")
    assert world.gate(run)


def test_the_audit_is_chained_and_holds_digests_of_what_was_shown(world):
    run = world.approve(world.start(refund))
    entries = list(run.audit.order_by("seq"))
    assert [(entry.kind, entry.actor) for entry in entries] == [
        ("run_started", "requester"),
        ("filed", "system"),
        ("approved", "reviewer"),
        ("grant_spent", "system"),
        ("run_completed", "system"),
    ]
    decision = entries[2].detail
    assert decision["shown"]["request"] == digest({"refund": 10})
    assert decision["answer"] == digest({"approved": True})

    key, seal = trail.current_key(), ""
    for entry in entries:
        assert entry.hash == trail.entry_hash(key, seal, run, entry)
        assert entry.hash != trail.entry_hash(key_from("another"), seal, run, entry)
        seal = trail.seal(key, entry.hash)
    assert seal == run.audit_head
    for change in (entries[0].save, entries[0].delete):
        with pytest.raises(TypeError, match="append-only"):
            change()
