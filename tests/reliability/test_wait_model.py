"""Generated workflows with sending back, questions, callbacks and children follow the model."""

import os
import random
from collections import Counter

from approvals import questions
from approvals.accounts.permissions import permit
from approvals.models import Question
from approvals.runs import send_callback
from tests.support import sampling
from tests.support.runs.wait_checker import Answered, Sent
from workflows.errors import CountersignError
from workflows.models import Callback

from .model.run import FINAL
from .native_machine import DECISIONS, PEOPLE, NativeRuns, each, stopped_clock, with_reviewers
from .programs import REVIEWERS
from .wait_programs import CALLBACKS, program

SENDERS = ["bot", "bot", "second", "sixth"]


class RunsThatWait(NativeRuns):
    def play(self, dice):
        self.dice = dice
        self.begin(program(dice), at_once=False)
        for _ in range(80):
            self.do_something()
            self.agrees_with_the_model()
            if self.model.status in FINAL and dice.random() < 0.5:
                break

    def do_something(self):
        dice, waits = self.dice, self.family.waits
        run, which = dice.choice(self.family.runs), dice.randrange(10)
        match dice.randrange(32):
            case 0 | 1 | 2:
                for _ in range(dice.randint(1, 3)):
                    name, key = dice.choice(CALLBACKS), dice.choice(["key", ""])
                    self.send(run, dice.choice(SENDERS), name, key, dice.random() < 0.6)
            case 3 | 4 if waits("gate"):
                self.anyone_decides_any_gate(which % 3, dice.choice(PEOPLE), dice.choice(DECISIONS))
            case 5 | 6 if waits("question"):
                self.answer(
                    waits("question")[-1], dice.choice(["requester", *PEOPLE[:2]]), which < 5
                )
            case 7 if waits("child", "open"):
                wait = dice.choice(waits("child", "open"))
                self.reached["parent cancelled"] += which < 3
                self.cancel(wait.run if which < 3 else wait.child)
            case 8:
                self.workers_claim_and_die(which, deaths=1, lapses=which < 7)
            case 9:
                self.move_clock(20)
            case 10:
                self.operate(which, dice=0)
            case _:
                self.move_on(which)

    def move_on(self, pick):
        """Workers mostly keep up, so that people sometimes act while one is still due."""
        dice, waits = self.dice, self.family.waits
        waiting = [w for kind in ("gate", "question", "callback") for w in waits(kind, "open")]
        if (due := self.runs("pending")) and (not waiting or dice.random() < 0.8):
            self.work_on(dice.choice(due))
        elif stalled := [run for run in self.family.runs if run.unsettled]:
            self.unstall(stalled[0], pick)
        elif not waiting or dice.random() < 0.1:
            self.move_clock(20)
            self.sweep()
        elif (wait := dice.choice(waiting)).kind == "question":
            self.answer(wait, dice.choice(wait.asked), fits=True)
        elif wait.kind == "callback":
            for fits in (False, True)[pick % 2 :]:
                self.send(wait.run, dice.choice(SENDERS), wait.name, wait.label, fits)
        else:
            self.review(wait, pick, dice.sample(REVIEWERS, len(REVIEWERS)))

    def answer(self, wait, person, fits):
        if not (question := Question.objects.filter(request=wait.label).first()):
            assert wait.state == "withdrawn"  # It was abandoned before it was filed.
            return
        value, reply = next(self.serial) if fits else "text", "accepted"
        try:
            questions.answer(question, actor=getattr(self.world, person), answer=value)
            self.accepted.append(Answered(str(question.pk), person, value))
        except CountersignError as refusal:
            reply = refusal.code
        assert reply == wait.run.answer(wait, person, value, fits)
        self.reached[f"answer: {reply}"] += 1

    def send(self, run, sender, name, key, fits):
        row, actor = self.row(run), getattr(self.world, sender)
        value = next(self.serial) if fits else "text"
        try:
            callback, is_new = send_callback(row, name, value, actor=actor, key=key)
            reply = {"taken": "delivered", "early": "kept"}[callback.state] if is_new else "dropped"
            self.accepted += [Sent(row.run_id, name, key, value)] * is_new
        except CountersignError as refusal:
            reply = refusal.code
        assert reply == run.send(sender, name, key, value, fits)
        self.reached[f"sent: {reply}"] += 1

    def compare_waits(self):
        super().compare_waits()
        self.compare(
            "question",
            lambda wait: (wait.path, wait.value),
            Question.objects.all(),
            lambda question: (tuple(question.step_path), question.answer),
        )
        kept = Callback.objects.order_by("run", "pk").values_list("run", "data", "state")
        runs = sorted(self.family.runs, key=lambda run: self.row(run).pk)
        assert list(kept) == [(self.row(r).pk, c.value, c.state) for r in runs for c in r.callbacks]

    def finish(self):
        """`play` has gone far enough."""

    def count_outcomes(self):
        super().count_outcomes()
        for run in self.family.runs:
            self.reached.update(f"callback left {callback.state}" for callback in run.callbacks)
            self.reached["grandchildren"] += bool(run.parent_wait and run.parent_wait.run.label)
            sent_back_by = {}
            for gate in (wait for wait in run.waits if wait.kind == "gate"):
                was_freed = sent_back_by.get(gate.path) in gate.ended_by
                self.reached["revision decided by who sent it back"] += was_freed
                sent_back_by[gate.path] = gate.state == "changes_requested" and gate.votes[0]


def test_every_kind_of_wait_follows_the_model(world):
    workflow = with_reviewers(world).define(lambda: None, "program")
    for name in set(SENDERS):
        permit(getattr(world, name), ["callback"], [workflow], actor="test")
    reached = Counter()
    for seed in range(int(os.environ.get("MODEL_EXAMPLES", sampling.examples(100)))):
        with stopped_clock() as clock:
            machine = RunsThatWait(world, clock, reached)
            try:
                machine.play(random.Random(seed))
            except Exception as error:
                error.add_note(f"Seed {seed}: {program(random.Random(seed))}")
                raise
            finally:
                machine.teardown()
    print(dict(sorted(reached.items())))

    usual = {"gate changes_requested", "question answered", "callback answered", "child completed"}
    rare = {
        *each("question", "expired", "withdrawn"),
        *each("answer:", "not_eligible", "invalid_answer", "already_closed"),
        *each("callback", "expired", "withdrawn", "left early", "left set_aside"),
        *each("sent:", "delivered", "kept", "dropped", "invalid_answer", "already_final"),
        *each("child", *FINAL, "withdrawn"),
        *("parent cancelled", "grandchildren", "revision decided by who sent it back", "calls"),
    }
    assert (usual if sampling.is_fast else usual | rare) - (+reached).keys() == set()
