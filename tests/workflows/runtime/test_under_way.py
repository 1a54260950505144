"""When a body no longer keeps its process alive."""

import pytest

from workflows.runtime.bodies import under_way
from workflows.runtime.bodies.under_way import CALL, STEP, Board, Body

DAY = 86_400


@pytest.fixture
def board(monkeypatch):
    monkeypatch.setattr(under_way, "board", Board())
    return under_way.board


@pytest.mark.parametrize(
    ("kind", "timeout", "is_abandoned", "seconds", "hopeless"),
    [
        (STEP, None, False, DAY, [False, False]),
        (STEP, None, True, 0, [True, True]),
        (CALL, None, False, DAY, [False, False]),
        (CALL, None, True, 299, [False, False]),
        (CALL, None, True, DAY, [False, True]),
        (CALL, 10, True, 299, [False, False]),
        (CALL, 10, True, 311, [True, True]),
    ],
)
def test_a_body_is_given_up_only_when_its_outcome_is_unwanted_or_long_overdue(
    board, clock, kind, timeout, is_abandoned, seconds, hopeless
):
    body = Body(7, kind, "zahlung-ü", timeout)
    if is_abandoned:
        body.abandon()
    clock.shift(seconds)
    (entry,) = board.entries()
    assert (entry.run_pk, entry.name) == (7, "zahlung-ü")
    assert [entry.is_hopeless(needs_room) for needs_room in (False, True)] == hopeless
    body.end()
    assert board.entries() == []
