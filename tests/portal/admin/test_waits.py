"""Questions, callbacks, children and gates that were sent back, in the console."""

from datetime import timedelta

from approvals.access import access_of
from approvals.accounts.permissions import permit
from approvals.models import Approval, AuditEntry, Question
from tests.support.runs import wait_scenes as scenes
from tests.support.web.pages import words
from workflows.models import Callback, Run, Suspension

from .conftest import address, as_staff, listed


def keys(*rows):
    return [str(row.pk) for row in rows]


def test_lists_filter_by_the_new_kinds_and_statuses(world, console):
    run, other = scenes.with_untaken_callbacks(world), scenes.of_every_kind(world)
    answered, sent_back = run.questions.get(), run.approvals.earliest("pk")

    def found(model, **query):
        return listed(console.get(address(model), query))

    assert found(Question, status="answered") == found(Question, run=run.pk) == keys(answered)
    assert found(Question, q="CORRECT") == found(Question, q=str(answered.pk)) == keys(answered)
    assert found(Callback, state="early") == found(Callback, q="courier")
    assert found(Callback, state="set_aside") == keys(run.callbacks.get(name="bank"))
    assert found(Approval, status="changes_requested") == keys(sent_back)
    assert found(Suspension, state="sent_back") == [sent_back.suspension_id]
    assert found(Suspension, kind="child") == keys(other.suspensions.get(kind="child"))
    assert found(Run, parent=other.pk) == keys(other.children.get())
    assert len(found(AuditEntry, about="questions", run=run.pk)) == 2
    assert len(found(AuditEntry, about="decisions", run=run.pk)) == 2
    assert "Changes requested requester reviewer" in words(console.get(address(Approval)))
    assert "Answered by requester Answer 120" in words(console.get(address(answered)))
    set_aside = run.callbacks.get(name="bank")
    assert f"State Set aside Problem {set_aside.problem}" in words(console.get(address(set_aside)))


def test_parents_and_children_are_linked_only_for_those_who_may_view_both(world, console):
    run, (child,) = scenes.batch_of(world, 1)
    assert f"{address(Run)}?parent={run.pk}" in console.get(address(run)).text
    assert address(run) in console.get(address(child)).text
    assert address(child) in console.get(address(child.parent_wait)).text

    permit(world.outsider, ["view"], [run.workflow], actor="test")
    staff = as_staff(world.outsider)
    page = staff.get(address(child.parent_wait))
    assert child.run_id in page.text and address(child) not in page.text
    assert listed(staff.get(address(Run), {"parent": run.pk})) == []


def test_staff_see_no_question_or_callback_of_another_workflow(world):
    run = scenes.with_untaken_callbacks(world)
    staff = as_staff(world.outsider)
    for row in (run.questions.get(), run.callbacks.first()):
        assert staff.get(address(row)).status_code == 404
        assert listed(staff.get(address(type(row)))) == []
    assert "Runs are waiting" not in staff.get("/admin/").text


def test_health_counts_each_kind_apart_and_sending_back_as_a_decision(world, console, clock):
    scenes.of_every_kind(world), scenes.sent_back(world)
    clock.shift(timedelta(minutes=10))
    page = console.get("/admin/")
    assert "Open gates 2 " in words(page)
    assert "for 2 decisions, 2 answers, a callback, a child run and a timer." in words(page)
    assert "time taken. Under 5 min: 1. 5 to 60 min: 0." in page.text
    assert f"{address(Suspension)}?state=open&amp;kind=question" in page.text


def test_the_callback_permission_is_offered_and_shows_nothing(world, console):
    workflow = world.define(scenes.payable)
    assert "Callback: send callbacks" in words(console.get(address(world.outsider, "permit")))
    form = {"permissions": "callback", "workflows": workflow.pk}
    console.post(address(world.outsider, "permit"), form)
    access = access_of(world.outsider)
    assert (access.may("callback", workflow.pk), access.may("view", workflow.pk)) == (True, False)


def test_deactivating_the_only_answerer_names_the_question(world, console):
    scenes.sent_back(world)
    page = console.post(address(world.requester, "deactivate"), {"reason": "Left"}, follow=True)
    assert "Questions left with nobody to answer them (1): Correct the bill." in words(page)
