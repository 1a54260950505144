"""Edits to what a native run has beside its journal: deadlines, files, callbacks and children."""

import hashlib
from datetime import timedelta
from functools import partial

import pytest
from django.db.models import F
from django.urls import reverse
from django.utils import timezone

from approvals.gates.decisions import decide
from approvals.runs import resume_run
from tests.support.effects import pay
from tests.support.runs.audited import findings
from tests.support.runs.tampering import assert_stopped, edit, payments
from workflows import callbacks
from workflows.errors import Tampered
from workflows.models import Blob, Event, Run, Suspension
from workflows.runtime.executor import execute
from workflows.sdk import (
    child_run,
    parallel,
    sleep,
    step,
    suspend_for,
    wait_for_callback,
    workspace,
)


def cooling_off():
    suspend_for("Pay?", connectors=[pay], timeout=3600)
    sleep(86_400)
    pay(10)


def timer(run):
    return run.suspensions.filter(kind="timer")


def test_a_timer_that_was_brought_forward_does_not_fire(world, log, clock):
    run = world.approve(world.start(cooling_off))
    true = timer(run).get().due_at
    timer(run).update(due_at=timezone.now())
    world.sweep()
    assert_stopped(run, log, "The deadline")

    timer(run).update(due_at=true)
    resume_run(run, actor=world.operator)
    clock.shift(2 * 86_400)
    world.sweep()
    assert (payments(log), findings()) == ([10], [])


@pytest.mark.parametrize("due_at", [None, F("due_at") + timedelta(days=30)])
def test_a_gate_whose_deadline_was_put_off_takes_no_vote(world, clock, due_at):
    run = world.start(cooling_off)
    run.suspensions.update(due_at=due_at)
    clock.shift(86_400)
    with pytest.raises(Tampered):
        world.approve(run)
    assert "the deadline or the kind of the wait" in " ".join(findings())


def test_a_gate_cannot_be_made_a_timer(world, log, clock):
    run = world.start(cooling_off)
    run.suspensions.update(kind="timer")
    clock.shift(86_400)
    world.sweep()
    assert_stopped(run, log, "kind of the wait")


def test_a_timer_that_was_removed_does_not_begin_again(world, log):
    run = world.approve(world.start(cooling_off))
    timer(run).delete()
    edit(run, status="pending")
    assert_stopped(world.advance(run), log, "was removed")


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"due_at": None}, "the deadline"),
        ({"state": "fired"}, "the state of the wait"),
        ({"request": "Another"}, "what the wait"),
    ],
)
def test_an_edit_that_nothing_comes_to_act_on_is_a_finding(world, columns, said):
    run = world.start(lambda: sleep(60))
    run.suspensions.update(**columns)
    (finding,) = findings()
    assert said in finding


@step
def write(amount):
    workspace.write("amount.txt", amount)


@step
def read():
    try:
        return int(workspace.read("amount.txt"))
    except Exception:
        return 0


def from_a_file(reads=True):
    write("999")
    write("10")
    suspend_for("Pay?", connectors=[pay])
    pay(read() if reads else 10)


def latest(run):
    return run.files.filter(version=2)


def replace_file(run):
    digest = hashlib.sha256(b"77").hexdigest()
    Blob.objects.create(run=run, digest=digest, content=b"77")
    latest(run).update(digest=digest)


def put_workspace_back(run):
    latest(run).delete()
    edit(run, workspace_version=1, workspace_root=run.events.get(seq=2).workspace_root)


FILE_EDITS = {
    "the bytes": lambda run: run.blobs.update(content=b"77"),
    "no bytes": lambda run: run.blobs.all().delete(),
    "the digest too": replace_file,
    "the latest write": lambda run: latest(run).delete(),
    "its path": lambda run: latest(run).update(path="other.txt"),
    "its branch": lambda run: latest(run).update(branch='0/"a"/'),
    "the root too": put_workspace_back,
}


@pytest.mark.parametrize("reads", [True, False], ids=["a step reads it", "the gate showed it"])
@pytest.mark.parametrize("what", FILE_EDITS)
def test_an_edited_file_stops_the_run(world, log, what, reads):
    run = world.start(from_a_file, reads=reads)
    decide(world.gate(run), actor=world.reviewer, approve=True)
    FILE_EDITS[what](run)
    assert_stopped(world.advance(run), log, "")
    assert len(world.events(run, "step_completed")) == 2


