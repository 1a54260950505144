"""A partial pass reads only some of the journal, and still misses no edit that bears on it."""

from functools import partial

import pytest

from approvals.gates.decisions import decide
from tests.support.effects import note
from tests.support.runs.audited import findings
from tests.support.runs.tampering import assert_stopped, edit, payments, refund
from workflows.primitives import parallel as primitive
from workflows.sdk import parallel


@pytest.fixture
def run(world, log, monkeypatch):
    """Its checkpoint is past what the first pass wrote."""
    monkeypatch.setattr(primitive, "WIDE", 3)

    def branch(name):
        note(name)
        refund()

    run = world.start(lambda: parallel({name: partial(branch, name) for name in "abcd"}))
    run = world.approve(run, "a")
    assert run.checkpoint_seq > 1
    log.clear()
    return run


def test_a_partial_pass_checks_what_it_reads(world, log, run):
    step = run.events.filter(position='0/"b"/1')
    step.update(data=step.get().data | {"result": 9_999})
    assert_stopped(world.approve(run, "b"), log, "of the journal was changed")


@pytest.mark.parametrize("hide", ["delete", "move"])
def test_a_partial_pass_misses_no_event(world, log, run, hide):
    step = run.events.filter(position='0/"b"/0')
    step.delete() if hide == "delete" else step.update(position='0/"c"/9')
    run = world.approve(run, "b")
    assert (run.cause, log) == ("tampered", [])
    assert findings()


def test_a_partial_pass_checks_what_came_after_its_checkpoint(world, log, run):
    decide(world.gate(run, "b"), actor=world.reviewer, approve=True)
    run.events.filter(type="call_completed").delete()
    assert_stopped(world.advance(run), log, "was removed")


def test_a_partial_pass_reads_everything_if_its_checkpoint_was_edited(world, log, run):
    run.events.filter(position='0/"b"/0').delete()
    [(fork, (total, text))] = run.checkpoint["counts"].items()
    counts = {fork: [total + 1, text.replace(",c:3,", ",c:4,")]}
    assert ",c:3," in text
    edit(run, checkpoint=run.checkpoint | {"counts": counts})
    assert_stopped(world.approve(run, "b"), log, "was removed")


def test_a_partial_pass_goes_on_from_a_checkpoint_of_an_earlier_release(world, log, run):
    edit(run, checkpoint={"forks": ["0"], "countedTo": 1, "openSuspensions": 3, "size": 9})
    assert (world.approve(run, "b").status, payments(log)) == ("suspended", [10])


def test_a_partial_pass_goes_on_under_a_new_key(world, log, run, settings):
    for name in "bcd":
        settings.COUNTERSIGN_RETIRED_KEYS = [
            *settings.COUNTERSIGN_RETIRED_KEYS,
            settings.SECRET_KEY,
        ]
        settings.SECRET_KEY = f"key-{name}"
        run = world.approve(run, name)
    assert (run.status, payments(log), findings()) == ("completed", [10] * 3, [])
