import pydantic
import pytest

from approvals.accounts.aliases import move_alias, set_alias
from approvals.errors import AlreadyClosed, NotEligible, NotRevisable, SelfDecision
from approvals.gates.decisions import decide, request_changes
from approvals.gates.eligibility import eligible_people
from approvals.models import Approval, Grant, Question
from approvals.sdk import Review
from tests.support.effects import pay
from tests.support.runs.audited import findings
from tests.support.runs.corrections import answer, send_back, settle
from tests.support.runs.outside_engine import engine, suspended  # noqa: F401
from tests.support.world import YES_OR_NO
from workflows.errors import InvalidAnswer, InvalidInput
from workflows.sdk import ChangesRequested, ask, child_run, parallel, suspend_for


def revising(first=None, later=None):
    def invoice():
        amount, review = 10, first
        while True:
            try:
                calls = [pay.call(amount)]
                suspend_for(amount, YES_OR_NO, connectors=calls, review=review, revisable=True)
                return pay(amount)
            except ChangesRequested as asked:
                amount, review = ask([asked.decided_by, asked.comment], {"type": "integer"}), later

    return invoice


def test_it_closes_the_gate_and_allows_nothing(world, log):
    gate = world.gate(run := world.start(revising()))
    send_back(world, run, comment=" Too much ")
    gate.refresh_from_db()
    assert (gate.status, gate.deciders, gate.answer) == ("changes_requested", ["reviewer"], None)
    assert gate.votes.get().decision == "request_changes"
    assert run.questions.get().request == ["reviewer", "Too much"]
    assert (Grant.objects.count(), log) == (0, [])
    with pytest.raises(AlreadyClosed, match="already sent back by reviewer"):
        decide(gate, actor=world.second, approve=True)

    assert world.approve(answer(world, run, 9)).status == "completed"
    assert Grant.objects.get().arguments["amount"] == 9
    assert findings() == []


@pytest.mark.parametrize(
    ("who", "comment", "error"),
    [
        ("reviewer", " \n", InvalidInput),
        ("requester", "Again", SelfDecision),
        ("viewer", "Again", NotEligible),
        ("bot", "Again", NotEligible),
    ],
)
def test_it_needs_an_eligible_reviewer_and_a_comment(world, who, comment, error):
    run = world.start(revising())
    with pytest.raises(error):
        send_back(world, run, getattr(world, who), comment)
    assert not world.gate(run).votes.exists()


def test_only_a_revisable_gate_goes_back(world):
    run = world.start(lambda: suspend_for({}))
    with pytest.raises(NotRevisable):
        send_back(world, run)
    assert world.approve(run).status == "completed"


def test_a_deadline_wins(world, clock):
    run = world.start(lambda: suspend_for({}, revisable=True, timeout=60))
    clock.shift(60)
    with pytest.raises(AlreadyClosed, match="expired"):
        send_back(world, run)


@pytest.mark.parametrize("sender", ["reviewer", "second"])
def test_one_of_a_quorum_sends_it_back_and_the_same_people_decide_the_revision(world, sender):
    review = Review(quorum=2, distinct=True)
    run = world.approve(world.start(revising(review, review)))
    answer(world, send_back(world, run, getattr(world, sender)), 9)
    assert world.approve(run).status == "suspended"
    assert world.approve(run, by=world.second).status == "completed"
    assert findings() == []


def test_losing_an_alias_meanwhile_frees_nobody_for_the_revision(world):
    set_alias(world.third, "octocat", actor="test")
    run = send_back(world, world.start(revising(Review(exclude=["octocat"]))))
    move_alias("octocat", None, actor="test")
    gate = world.gate(answer(world, run, 9))
    with pytest.raises(SelfDecision, match="barred from the gate"):
        decide(gate, actor=world.third, approve=True)
    gate.bars.filter(name="third").delete()
    assert "on: eligibility." in findings()[0]


def correction():
    return ask("Correct it", {})


def check():
    return suspend_for("check")


def sent_back_and_then(world, between):
    """`third` is barred from a gate that `reviewer` sends back. Who may decide its revision?"""

    def flow():
        with pytest.raises(ChangesRequested):
            suspend_for("first", review=Review(exclude=["third"]), revisable=True)
        between()
        suspend_for("revision")

    world.define(correction), world.define(check)
    run = send_back(world, world.start(flow))
    settle(world)
    if question := Question.objects.first():
        answer(world, question.run, 1)
        settle(world)
    if (gate := Approval.objects.get(status="pending")).request == "check":
        decide(gate, actor=world.second, approve=True)
        settle(world)
    gate = world.gate(run)
    assert (gate.request, findings()) == ("revision", [])
    return sorted(account.username for account in eligible_people([gate])[gate])


@pytest.mark.parametrize(
    ("asks", "eligible"),
    [
        (correction, ["reviewer", "second"]),
        (lambda: child_run(correction), ["reviewer", "second"]),
        (lambda: parallel(inner=correction, idle=dict), ["reviewer", "second"]),
        (dict, ["second"]),
        (check, []),
    ],
)
def test_a_question_in_one_branch_frees_the_reviewer_after_the_join(world, asks, eligible):
    assert sent_back_and_then(world, lambda: parallel(asks=asks, idle=dict)) == eligible


def test_a_report_cannot_choose_a_kind_or_make_a_gate_revisable(world, engine):  # noqa: F811
    payloads = {kind: {"revisable": True} for kind in ("question", "callback", "child")}
    gates = engine.report(suspended(payloads, suspensionKinds={kind: kind for kind in payloads}))
    assert [(gate.suspension.kind, gate.revisable) for gate in gates] == [("gate", False)] * 3
    with pytest.raises(NotRevisable):
        request_changes(gates[0], actor=world.reviewer, comment="Again")
    (blocked,) = engine.report(suspended(suspendTerms={"gate": {"revisable": True}}), "terms")
    assert "unknown key" in blocked.blocked


class Verdict(pydantic.BaseModel):
    approved: bool
    account: str = "4000"

    @pydantic.field_validator("account")
    @classmethod
    def is_a_number(cls, account):
        if not account.isdigit():
            raise ValueError("an account is a number")
        return account


def test_a_model_class_checks_an_approval_and_never_stops_a_rejection(world):
    run = world.start(lambda: suspend_for({}, Verdict).account)
    with pytest.raises(InvalidAnswer, match="an account is a number"):
        world.approve(run, answer={"account": "rent"})
    assert world.reject(run, answer={"account": "rent"}).status == "rejected"
    assert world.approve(world.start(run.workflow)).result == "4000"
