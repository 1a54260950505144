"""Sending back, questions, callbacks and children, in verification, export and retention."""

import hashlib
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.audit.export import records
from approvals.models import Approval, Bar, Notice, Question
from approvals.runs import cancel_run, retry_run
from tests.support.runs.audited import PRIVATE, command, findings
from tests.support.runs.corrections import answer, settle, upload
from workflows.models import Blob, Callback, Event, Run, Suspension, WorkspaceFile
from workflows.sdk import File, ask, child_run, parallel, step, wait_for_callback
from workflows.store.locking import locked
from workflows.store.transitions import end_suspension

from .test_retention import PURGE, tables_with_content


def edit(model, where=None, **values):
    def tamper(world):
        assert model.objects.filter(**where or {}).update(**values)

    return tamper


def delete(model, **where):
    def tamper(world):
        Notice.objects.all().delete()
        assert model.objects.filter(**where).delete()[0]

    return tamper


def edit_journal(kind):
    def tamper(world):
        wait = Suspension.objects.get(run__run_id="c-1", kind=kind)
        ended = wait.run.events.filter(type="suspension_ended", position=wait.position)
        ended.update(data=ended.get().data | {"answer": {"reference": "forged"}})

    return tamper


def swap_upload(world):
    forged = hashlib.sha256(b"forged").hexdigest()
    file = WorkspaceFile.objects.filter(path__endswith="second.txt")
    Blob.objects.create(run=file.get().run, digest=forged, content=b"forged")
    file.update(digest=forged, size=6)


def adopt(world):
    stranger, parent = world.start(lambda: None), Run.objects.get(run_id="c-1")
    Run.objects.filter(pk=stranger.pk).update(parent=parent, root=parent)


CHILD = {"parent__isnull": False}
TAMPERING = [
    ("on: title.", edit(Question, title="Other")),
    ("on: request.", edit(Question, request={})),
    ("on: response schema.", edit(Question, response_schema={})),
    ("on: initial entries.", edit(Question, initial={})),
    ("on: answer.", edit(Question, answer="forged")),
    ("on: status.", edit(Question, status="pending")),
    ("on: times.", edit(Question, closed_at=None)),
    ("on: who is asked.", edit(Question, to=["outsider"])),
    ("on: who is asked.", edit(Question, people="\noutsider\n")),
    ("on: who is asked.", edit(Question, groups="\nviewers\n")),
    ("on: answerer.", lambda world: Question.objects.update(answered_by=world.viewer)),
    ("on: answer in the journal.", edit_journal("question")),
    ("on: state of its suspension.", edit(Suspension, {"kind": "question"}, state="open")),
    ("its record is gone", delete(Question)),
    ("files that were uploaded", swap_upload),
    ("files that were uploaded", delete(WorkspaceFile, path__endswith="first.txt")),
    ("on: data.", edit(Callback, data={"reference": "forged"})),
    ("on: name.", edit(Callback, name="other")),
    ("on: sender.", edit(Callback, sent_by="bot")),
    ("on: state.", edit(Callback, {"state": "taken"}, state="early")),
    ("on: data in the journal.", edit_journal("callback")),
    ("on: result in the journal.", edit_journal("child")),
    ("its record is gone", delete(Callback, state="set_aside")),
    ("never received", lambda _: Callback.objects.create(run=Run.objects.get(run_id="c-1"))),
    ("link to the child run book/", edit(Run, CHILD, parent_wait=None)),
    ("on: parent.", edit(Run, CHILD, parent=None)),
    ("on: parent.", edit(Run, CHILD, root=None)),
    ("on: parent.", adopt),
    ("on: eligibility.", delete(Approval.ancestors.through)),
    ("on: whether it is revisable.", edit(Approval, revisable=True)),
    ("terms, files", edit(Suspension, {"state": "sent_back"}, terms={"files": []})),
    ("on: status.", edit(Approval, {"revisable": True}, status="rejected")),
    ("on: state of its suspension.", edit(Suspension, {"state": "sent_back"}, state="rejected")),
    ("on: who is barred.", edit(Run, barred={})),
    ("on: eligibility.", delete(Bar, name="third", approval__is_distinct=True)),
    ("on: eligibility.", delete(Bar, reason="sender")),
    ("on: eligibility.", delete(Bar, reason="inherited", name="operator")),
    ("on: eligibility.", delete(Bar, reason="inherited", name="third")),
]


