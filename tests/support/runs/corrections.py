"""A run that uses every kind of wait: it is sent back, corrected, and confirmed by callback."""

import base64

import pytest

from approvals import questions
from approvals.accounts.permissions import permit
from approvals.gates.decisions import request_changes
from approvals.runs import send_callback
from approvals.sdk import Review
from workflows.sdk import ChangesRequested, File, ask, child_run, suspend_for, wait_for_callback

from .audited import PRIVATE

SCAN = {"type": "object", "properties": {"scan": File.model_json_schema(), "note": {}}}


def upload(name):
    return {"name": name, "base64": base64.b64encode(f"{name} {PRIVATE}".encode()).decode()}


def answer(world, run, value, by=None):
    """Answer the run's only open question."""
    question = run.questions.get(status="pending")
    questions.answer(question, actor=by or world.requester, answer=value)
    return world.advance(run)


def send_back(world, run, by=None, comment="Wrong amount"):
    request_changes(world.gate(run), actor=by or world.reviewer, comment=comment)
    return world.advance(run)


def settle(world, *runs):
    """Be the worker until no run has work to do."""
    for _ in range(6):
        world.sweep()
    for run in runs:
        run.refresh_from_db()


def book(note: str):
    ask({"note": note}, {"type": "string"}, to="third")
    return suspend_for({"note": note}, review=Review(distinct=True))


def claim(scan: File):
    try:
        suspend_for({"note": PRIVATE}, revisable=True, files=[scan])
    except ChangesRequested as asked:
        ask({"why": asked.comment}, SCAN, title=PRIVATE, initial={"note": PRIVATE})
    wait_for_callback("bank", {"type": "object", "required": ["reference"], "title": PRIVATE})
    child_run("book", {"note": PRIVATE})
    return suspend_for({"note": PRIVATE})


@pytest.fixture
def corrected(world):
    return correct(world)


def correct(world):
    """It is at its last gate. `third` answered in its child, and `operator` sent its callbacks."""
    world.define(book)
    run = world.start(claim, run_id="c-1", scan=upload("first.txt"))
    permit(world.operator, ["callback"], [run.workflow], actor="test")
    send_callback(run, "bank", {PRIVATE: 1}, actor=world.operator)
    send_callback(run, "bank", {"reference": PRIVATE}, actor=world.operator, key="k")
    send_back(world, run, comment=PRIVATE)
    answer(world, run, {"scan": upload("second.txt"), "note": PRIVATE})
    settle(world)
    child = run.children.get()
    world.approve(answer(world, child, PRIVATE, by=world.third), by=world.second)
    settle(world, run)
    assert (run.status, child.status) == ("suspended", "completed"), run.error
    return run
