"""Does the same things to real runs as to the model, and compares them."""

import os
from contextlib import nullcontext
from itertools import count
from unittest.mock import patch

import pytest
import time_machine
from django.utils import timezone
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from approvals.gates.reconciliation import reconcile_run
from approvals.grants import contradictions
from approvals.grants.settling import unsettled_calls
from approvals.models import Approval
from approvals.runs import cancel_run, release_run, resume_run, settle_run, start_run
from approvals.sweep import sweep
from workflows.errors import AlreadyFinal, RunConflict
from workflows.models import Run
from workflows.runtime import leases, presence
from workflows.runtime.executor import divergence, execute

from .machines import Machine
from .model.run import FINAL, start
from .programs import REVIEWERS, Interpreter

OUTCOMES = ["done", "failed", "lost"]
DECISIONS = ["approved", "rejected", "changes_requested"]
PEOPLE = [*REVIEWERS, "requester"]
choices = st.integers(0, 9)


def with_reviewers(world):
    """Bars would soon leave none of the usual three."""
    for name in REVIEWERS[3:]:
        setattr(world, name, world.person(name, groups=["reviewers"]))
    return world


def stopped_clock():
    return time_machine.travel(timezone.now().replace(microsecond=0), tick=False)


def each(what, *outcomes):
    return {f"{what} {outcome}" for outcome in outcomes}


def chosen(among, which):
    """The latest are the likeliest."""
    return among[-1 - which % len(among)]