@pytest.mark.parametrize(("named", "tamper"), TAMPERING, ids=[name for name, _ in TAMPERING])
def test_a_record_that_disagrees_with_its_audit_is_found(world, corrected, named, tamper):
    assert findings() == []
    tamper(world)
    assert named in " ".join(findings())


@pytest.mark.parametrize("wait", [lambda: wait_for_callback("bank"), lambda: child_run("waits")])
def test_an_answer_in_the_journal_that_nothing_gave_is_found(world, wait):
    world.define(lambda: ask({}, {}), "waits")
    run = world.start(wait)
    with locked(run.pk) as change:
        end_suspension(change, run.suspensions.get(), Suspension.State.ANSWERED, answer=None)
    assert "in the journal." in " ".join(findings())


def test_a_file_that_a_child_returned_is_bound_in_its_parent(world):
    world.define(lambda: ask({}, File), "asks")
    run = world.start(lambda: child_run("asks"))
    answer(world, world.advance(run.children.get()), upload("scan.txt"))
    settle(world, run)
    assert (run.status, findings()) == ("completed", [])
    assert run.files.all().delete()[0]
    assert "files that were uploaded" in findings()[-1]


def test_waits_that_expire_are_withdrawn_or_are_retried_verify(world, clock):
    tries = []

    @step
    def flaky():
        tries.append(1)
        assert len(tries) > 1

    def everything():
        return parallel(
            asked=lambda: ask({}, {}, timeout=60),
            called=lambda: wait_for_callback("bank", timeout=60),
            child=lambda: child_run("waits", {}),
        )

    world.define(lambda: ask({}, {}), "waits")
    world.define(lambda: flaky(), "flaky")
    cancelled, _ = world.start(everything), world.start(everything)
    retried = world.start(lambda: child_run("flaky", {}))
    settle(world)
    cancel_run(cancelled, actor=world.operator)
    retry_run(retried, actor=world.operator)
    clock.shift(61)
    settle(world, retried)
    assert retried.status == "completed"
    assert {"expired", "withdrawn"} <= set(Question.objects.values_list("status", flat=True))
    assert findings() == []


def test_the_export_gives_what_was_asked_answered_and_sent(corrected):
    def exported():
        return {r["kind"]: r for r in records(None) if r["runId"] == "c-1" and "kind" in r}

    found, question = exported(), corrected.questions.get()
    assert (found["changes_requested"]["actor"], found["changes_requested"]["comment"]) == (
        "reviewer",
        PRIVATE,
    )
    assert [path.split("/")[-1] for path in found["changes_requested"]["shown"]["files"]] == [
        "first.txt"
    ]
    assert found["question_filed"]["detail"]["to"] == ["requester"]
    answered = found["question_answered"]
    assert (answered["title"], answered["answer"]) == (PRIVATE, question.answer)
    assert answered["shown"]["request"] == {"why": PRIVATE}
    assert found["callback_received"]["answer"] == {"reference": PRIVATE}

    Question.objects.update(answer="forged", request="forged")
    Callback.objects.update(data="forged")
    assert "forged" not in repr(exported())


def test_a_child_keeps_its_content_as_long_as_its_parent(world, corrected, clock):
    clock.shift(timedelta(days=31))
    assert command(*PURGE).endswith("removed: 0.\n")
    assert world.approve(corrected).status == "completed"
    assert command(*PURGE).endswith("removed: 0.\n")
    assert {"approvals_question", "workflows_callback", "workflows_blob"} < tables_with_content()

    clock.shift(timedelta(days=31))
    assert command(*PURGE).endswith("removed: 2.\n")
    assert tables_with_content() == set()
    assert findings() == []
    assert PRIVATE not in command("export_audit")
    assert corrected.questions.get().answered_by == world.requester


@pytest.mark.parametrize(
    "tamper",
    [
        edit(Question, answer="forged"),
        edit(Callback, data="forged"),
        edit(Suspension, terms={"initial": "forged"}),
        edit(Event, data={"forged": 1}),
    ],
)
def test_content_that_comes_back_after_a_purge_is_found(world, corrected, tamper):
    world.approve(corrected)
    command("purge_runs", "--before", timezone.now().isoformat(), "--yes")
    assert findings() == []
    tamper(world)
    assert "put there after retention" in findings()[0]
