"""Generated workflows, driven in any order, do what the model says."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import initialize

from tests.support import sampling

from .machines import explore
from .native_machine import NativeRuns, each, stopped_clock, with_reviewers
from .programs import programs


class RunsThatCall(NativeRuns):
    @initialize(program=programs, at_once=st.booleans())
    def start(self, program, at_once):
        self.begin(program, at_once)


def test_native_runs_follow_the_model(world):
    world, reached = with_reviewers(world), Counter()
    with stopped_clock() as clock:
        explore(lambda: RunsThatCall(world, clock, reached))
    print(dict(reached))
    gates = each("gate", "approved", "rejected", "expired", "withdrawn")
    calls = {"settled as done", "settled as failed", "refused", "late outcome", "disputes"}
    rare = set() if sampling.is_fast else {"failed", "overlapping", *gates, *calls}
    assert {"completed", "calls", *rare} <= (+reached).keys()
