"""Generated workflows, driven in any order, do what the model says."""

import os
from collections import Counter
from contextlib import nullcontext
from unittest.mock import patch

import pytest
import time_machine
from django.utils import timezone
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from approvals.gates.reconciliation import reconcile_run
from approvals.grants import contradictions
from approvals.grants.settling import unsettled_calls
from approvals.runs import cancel_run, release_run, resume_run, settle_run, start_run
from approvals.sweep import sweep
from tests.support import sampling
from workflows.errors import AlreadyFinal, RunConflict
from workflows.runtime import leases, presence
from workflows.runtime.executor import divergence, execute

from .machines import PEOPLE, Machine, explore
from .model import FINAL, Model
from .programs import Interpreter, programs

OUTCOMES = ["done", "failed", "lost"]


class NativeRun(Machine):
    def __init__(self, world, clock, reached):
        super().__init__(world)
        self.clock = clock
        self.reached = reached
        self.interpreter = Interpreter(self.effects)

    @initialize(program=programs, at_once=st.booleans())
    def start(self, program, at_once):
        workflow = self.world.define(self.interpreter.workflow(), "program")
        self.run, _ = start_run(
            workflow, {"program": program}, actor=self.world.requester, run_id="run"
        )
        self.model = Model(program, "requester")
        if at_once:
            self.execute()

    def gates(self, *states):
        return [w for w in self.model.waits if w.quorum and (not states or w.state in states)]

    def vote(self, gate, person, approve):
        approval = self.run.approvals.get(request=gate.label)
        assert self.decide(approval, person, approve) == self.model.decide(gate, person, approve)

    @rule()
    def execute(self):
        execute(self.run.pk)
        self.model.execute()
        self.interpreter.wait_for_slow_calls(len(self.model.slow_calls))

    def running(self):
        return [number for number, call in enumerate(self.model.slow_calls) if call.is_running]

    @precondition(lambda self: self.running())
    @rule(which=st.integers(0, 9), outcome=st.sampled_from(OUTCOMES))
    def a_slow_call_ends(self, which, outcome):
        number = self.running()[which % len(self.running())]
        call = self.model.slow_calls[number]
        self.reached["late outcome"] += call is self.model.unsettled and outcome != "lost"
        self.interpreter.end_slow_call(number, outcome)
        self.model.end_late(call, outcome)

    @precondition(lambda self: self.model.calls or self.model.slow_calls)
    @rule(outcome=st.sampled_from(OUTCOMES[:2]), is_cut_off=st.booleans())
    def settle(self, outcome, is_cut_off):
        """Nothing tells another process that this one is alive."""
        had_a_call = bool(self.model.unsettled)
        is_accepted = self.model.settle(outcome, knows_the_worker=not is_cut_off)
        self.reached[f"settled as {outcome}" if is_accepted else "refused"] += had_a_call
        with (
            patch.dict(presence._own_keys, {os.getpid(): presence.new_key()} if is_cut_off else {}),
            nullcontext() if is_accepted else pytest.raises(RunConflict),
        ):
            settle_run(self.run, actor=self.world.operator, done=outcome == "done", comment="Seen")

    @precondition(lambda self: self.model.unsettled)
    @rule()
    def release(self):
        is_accepted = self.model.release()
        self.reached["released"] += is_accepted
        with nullcontext() if is_accepted else pytest.raises(RunConflict):
            release_run(self.run, actor=self.world.operator, comment="Still wanted")

    def unstall(self, pick):
        if self.model.unsettled.is_running:
            self.settle("failed", is_cut_off=False)
        if self.model.unsettled.is_held and pick % 2:
            self.release()
        elif self.running() and pick % 3 == 2:
            self.a_slow_call_ends(-1, OUTCOMES[pick // 3 % 3])
        else:
            self.settle(OUTCOMES[pick < 7], is_cut_off=pick < 5)
            if self.running() and pick < 4:
                self.a_slow_call_ends(-1, "done")

    @precondition(lambda self: self.gates())
    @rule(which=st.integers(0, 9), person=st.sampled_from(PEOPLE), approve=st.booleans())
    def anyone_decides_any_gate(self, which, person, approve):
        gates = self.gates()
        self.vote(gates[-1 - which % len(gates)], person, approve)

    @rule(picks=st.lists(st.integers(0, 9), min_size=1, max_size=4), first=st.integers(0, 2))
    def make_progress(self, picks, first):
        """Without this, few examples would get far into their program."""
        for pick in picks:
            self.execute()
            if self.model.unsettled:
                self.unstall(pick)
            elif gates := self.gates("open"):
                for person in PEOPLE[first:3] + PEOPLE[:first]:
                    self.vote(gates[pick % len(gates)], person, pick < 8)
            else:
                self.move_clock(20)
                self.sweep()

    @rule(seconds=st.sampled_from([5, 20, 31]))
    def move_clock(self, seconds):
        self.clock.shift(seconds)
        self.model.now += seconds

    @rule()
    def sweep(self):
        sweep()
        reconcile_run(self.run.pk)
        self.model.sweep()

    @rule(deaths=st.sampled_from([1, 1, 3]), lapses=st.booleans())
    def workers_claim_and_die(self, deaths, lapses):
        for _ in range(deaths):
            assert bool(leases.claim(self.run.pk)) == self.model.claim()
            if lapses:
                self.move_clock(31)

    @rule(dice=st.integers(0, 7))
    def operate(self, dice):
        refusal = None
        if self.model.status in FINAL:
            refusal = AlreadyFinal
        elif dice != 7 and (self.model.status in ("pending", "running") or self.model.unsettled):
            refusal = RunConflict
        with pytest.raises(refusal) if refusal else nullcontext():
            (cancel_run if dice == 7 else resume_run)(self.run, actor=self.world.operator)
            self.model.cancel() if dice == 7 else self.model.resume()

    @invariant()
    def agrees_with_the_model(self):
        self.run.refresh_from_db()
        assert self.run.status == self.model.status, self.run.error
        assert in_order(self.interpreter.steps) == in_order(self.model.steps)
        calls = [effect.arguments["label"] for effect in self.effects if effect.arguments]
        assert in_order(calls) == in_order(self.model.calls)
        assert len(self.effects) - len(calls) == len(self.model.slow_calls)
        if self.model.calls or self.model.slow_calls:
            call = self.model.unsettled
            offered = [(c.is_held, bool(c.why_not_failed)) for c in unsettled_calls(self.run)]
            assert offered == ([(call.is_held, call.is_running)] if call else [])
            assert contradictions.of_run(self.run).count() == self.model.disputes
        filed = {
            a.request: (a.status, tuple(a.step_path), a.resume_count, a.requested_by)
            for a in self.run.approvals.all()
        }
        for gate in self.gates():
            expected = (
                gate.state.replace("open", "pending"),
                gate.path,
                gate.resume_count,
                gate.requester,
            )
            # A gate that is abandoned in the very pass that opens it need never be filed.
            assert (
                filed.pop(gate.label, expected if gate.state == "withdrawn" else None) == expected
            )
        assert not filed

    def teardown(self):
        try:
            if model := getattr(self, "model", None):
                assert divergence(self.run) is None
                for turn in range(15):  # See the rest of the program through.
                    if model.status not in FINAL:
                        self.make_progress([turn * 7 % 9], turn % 3)
                        self.agrees_with_the_model()
                self.reached.update([model.status, *(f"gate {g.state}" for g in self.gates())])
                self.reached["calls"] += len(model.calls)
                self.reached["overlapping"] += sum("~" in label for label in model.steps)
                self.reached["disputes"] += model.disputes
        finally:
            self.interpreter.end_all()
            super().teardown()


def in_order(labels):
    """Those of overlapping branches may come in any."""
    return [label for label in labels if "~" not in label], sorted(labels)


def test_native_runs_follow_the_model(world):
    reached = Counter()
    with time_machine.travel(timezone.now().replace(microsecond=0), tick=False) as clock:
        explore(lambda: NativeRun(world, clock, reached))
    print(dict(reached))
    gates = {f"gate {state}" for state in ("approved", "rejected", "expired", "withdrawn")}
    calls = {"settled as done", "settled as failed", "refused", "late outcome", "disputes"}
    rare = set() if sampling.is_fast else {"failed", "overlapping", *gates, *calls}
    assert {"completed", "calls", *rare} <= (+reached).keys()