class NativeRuns(Machine):
    """Gates, timers, steps and calls. `model` is the first run, which alone makes slow calls."""

    def __init__(self, world, clock, reached):
        super().__init__(world)
        self.clock, self.reached = clock, reached
        self.interpreter = Interpreter(self.effects)
        self.serial = count()
        self.model, self.rows = None, {}

    def begin(self, program, at_once):
        workflow = self.world.define(self.interpreter.workflow(), "program")
        start_run(workflow, {"program": program}, actor=self.world.requester, run_id="run")
        self.model = start(program, "requester")
        self.family = self.model.family
        self.read_runs()
        if at_once:
            self.execute(0)

    def read_runs(self):
        self.rows = {run.input.get("label", ""): run for run in Run.objects.all()}

    def row(self, run):
        if run.label not in self.rows:
            self.read_runs()
        return self.rows[run.label]

    def runs(self, *statuses):
        return [run for run in self.family.runs if run.status in statuses]

    def vote(self, gate, person, decision):
        if not (approval := Approval.objects.filter(request=gate.label).first()):
            assert gate.state == "withdrawn"  # It was abandoned before it was filed.
            return
        reply = self.decide(approval, person, decision == "approved", decision == DECISIONS[2])
        assert reply == gate.run.decide(gate, person, decision)

    @rule(which=choices)
    def execute(self, which):
        self.work_on(chosen(self.family.runs, which))

    def work_on(self, run):
        execute(self.row(run).pk)
        run.execute()
        self.interpreter.wait_for_slow_calls(len(self.model.slow_calls))

    def running(self):
        return [number for number, call in enumerate(self.model.slow_calls) if call.is_running]

    @precondition(lambda self: self.running())
    @rule(which=choices, outcome=st.sampled_from(OUTCOMES))
    def a_slow_call_ends(self, which, outcome):
        number = self.running()[which % len(self.running())]
        call = self.model.slow_calls[number]
        self.reached["late outcome"] += call is self.model.unsettled and outcome != "lost"
        self.interpreter.end_slow_call(number, outcome)
        self.model.end_late(call, outcome)

    def callers(self):
        return [run for run in self.family.runs if run.has_called]

    @precondition(lambda self: self.callers())
    @rule(which=choices, outcome=st.sampled_from(OUTCOMES[:2]), is_cut_off=st.booleans())
    def settle_any_run(self, which, outcome, is_cut_off):
        self.settle(chosen(self.callers(), which), outcome, is_cut_off)

    def settle(self, run, outcome, is_cut_off):
        """Nothing tells another process that this one is alive."""
        had_a_call, operator = bool(run.unsettled), self.world.operator
        is_accepted = run.settle(outcome, knows_the_worker=not is_cut_off)
        self.reached[f"settled as {outcome}" if is_accepted else "refused"] += had_a_call
        with (
            patch.dict(presence._own_keys, {os.getpid(): presence.new_key()} if is_cut_off else {}),
            nullcontext() if is_accepted else pytest.raises(RunConflict),
        ):
            settle_run(self.row(run), actor=operator, done=outcome == "done", comment="Seen")

    @precondition(lambda self: self.model.unsettled)
    @rule()
    def release(self):
        is_accepted = self.model.release()
        self.reached["released"] += is_accepted
        with nullcontext() if is_accepted else pytest.raises(RunConflict):
            release_run(self.row(self.model), actor=self.world.operator, comment="Still wanted")

    def unstall(self, run, pick):
        if run.unsettled.is_running:
            self.settle(run, "failed", is_cut_off=False)
        if run.unsettled.is_held and pick % 2:
            self.release()
        elif self.running() and pick % 3 == 2:
            self.a_slow_call_ends(-1, OUTCOMES[pick // 3 % 3])
        else:
            self.settle(run, OUTCOMES[pick < 7], is_cut_off=pick < 5)
            if self.running() and pick < 4:
                self.a_slow_call_ends(-1, "done")

    @precondition(lambda self: self.family.waits("gate"))
    @rule(which=choices, person=st.sampled_from(PEOPLE), decision=st.sampled_from(DECISIONS))
    def anyone_decides_any_gate(self, which, person, decision):
        self.vote(chosen(self.family.waits("gate"), which), person, decision)

    @rule(picks=st.lists(choices, min_size=1, max_size=4), first=st.integers(0, 2))
    def make_progress(self, picks, first):
        """Without this, few examples would get far into their program."""
        for pick in picks:
            self.work_on(self.model)
            if self.model.unsettled:
                self.unstall(self.model, pick)
            elif gates := self.family.waits("gate", "open"):
                self.review(gates[pick % len(gates)], pick, REVIEWERS[first:] + REVIEWERS[:first])
            else:
                self.move_clock(20)
                self.sweep()

    def review(self, gate, pick, people):
        decision = DECISIONS[2 if gate.revisable and pick % 4 < 3 else pick >= 8]
        for person in people:
            if gate.state == "open":
                self.vote(gate, person, decision)

    @rule(seconds=st.sampled_from([5, 20, 31]))
    def move_clock(self, seconds):
        self.clock.shift(seconds)
        self.family.now += seconds

    @rule()
    def sweep(self):
        sweep()
        for run in self.family.runs:
            reconcile_run(self.row(run).pk)
            run.sweep()

    @rule(which=choices, deaths=st.sampled_from([1, 1, 3]), lapses=st.booleans())
    def workers_claim_and_die(self, which, deaths, lapses):
        run = chosen(self.family.runs, which)
        for _ in range(deaths):
            assert bool(leases.claim(self.row(run).pk)) == run.claim()
            if lapses:
                self.move_clock(31)

    @rule(which=choices, dice=st.integers(0, 7))
    def operate(self, which, dice):
        run = chosen(self.family.runs, which)
        if dice == 7:
            return self.cancel(run)
        refusal = None
        if run.status in FINAL:
            refusal = AlreadyFinal
        elif run.status in ("pending", "running") or run.unsettled:
            refusal = RunConflict
        with pytest.raises(refusal) if refusal else nullcontext():
            resume_run(self.row(run), actor=self.world.operator)
            run.resume()

    def cancel(self, run):
        with pytest.raises(AlreadyFinal) if run.status in FINAL else nullcontext():
            cancel_run(self.row(run), actor=self.world.operator)
        run.cancel()

    @invariant()
    def agrees_with_the_model(self):
        self.read_runs()
        statuses = {label: row.status for label, row in self.rows.items()}
        errors = [row.error for row in self.rows.values()]
        assert statuses == {run.label: run.status for run in self.family.runs}, errors
        assert in_order(self.interpreter.steps) == in_order(self.family.steps)
        calls = [effect.arguments["label"] for effect in self.effects if effect.arguments]
        assert in_order(calls) == in_order(self.family.calls)
        assert len(self.effects) - len(calls) == len(self.model.slow_calls)
        for run in self.callers():
            call, row = run.unsettled, self.row(run)
            offered = [(c.is_held, bool(c.why_not_failed)) for c in unsettled_calls(row)]
            assert offered == ([(call.is_held, call.is_running)] if call else [])
            assert contradictions.of_run(row).count() == run.disputes
        self.compare_waits()

    def compare_waits(self):
        self.compare(
            "gate",
            lambda gate: (gate.path, gate.resume_count, gate.requester, gate.barred),
            Approval.objects.prefetch_related("bars"),
            lambda a: (
                *(tuple(a.step_path), a.resume_count, a.requested_by),
                {bar.name for bar in a.bars.all()},
            ),
        )

    def compare(self, kind, describe_wait, rows, describe_row):
        filed = {row.request: (row.status, *describe_row(row)) for row in rows}
        for wait in self.family.waits(kind):
            expected = (wait.state.replace("open", "pending"), *describe_wait(wait))
            # One that is abandoned in the very pass that opens it need never be filed.
            found = filed.pop(wait.label, expected if wait.state == "withdrawn" else None)
            assert found == expected, (wait.label, found, expected)
        assert not filed

    def teardown(self):
        try:
            if self.model:
                for run in self.family.runs:
                    assert divergence(self.row(run)) is None
                self.finish()
                self.count_outcomes()
        finally:
            self.interpreter.end_all()
            super().teardown()

    def finish(self):
        """See the rest of the program through."""
        for turn in range(15):
            if self.model.status not in FINAL:
                self.make_progress([turn * 7 % 9], turn % 3)
                self.agrees_with_the_model()

    def count_outcomes(self):
        self.reached[self.model.status] += 1
        self.reached.update(f"{w.kind} {w.state}" for run in self.family.runs for w in run.waits)
        self.reached["calls"] += len(self.family.calls)
        self.reached["overlapping"] += sum("~" in label for label in self.family.steps)
        self.reached["disputes"] += self.model.disputes


def in_order(labels):
    """Those of overlapping branches may come in any."""
    return [label for label in labels if "~" not in label], sorted(labels)
