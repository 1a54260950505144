import pytest

from approvals import questions
from approvals.access import access_of
from approvals.accounts.aliases import move_alias, set_alias
from approvals.accounts.deactivation import deactivate_account
from approvals.accounts.groups import create_group, delete_group, find_group, rename_group
from approvals.accounts.permissions import permit, still_held
from approvals.accounts.profile import rename_account
from approvals.errors import AlreadyClosed, Forbidden, NotEligible, SelfDecision
from approvals.gates.decisions import decide
from approvals.gates.reconciliation import reconcile_run
from approvals.models import Account, Approval, Notice, Question
from approvals.runs import cancel_run, send_callback
from tests.support.racing import race
from tests.support.runs.audited import findings
from tests.support.runs.corrections import answer
from tests.support.web.accounts import manage
from tests.support.world import SECRET
from workflows.errors import InvalidAnswer, InvalidInput, SecretDetected
from workflows.sdk import ask, suspend_for, wait_for_callback

TEXT = {"type": "string"}


def asking(**options):
    def asks():
        return ask({"why": "Which account?"}, TEXT, **options)

    return asks


def kinds(run):
    return list(run.audit.order_by("seq").values_list("kind", flat=True))[1:]


def test_a_question_is_filed_once_and_answered_once(world):
    run = world.start(asking(initial="4000"))
    reconcile_run(run.pk)
    world.sweep()
    question = Question.objects.get()
    assert (question.title, question.to, question.initial) == ("asks", ["requester"], "4000")
    assert not Approval.objects.exists()

    assert answer(world, run, "4100").result == "4100"
    with pytest.raises(AlreadyClosed, match="already answered by requester"):
        questions.answer(question, actor=world.requester, answer="4200")
    assert Question.objects.get().answer == "4100"
    assert kinds(run) == ["question_filed", "question_answered", "run_completed"]
    notices = Notice.objects.order_by("pk").values_list("kind", "question")
    assert list(notices) == [("asked", question.pk), ("answered", question.pk)]


@pytest.mark.parametrize(("given", "error"), [(5, InvalidAnswer), (SECRET, SecretDetected)])
def test_a_refused_answer_leaves_it_open_and_bars_nobody(world, given, error):
    run = world.start(asking(to="third"))
    with pytest.raises(error):
        answer(world, run, given, by=world.third)
    assert (world.advance(run).barred, kinds(run)) == ({}, ["question_filed"])
    assert answer(world, run, "4100", by=world.third).result == "4100"


def test_every_way_of_asking_who_is_asked_agrees(world):
    set_alias(world.outsider, "octocat", actor="test")
    rename_account(world.third, "renamed", actor="test")
    deactivate_account(world.second, actor="test")
    world.person("lookalike", groups=["requester", "view"])
    cases = [
        ((), None, {"requester"}),
        ((), "outsider", {"requester", "outsider"}),
        ("OctoCat", None, {"outsider"}),
        (["Outsider@example.com", "viewers"], None, {"outsider", "viewer"}),
        ("third", None, {"renamed"}),
        ("Reviewers", None, {"requester", "reviewer", "renamed"}),
        (["second", "bot", "bots", "nobody"], None, set()),
    ]
    expected = {}
    for number, (to, on_behalf_of, names) in enumerate(cases):
        run = world.start(world.define(asking(to=to), f"w{number}"), on_behalf_of=on_behalf_of)
        expected[run.questions.get()] = names

    found = questions.answerers(expected)
    assert {question: set(map(str, found[question])) for question in found} == expected
    for account in Account.objects.all():
        access = access_of(account)
        theirs = {question for question in expected if account.username in expected[question]}
        assert {q for q in expected if not questions.refusal(access, q)} == theirs
        assert set(Question.objects.filter(questions.asked_of(access))) == theirs
        assert set(Question.objects.filter(questions.awaiting(access))) == theirs


