"""What a policy demands, worked out by brute force. It imports nothing that it is to check."""

from decimal import Decimal, InvalidOperation
from itertools import permutations
from typing import Any, NamedTuple

# What a condition can come to. MAYBE: the gate does not know the arguments yet.
NO, MAYBE, ERROR, YES = "no", "maybe", "error", "yes"


class Call(NamedTuple):
    connector: str
    arguments: dict[str, Any] | None  # None for a bare name.

    @property
    def amount(self):
        try:
            return Decimal(str(self.arguments["amount"]))
        except (KeyError, InvalidOperation):
            return None


class Clause(NamedTuple):
    kind: str
    value: Any

    def as_cel(self):
        return {
            "connector": "call.connector == '{}'",
            "over": "double(call.arguments.amount) > {}",
            "up to": "double(call.arguments.amount) <= {}",
            "country": "call.arguments.country in ['{}']",
            "asker": "requestedBy == '{}'",
            "team": "request.team == '{}'",
        }[self.kind].format(self.value)

    @property
    def reads_call(self):
        return self.kind not in ("asker", "team")

    def on(self, call, facts):
        if not self.reads_call:
            found = facts.get(self.kind)
        elif self.kind == "connector":
            found = call.connector
        elif call.arguments is None:
            return MAYBE
        else:
            found = call.arguments.get("country") if self.kind == "country" else call.amount
        if found is None:
            return ERROR
        if self.kind in ("over", "up to"):
            return YES if (found > self.value) == (self.kind == "over") else NO
        return YES if found == self.value else NO


class Rule(NamedTuple):
    """All its clauses must hold. It requires people, or denies, or else allows."""

    name: str
    clauses: tuple[Clause, ...]
    require: tuple[tuple[int, tuple[str, ...]], ...] = ()
    denies: bool = False
    budget: int | None = None  # An hour.

    @property
    def allows(self):
        return not self.require and not self.denies

    def as_json(self):
        rule = {"name": self.name, "when": " && ".join(c.as_cel() for c in self.clauses)}
        if self.require:
            return rule | {"require": [{"count": n, "groups": [*g]} for n, g in self.require]}
        if self.denies:
            return rule | {"deny": "Not there."}
        budget = {"sum": "call.arguments.amount", "max": self.budget, "per": "1h"}
        return rule | {"allow": {} if self.budget is None else budget}

    def on(self, call, facts):
        if call is None and any(clause.reads_call for clause in self.clauses):
            return NO
        found = {clause.on(call, facts) for clause in self.clauses}
        return next(outcome for outcome in (NO, ERROR, MAYBE, YES) if outcome in found)

    def on_any(self, calls, facts):
        return {self.on(call, facts) for call in calls or [None]} - {NO}


def required(rules, calls, facts):
    return [rule for rule in rules if rule.require and rule.on_any(calls, facts)]


def denials(rules, calls, facts):
    """What the `deny` rules come to, but for NO."""
    return {outcome for rule in rules if rule.denies for outcome in rule.on_any(calls, facts)}


def fills(require, people):
    """`people` has each one's groups. Nobody fills two places."""
    places = [set(groups) for count, groups in require for _ in range(count)]
    return any(
        all(place & groups for place, groups in zip(places, chosen, strict=True))
        for chosen in permutations(people, len(places))
    )


def is_met(rules, calls, facts, people):
    is_refused = denials(rules, calls, facts) & {YES, ERROR}
    needs = required(rules, calls, facts)
    return not is_refused and all(fills(rule.require, people) for rule in needs)


def allowing(rules, call, facts):
    """The rules that allow this call, unless any other rule has something to say about it."""
    if any(rule.on(call, facts) != NO for rule in rules if not rule.allows):
        return []
    return [rule for rule in rules if rule.allows and rule.on(call, facts) == YES]


def has_room(rule, calls, earlier):
    """`calls` are those that `rule` would allow, and `earlier` the amounts that count already."""
    amounts = [call.amount for call in calls]
    if rule.budget is None or not calls:
        return True
    is_plain = all(amount is not None and amount >= 0 for amount in amounts)
    return is_plain and sum(amounts) + sum(earlier) <= rule.budget
