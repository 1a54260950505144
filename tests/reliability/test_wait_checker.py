"""The checker of questions, callbacks, child runs and their bars can fail too."""

from contextlib import suppress

import pytest
from django.db import transaction

from approvals import questions
from approvals.gates.decisions import request_changes
from approvals.models import AuditEntry, Question, Vote
from tests.support.runs.checker import violations
from tests.support.runs.wait_checker import Answered, Sent
from tests.support.runs.wait_scenes import work
from workflows import callbacks
from workflows.models import Callback, Event, Run, Suspension
from workflows.sdk import ChangesRequested, ask, child_run, parallel, suspend_for, wait_for_callback


def ended():
    suspend_for("in the child")
    return ask("Which?", {"type": "integer"}, to="answerer")


def live():
    wait_for_callback("never")


def parent():
    wait_for_callback("bank"), wait_for_callback("bank")
    child_run(ended)
    with suppress(ChangesRequested):
        suspend_for("sent back", revisable=True)
    suspend_for("revision")
    parallel(child=lambda: child_run(live), bank=lambda: wait_for_callback("bank"))


@pytest.fixture
def told(world):
    world.answerer, world.sender = world.person("answerer"), world.person("sender")
    world.define(ended), world.define(live)
    run = world.start(parent, run_id="run")
    for data in (1, 2):
        callbacks.send(run.pk, "bank", data, actor="sender", key=str(data))
    child = world.approve(work(run).children.get())
    question = questions.answer(child.questions.get(), actor=world.answerer, answer=7)
    request_changes(world.gate(work(run)), actor=world.second, comment="No")
    work(world.approve(work(run), by=world.third))
    return [Answered(str(question.pk), "answerer", 7), Sent("run", "bank", "1", 1)]


def waits(kind, **filters):
    return Suspension.objects.filter(kind=kind, **filters)


def runs(name):
    return Run.objects.filter(workflow__name=name)


def lose_the_ending(kind):
    wait = waits(kind, state="answered").first()
    Event.objects.filter(run=wait.run, position=wait.position, type="suspension_ended").delete()


def vote_as(person, request):
    (vote,) = (vote for vote in Vote.objects.all() if vote.approval.request == request)
    Vote.objects.filter(pk=vote.pk).update(voter=person)


def swap_the_callbacks():
    first, second = Callback.objects.order_by("pk")
    for one, other in ((first, second), (second, first)):
        Callback.objects.filter(pk=one.pk).update(data=other.data, suspension=other.suspension)


def start_a_second_child():
    first = waits("child", state="answered").get()
    waits("child", state="open").update(position=f"{first.position}~")


def file_again():
    entry = AuditEntry.objects.get(kind="question_filed")
    AuditEntry.objects.filter(kind="question_answered").update(kind=entry.kind, detail=entry.detail)


def test_damage_to_waits_is_reported(world, told):
    assert violations([], told) == []
    second = Callback.objects.filter(key="2")
    damages = [
        (
            "and its question is not",
            lambda: Question.objects.all().update(status="expired", answered_by=None),
        ),
        ("not filed exactly once", file_again),
        ("did not get its answer", lambda: lose_the_ending("question")),
        ("not its question's one answer", lambda: [told[0]]),
        ("not its question's one answer", lambda: Question.objects.update(answered_by=world.third)),
        ("was not kept", lambda: Callback.objects.filter(key="1").update(key="other")),
        ("which has come", lambda: second.update(state="early", suspension=None)),
        ("did not get its data", lambda: second.update(data=1)),
        ("did not get its data", lambda: lose_the_ending("callback")),
        ("with 0 callbacks", lambda: second.update(state="set_aside")),
        ("with 2 callbacks", lambda: Callback.objects.update(suspension=second.get().suspension)),
        ("before an earlier one", swap_the_callbacks),
        ("has 2 children", start_a_second_child),
        ("has 0 children", lambda: runs("live").update(parent=None, parent_wait=None, root=None)),
        ("no longer waits", lambda: runs("parent").update(status="cancelled")),
        ("no longer waits", lambda: waits("child", state="open").update(state="withdrawn")),
        ("no sweep will tell", lambda: runs("live").update(status="cancelled")),
        ("did not hand back", lambda: runs("ended").update(result=8)),
        ("its parent's wait is answered", lambda: runs("ended").update(status="failed")),
        ("barred person decided: sender", lambda: vote_as(world.sender, "in the child")),
        ("barred person decided: sender", lambda: vote_as(world.sender, "revision")),
        ("barred person decided: answerer", lambda: vote_as(world.answerer, "revision")),
        ("barred person decided: reviewer", lambda: vote_as(world.reviewer, "revision")),
    ]
    for said, damage in damages:
        with transaction.atomic():
            also_told = damage()
            found = violations([], told + (also_told if isinstance(also_told, list) else []))
            assert any(said in violation for violation in found), said
            transaction.set_rollback(True)


def test_an_answerer_is_not_barred_from_an_earlier_gate(world, told):
    vote_as(world.answerer, "in the child")
    assert violations([], told) == []