def test_being_asked_is_enough_and_shows_no_more(world):
    other, run = world.start(asking()), world.start(asking(to="outsider"))
    root = world.person("root", superuser=True)

    def visible(account):
        return {q.run for q in Question.objects.filter(questions.visible_to(access_of(account)))}

    assert visible(world.viewer) == visible(root) == {run, other}
    for account in (world.requester, world.operator, root, world.bot):
        with pytest.raises(NotEligible):
            answer(world, run, "4100", by=account)
    assert answer(world, run, "4100", by=world.outsider).result == "4100"
    assert visible(world.outsider) == {run}
    assert not access_of(world.outsider).runs().exists()


def test_a_deadline_wins_before_the_sweep(world, clock):
    run = world.start(asking(timeout=60))
    clock.shift(60)
    assert not Question.objects.filter(questions.awaiting(access_of(world.requester))).exists()
    with pytest.raises(AlreadyClosed, match="expired"):
        answer(world, run, "late")
    assert world.advance(run).status == "expired"
    assert kinds(run) == ["question_filed", "question_expired", "run_expired"]


def test_cancelling_the_run_withdraws_it(world):
    question = (run := world.start(asking())).questions.get()
    cancel_run(run, actor=world.operator)
    with pytest.raises(AlreadyClosed, match=r"withdrawn\. The run is cancelled"):
        questions.answer(question, actor=world.requester, answer="late")
    assert kinds(run).count("question_withdrawn") == 1


def test_of_two_answers_at_once_one_counts(world, transactional_db):
    workflow = world.define(asking(to="reviewers"))
    for _ in range(5):
        question = (run := world.start(workflow)).questions.get()
        outcomes = race(
            *(
                lambda q=question, who=who: questions.answer(q, actor=who, answer=who.username)
                for who in (world.second, world.third)
            )
        )
        (won,) = (outcome for outcome in outcomes if not isinstance(outcome, AlreadyClosed))
        assert world.advance(run).result == won.answered_by.username
        assert run.barred == {won.answered_by.username: "answerer"}
    assert findings() == []


def test_no_change_of_name_frees_an_answerer_or_a_sender(world):
    def flow():
        ask({}, TEXT, to="octocat")
        wait_for_callback("bank")
        return [suspend_for(1), suspend_for(2)]

    set_alias(world.third, "octocat", actor="test")
    run = world.start(flow)
    permit(world.second, ["callback"], [run.workflow], actor="test")
    answer(world, run, "", by=world.third)
    send_callback(run, "bank", {}, actor=world.second)
    move_alias("octocat", world.viewer, actor="test")
    rename_account(world.third, "three", actor="test")
    rename_account(world.second, "two", actor="test")
    gate = world.gate(world.approve(world.advance(run)))
    for account, why in [(world.third, "answered a question"), (world.second, "a callback")]:
        with pytest.raises(SelfDecision, match=why):
            decide(gate, actor=account, approve=True)
    assert findings() == []


def test_a_callback_needs_its_own_permission_which_shows_nothing(world):
    run = world.start(lambda: wait_for_callback("bank"))
    for account in (world.operator, world.requester, world.bot):
        with pytest.raises(Forbidden, match="callback permission"):
            send_callback(run, "bank", {}, actor=account)
    manage("permit", "outsider", "callback", "--all")
    send_callback(run, "bank", {"paid": True}, actor=world.outsider)
    assert world.advance(run).result == {"paid": True}
    assert not access_of(world.outsider).runs().exists()
    assert still_held(world.outsider, ["view"], [run.workflow]) == []


def test_a_group_that_is_asked_keeps_its_name(world):
    run = world.start(asking(to=["viewers", "finance"]))
    with pytest.raises(InvalidInput, match="open questions name it"):
        delete_group(find_group("viewers"), actor="test")
    answer(world, run, "4100", by=world.viewer)
    with pytest.raises(InvalidInput, match="already use the name"):
        rename_group(create_group("interns", actor="test"), "finance", actor="test")


def test_deactivating_the_last_who_can_answer_lists_the_question(world):
    run = world.start(asking(to=["viewer", "outsider"], title="Which account?"))
    assert manage("deactivate_account", "viewer")[-1] == "No gate is left stranded."
    *_, heading, line = manage("deactivate_account", "outsider")
    assert heading == "These questions are stranded, with nobody to answer them:"
    assert "Which account?" in line
    assert line.endswith(f"/questions/{run.questions.get().pk}")