def test_a_later_event_does_not_make_a_workspace_that_was_put_back_good(world, log):
    run = world.start(lambda: [write("999"), write("10"), wait_for_callback("go"), read()])
    put_workspace_back(run)
    callbacks.send(run.pk, "go", None, actor="bot")
    assert_stopped(world.advance(run), log, "workspace was put back")


def test_a_reviewer_is_not_shown_bytes_that_were_edited(world, client):
    run = world.start(from_a_file)
    run.blobs.update(content=b"a forgery")
    client.force_login(world.reviewer)
    address = reverse("gate", args=[world.gate(run).pk])
    page = client.get(address)
    assert "amount.txt" in page.text and "a forgery" not in page.text
    download = client.get(f"{address}/files/amount.txt")
    assert download.status_code == 409 and "was changed in the database" in download.text


def told_how_much():
    suspend_for("Pay?", connectors=[pay])
    pay(wait_for_callback("amount", {"type": "integer"}))


@pytest.mark.parametrize("columns", [{"data": 999}, {"sent_by": "viewer"}, {"seal": ""}])
def test_an_early_callback_that_was_edited_is_not_taken(world, log, columns):
    run = world.start(told_how_much)
    callbacks.send(run.pk, "amount", 10, actor="bot")
    run.callbacks.update(**columns)
    assert_stopped(world.approve(run), log, "Callback")
    assert run.suspensions.count() == 1


def test_a_callback_that_was_put_back_is_not_taken_twice(world, log):
    run = world.start(lambda: [told_how_much(), told_how_much()])
    callbacks.send(run.pk, "amount", 10, actor="bot")
    early = run.callbacks.values().get()
    run = world.approve(run)
    assert log.pop() == ("paid", 10, "EUR")
    run.callbacks.update(**early)
    assert_stopped(world.advance(world.approve(run, by=world.second)), log, "taken already")


@pytest.mark.parametrize("columns", [{"title": "other"}, {"response_schema": {}}])
def test_a_wait_for_a_callback_cannot_be_given_other_terms(world, columns):
    run = world.approve(world.start(told_how_much))
    run.suspensions.filter(kind="callback").update(**columns)
    with pytest.raises(Tampered):
        callbacks.send(run.pk, columns.get("title", "amount"), "all of it", actor="bot")
    assert findings()


def quote(amount):
    return amount


def by_children():
    suspend_for("Pay?", connectors=[pay])
    quotes = parallel(
        {name: partial(child_run, "quote", {"amount": n}) for name, n in (("a", 10), ("b", 999))}
    )
    pay(quotes["a"])


@pytest.fixture
def family(world):
    """The children have ended, and their worker stopped before it could tell their parent."""
    world.define(quote)
    parent = world.approve(world.start(by_children))
    first, second = parent.children.order_by("pk")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workflows.store.children.tell_parent", lambda child: None)
        execute(first.pk), execute(second.pk)
    return parent, first, second


def swap_children(first, second):
    edit(first, parent_wait=None)
    edit(second, parent_wait=first.parent_wait_id)
    edit(first, parent_wait=second.parent_wait_id)


CHILD_EDITS = {
    "its result": (lambda child, _: edit(child, result=999), "result was changed"),
    "its status": (lambda child, _: edit(child, status="failed"), "status was changed"),
    "its ending": (
        lambda child, _: Event.objects.filter(run=child, type="run_ended").update(data={}),
        "of the journal was changed",
    ),
    "as if purged": (
        lambda child, _: edit(child, status="failed", purged_at=timezone.now()),
        "status was changed",
    ),
    "its sibling in its place": (swap_children, "The child run of the wait"),
}


@pytest.mark.parametrize("what", CHILD_EDITS)
def test_a_parent_takes_nothing_from_a_child_that_was_edited(world, log, family, what):
    (parent, *children), (change, said) = family, CHILD_EDITS[what]
    change(*children)
    world.sweep()
    parent.refresh_from_db()
    assert (parent.cause, log) == ("tampered", []) and said in parent.error
    assert findings()


def test_a_parent_hears_from_children_that_were_not_edited(world, log, family):
    world.sweep()
    assert (payments(log), findings()) == ([10], [])


def test_a_child_cannot_be_made_to_look_ended(world, log):
    world.define(lambda: suspend_for("?"), "asks")
    parent = world.start(lambda: child_run("asks"))
    world.sweep()
    Suspension.objects.filter(run=parent).update(due_at=timezone.now())
    world.sweep()
    assert Run.objects.get(pk=parent.pk).cause == "tampered"
