"""The model's own record of people, votes and calls, and what has to hold of each gate."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.utils import timezone

from approvals.models import Approval

from . import oracle
from .cases import Stage
from .oracle import ERROR, MAYBE, YES


@dataclass
class Gate:
    approval: Approval
    stage: Stage
    asker: str
    advancers: set[str]
    status: str = "pending"
    amount: Any = None  # In the answer that its votes are for.
    # The approving votes that stand, as voter: the person whose place they took, or themselves.
    votes: dict[str, str] = field(default_factory=dict)
    approvers: list[set[str]] | None = None  # Their groups at approval. None if a rule approved.
    calls_left: list[oracle.Call] = field(default_factory=list)

    @property
    def barred(self):
        return {"requester", *self.advancers, *self.stage.review.get("exclude", ())}

    @property
    def facts(self):
        return {"asker": self.asker, "team": self.stage.team}

    @property
    def calls(self):
        return self.stage.listed_calls(self.amount)


class Ledger:
    def __init__(self, reached):
        self.reached = reached
        self.rules, self.signers = [], set()
        self.groups, self.inactive, self.stand_ins = {}, set(), {}
        self.allowed = []  # Each call that a rule approved: when, the call, and if it was charged.

    def may_decide(self, gate, name):
        reviews = "reviewers" in self.groups[name] and name not in self.inactive
        return reviews and name not in gate.barred

    def counts(self, gate, voter, place):
        now = timezone.now()
        stands_in = voter == place or any(
            (other, person) == (voter, place) and start <= now < end
            for other, person, start, end in self.stand_ins.values()
        )
        return stands_in and self.may_decide(gate, voter) and self.may_decide(gate, place)

    def denials(self, gate):
        """Until there is an answer, only what does not turn on it."""
        rules = self.rules
        if gate.stage.how == "answered" and not gate.votes:
            rules = [rule for rule in rules if all(c.kind != "over" for c in rule.clauses)]
        return oracle.denials(rules, gate.calls, gate.facts)

    def standing(self, gate):
        votes = gate.votes.items()
        return [self.groups[place] for voter, place in votes if self.counts(gate, voter, place)]

    def is_approvable(self, gate):
        people, review = self.standing(gate), gate.stage.review
        own = [(review.get("quorum", 1), review.get("groups", ["reviewers"]))]
        return oracle.fills(own, people) and oracle.is_met(
            self.rules, gate.calls, gate.facts, people
        )

    def filed(self, approval, stage, before):
        """`before` is the run's previous gate. A rule's approval advances nobody."""
        gate = Gate(approval, stage, "requester", set())
        if before and before.approvers is None:
            gate.asker, gate.advancers = before.asker, before.advancers
        elif before:
            gate.asker, gate.advancers = (
                [*before.votes][-1],
                {*before.votes, *before.votes.values()},
            )
        assert approval.requested_by == gate.asker
        if approval.status == "approved":
            self.check_allowed(gate)
        else:
            assert not self.may_be_allowed(gate, surely=True), (gate, self.rules)
            assert (approval.status == "rejected") == (YES in self.denials(gate)), gate
            assert bool(approval.blocked) == (self.denials(gate) - {MAYBE} == {ERROR}), gate
            self.reached["sent to people by a budget"] += self.may_be_allowed(gate, budgets=False)
        return gate

    def may_be_allowed(self, gate, surely=False, budgets=True):
        """A rule's own earlier calls must count against its budget, and no more than all may."""
        stage, facts = gate.stage, gate.facts
        is_plain = stage.how == "exact" and stage.calls and stage.review.keys() <= {"exclude"}
        if not is_plain or self.signers & gate.barred:
            return False
        allowing = [oracle.allowing(self.rules, call, facts) for call in gate.calls]
        since = timezone.now() - timedelta(hours=1)
        for rule in self.rules if budgets else []:
            earlier = [
                call.amount
                for at, call, was_charged in self.allowed
                if at > since and (surely or (was_charged and rule.on(call, facts) == YES))
            ]
            own = [call for call, rules in zip(gate.calls, allowing, strict=True) if rule in rules]
            if not oracle.has_room(rule, own, [max(amount, 0) for amount in earlier]):
                return False
        return all(allowing)

    def check_allowed(self, gate):
        assert self.may_be_allowed(gate), (gate, self.rules, self.allowed)
        for call in gate.calls:
            rules = oracle.allowing(self.rules, call, gate.facts)
            self.allowed.append((timezone.now(), call, any(rule.budget for rule in rules)))
        gate.status, gate.calls_left = "approved", gate.calls
        self.reached["allowed by a rule"] += 1

    def voted(self, gate, name, approve, amount):
        """Only for whom a vote was cast is read from the database, and that is checked."""
        vote = gate.approval.votes.select_related("stands_for").latest("pk")
        place = vote.stands_for.username if vote.stands_for else name
        assert self.counts(gate, name, place), (gate, name, place)
        if not approve:
            gate.status = "rejected"
            return
        if amount != gate.amount:
            self.reached["amended"] += bool(gate.votes)
            gate.amount, gate.votes = amount, {}
        self.drop_void_votes(gate)
        gate.votes.pop(name, None)
        assert not {name, place} & {*gate.votes, *gate.votes.values()}, (gate, name, place)
        gate.votes[name] = place
        assert not self.denials(gate) & {YES, ERROR}, (gate, self.rules)
        gate.approval.refresh_from_db()
        assert (gate.approval.status == "approved") == self.is_approvable(gate), (gate, self.rules)

    def refused(self, gate, name, amount, code):
        """Someone whom nothing bars is heard, at a gate that is open to everyone."""
        self.reached[f"vote refused: {code}"] += 1
        calls = gate.stage.listed_calls(amount)
        is_denied = oracle.denials(self.rules, calls, gate.facts) & {YES, ERROR}
        has_voted = name in {*gate.votes, *gate.votes.values()}
        is_open = "groups" not in gate.stage.review and not is_denied
        assert not (is_open and self.may_decide(gate, name) and not has_voted), (gate, name, code)

    def drop_void_votes(self, gate):
        """A vote is voided only if it lapsed, its group is not asked, or its answer is denied."""
        rows = gate.approval.votes.filter(void=False, approves=True)
        standing = set(rows.values_list("voter__username", flat=True))
        is_denied = self.denials(gate) & {YES, ERROR}
        for voter in gate.votes.keys() - standing:
            has_lapsed = not self.counts(gate, voter, gate.votes.pop(voter))
            assert has_lapsed or is_denied or "groups" in gate.stage.review, gate
            self.reached["lapsed"] += 1

    def seen(self, gate, approval):
        if gate.status != "pending":
            assert approval.status == gate.status
            return
        if gate.votes:
            self.drop_void_votes(gate)
        gate.status = approval.status
        self.reached["blocked"] += bool(approval.blocked)
        if gate.status == "approved":
            assert self.is_approvable(gate), (gate, self.rules)
            gate.approvers = self.standing(gate)
            gate.calls_left = gate.stage.real_calls(gate.amount)
            self.reached["approved for another"] += any(v != p for v, p in gate.votes.items())
            self.reached["approved by a change of policy"] += gate.approval.is_pending
        elif gate.status != "pending":
            calls = gate.calls if gate.amount is not None else None
            denials = oracle.denials(self.rules, calls, gate.facts) | self.denials(gate)
            assert (gate.status, approval.decided_by) == ("rejected", None) and YES in denials, gate
            self.reached["denied by a rule"] += 1

    def may_call(self, gate, call):
        if gate.approvers is None:
            return bool(oracle.allowing(self.rules, call, gate.facts))
        return oracle.is_met(self.rules, [call], gate.facts, gate.approvers)

    def called(self, gate, call):
        assert call == gate.calls_left.pop(0)
        assert self.may_call(gate, call), (gate, call, self.rules)
        is_required = oracle.required(self.rules, [call], gate.facts)
        self.reached["called with places filled" if is_required else "called"] += 1

    def was_refused(self, gate):
        assert not self.may_call(gate, gate.calls_left[0]), (gate, self.rules)
        self.reached["call refused"] += 1
