"""Random people, gates and policies, done to the real thing and held to the oracle."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count

from django.contrib.auth.models import Group
from django.utils import timezone

from approvals.accounts.deactivation import deactivate_account, reactivate_account
from approvals.accounts.groups import set_groups
from approvals.accounts.stand_ins import end_stand_in, name_stand_in
from approvals.gates.decisions import decide
from approvals.models import Approval
from approvals.runs import resume_run, start_run
from approvals.sweep import sweep
from tests.support.policies import set_policy
from tests.support.runs.outside_engine import suspended
from workflows.errors import CountersignError, GrantDenied, InvalidInput
from workflows.models import Run

from . import cases, oracle
from .cases import AMOUNTS, GROUPS, PEOPLE
from .ledger import Gate, Ledger


@dataclass
class Job:
    run: Run
    stages: list[cases.Stage]
    gates: list[Gate] = field(default_factory=list)


class Office:
    """With an `engine`, the runs are reported. Every action ends with a look at every gate."""

    def __init__(self, world, engine, clock, dice, reached):
        self.world, self.engine, self.clock, self.dice = world, engine, clock, dice
        self.workflow = engine.workflow if engine else world.define(cases.payments)
        self.ledger, self.reached = Ledger(reached), reached
        self.jobs, self.serial = [], count(1)
        self.groups = {group.name: group for group in Group.objects.all()}
        cases.made.clear()
        for name in PEOPLE:
            self.regroup(name)
        for _ in range(3):
            self.name_a_stand_in()

    def act(self):
        actions = {
            self.start_a_run: 13,
            self.pay_small_bills: 3,
            self.vote: 38,
            self.see_a_large_bill_through: 3,
            self.carry_on: 14,
            self.change_the_policy: 7,
            self.regroup: 4,
            self.toggle_an_account: 2,
            self.name_a_stand_in: 5,
            self.end_a_stand_in: 1,
            self.let_time_pass: 3,
        }
        self.dice.choices([*actions], [*actions.values()])[0]()
        self.look()

    def account(self, name):
        return getattr(self.world, name)

    def gates(self, status):
        return [gate for job in self.jobs for gate in job.gates if gate.status == status]

    def look(self):
        jobs = {job.run.pk: job for job in self.jobs}
        known = {gate.approval.pk: gate for job in self.jobs for gate in job.gates}
        closed = [pk for pk, gate in known.items() if gate.status != "pending"]
        rows = Approval.objects.filter(run__in=jobs).exclude(pk__in=closed).order_by("pk")
        for approval in rows:
            if not (gate := known.get(approval.pk)):
                job = jobs[approval.run_id]
                before = job.gates[-1] if job.gates else None
                gate = self.ledger.filed(approval, job.stages[len(job.gates)], before)
                job.gates.append(gate)
            self.ledger.seen(gate, approval)

    def pay_small_bills(self):
        for amount in self.dice.choices(AMOUNTS[:3], k=3):
            call = "pay", {"amount": amount, "country": "AA"}
            self.start_a_run([cases.Stage("exact", [call], "blue", {})])
            self.look()

    def see_a_large_bill_through(self):
        """Scattered votes seldom fill every place before the policy changes again."""
        call = "pay", {"amount": self.dice.choice(["700", 1000]), "country": "AA"}
        self.start_a_run([cases.Stage("exact", [call], "red", {})])
        self.look()
        job = self.jobs[-1]
        for name in self.dice.sample(PEOPLE, len(PEOPLE)):
            if job.gates[0].status == "pending":
                self.vote_on(job.gates[0], name)
                self.look()
        if job.gates[0].status == "approved":
            (self.redeem if self.engine else self.execute)(job)

    def start_a_run(self, stages=None):
        run_id = f"run-{next(self.serial)}"
        stages = stages or [cases.a_stage(self.dice) for _ in range(self.dice.choice([1, 1, 2]))]
        if self.engine:
            self.engine.report(suspended({"gate": stages[0].as_payload()}), run_id)
            self.jobs.append(Job(self.workflow.runs.get(run_id=run_id), stages[:1]))
        else:
            input, requester = {"stages": [[*stage] for stage in stages]}, self.world.requester
            run, _ = start_run(self.workflow, input, actor=requester, run_id=run_id)
            self.jobs.append(Job(run, stages))
            self.execute(self.jobs[-1])

    def vote(self):
        """Mostly on a gate that is new or has votes, and for the answer that it has."""
        dice = self.dice
        if not (pending := self.gates("pending")):
            return self.start_a_run()
        begun = [gate for gate in pending if gate.votes]
        self.vote_on(dice.choice(pending[-3:] + begun[-2:]), dice.choice(PEOPLE))

    def vote_on(self, gate, name):
        dice = self.dice
        amends = gate.amount is None or dice.random() < 0.3
        amount = dice.choice(AMOUNTS) if amends else gate.amount
        given = {"answer": {"amount": amount}} if gate.stage.how == "answered" else {}
        named = [person for other, person, *_ in self.ledger.stand_ins.values() if other == name]
        if named and dice.random() < 0.5:
            given["stands_for"] = self.account(dice.choice(named))
        approve = dice.random() < 0.96
        try:
            decide(gate.approval, actor=self.account(name), approve=approve, amend=amends, **given)
        except CountersignError as refusal:
            if "stands_for" not in given:
                self.ledger.refused(gate, name, amount, refusal.code)
        else:
            self.ledger.voted(gate, name, approve, amount if "answer" in given else None)

    def carry_on(self):
        ready = [
            job
            for job in self.jobs
            if (gate := job.gates[-1]).status == "approved"
            and (gate.calls_left or len(job.gates) < len(job.stages))
        ]
        if ready:
            (self.redeem if self.engine else self.execute)(self.dice.choice(ready[-4:]))

    def execute(self, job):
        if job.run.status == "stalled":
            resume_run(job.run, actor=self.world.operator)
        while self.world.advance(job.run).status == "pending":
            pass
        self.look()
        for run_id, call in cases.made:
            assert run_id == job.run.run_id
            self.ledger.called(next(gate for gate in job.gates if gate.calls_left), call)
        cases.made.clear()
        if unfinished := [gate for gate in job.gates if gate.calls_left]:
            assert (job.run.status, job.run.cause) == ("stalled", "policy"), job.run.error
            self.ledger.was_refused(unfinished[0])
        else:
            assert job.run.status in ("suspended", "completed", "rejected"), job.run.error

    def redeem(self, job):
        (gate,) = job.gates
        call = gate.calls_left[0]
        try:
            self.engine.redeem(gate.approval, f"key-{next(self.serial)}", *call)
        except GrantDenied:
            self.ledger.was_refused(gate)
        else:
            self.ledger.called(gate, call)

    def change_the_policy(self):
        """Its signers also review, so some gates bar them."""
        active = [name for name in PEOPLE if name not in self.ledger.inactive]
        signers = self.dice.sample(active, 2)
        rules = cases.next_rules(self.dice, self.ledger.rules, next(self.serial))
        set_policy(self.workflow, [rule.as_json() for rule in rules], [*map(self.account, signers)])
        self.ledger.rules, self.ledger.signers = rules, set(signers)
        sweep()
        self.look()
        for gate in self.gates("pending"):
            assert not self.ledger.is_approvable(gate), gate
            assert oracle.YES not in self.ledger.denials(gate), gate

    def regroup(self, name=None):
        name, dice = name or self.dice.choice(PEOPLE), self.dice
        groups = {*dice.sample(GROUPS, dice.choice([0, 1, 1, 2, 2, 3]))}
        groups |= {"reviewers"} if dice.random() < 0.9 else set()
        groups |= {"starters"} if name == "requester" else set()
        set_groups(self.account(name), [self.groups[group] for group in groups], actor="test")
        self.ledger.groups[name] = groups

    def toggle_an_account(self):
        inactive = self.ledger.inactive
        name = next(iter(inactive), self.dice.choice(PEOPLE[1:]))
        change = reactivate_account if inactive else deactivate_account
        change(self.account(name), actor="test")
        inactive ^= {name}

    def name_a_stand_in(self):
        person, other = map(self.account, self.dice.sample(PEOPLE, 2))
        starts_at = timezone.now() + timedelta(minutes=self.dice.choice([0, 0, 0, 30]))
        ends_at = starts_at + timedelta(minutes=self.dice.choice([30, 600]))
        with suppress(InvalidInput):
            row = name_stand_in(person, other, actor=person, starts_at=starts_at, ends_at=ends_at)
            self.ledger.stand_ins[row] = (other.username, person.username, starts_at, ends_at)

    def end_a_stand_in(self):
        if rows := [*self.ledger.stand_ins]:
            end_stand_in(row := self.dice.choice(rows), actor=row.person)
            del self.ledger.stand_ins[row]

    def let_time_pass(self):
        self.clock.shift(timedelta(minutes=self.dice.choice([19, 41])))
        if self.dice.random() < 0.5:
            sweep()
