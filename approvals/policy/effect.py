"""What a change of policy would have done to a workflow's latest gates. Nothing is written.

Budgets start full at the first of those gates. Nobody is taken to be barred as a signer, since it
is not yet known who will sign.
"""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Literal, NamedTuple

from django.utils.text import get_text_list

from approvals.access import find_account
from approvals.models import Approval
from workflows.models import Run, Suspension, Workflow

from . import budgets, rule_decisions, sentences
from .judging import Facts, Judgement, judge
from .needs import calls_to_judge
from .rules import Rule

GATES = 200
# Very large gates or costly rules stop it sooner, and `Effect.gates` says how far it got.
SECONDS = 5
_GATES_A_QUERY = 50

Kind = Literal["allowed", "denied", "blocked", "people"]


@dataclass(frozen=True)
class Outcome:
    """Two are equal if they ask the same of people, whatever their rules are called."""

    kind: Kind
    text: str = field(compare=False)
    rules: tuple[str, ...] = field(default=(), compare=False)
    asks: frozenset[object] = frozenset()


class GateEffect(NamedTuple):
    approval: Approval
    before: Outcome
    after: Outcome


@dataclass
class Effect:
    gates: int = 0
    changed: list[GateEffect] = field(default_factory=list)  # Newest first.
    before: Counter[Kind] = field(default_factory=Counter)
    after: Counter[Kind] = field(default_factory=Counter)
    # By the name of a new rule: the gates that it applies to, and those where it fails.
    matches: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)


def effect_of(workflow: Workflow, old: Sequence[Rule], new: Sequence[Rule]) -> Effect:
    judged, deadline = [], time.monotonic() + SECONDS
    username = cache(lambda name: str(find_account(name) or name))
    for approval in _latest_gates(workflow):
        people = username(approval.requested_by), username(approval.run.on_behalf_of)
        calls = calls_to_judge(approval.run, approval)
        facts = Facts(calls, approval.request, *people, approval.answer)
        judged.append((approval, judge(old, facts), judge(new, facts)))
        if time.monotonic() > deadline:
            break

    effect, with_old, with_new = Effect(len(judged)), _Replay(old), _Replay(new)
    for approval, by_old, by_new in reversed(judged):
        before, after = with_old.outcome(approval, by_old), with_new.outcome(approval, by_new)
        effect.before[before.kind] += 1
        effect.after[after.kind] += 1
        effect.matches.update({one.rule.name for one in by_new.matches} | {*after.rules})
        effect.errors.update(one.rule.name for one in by_new.matches if one.certainty == "failed")
        if before != after:
            effect.changed.insert(0, GateEffect(approval, before, after))
    return effect


def _latest_gates(workflow: Workflow) -> Iterator[Approval]:
    """Newest first. Open and closed ones have an index each."""
    gates = workflow.approvals.filter(is_proposal=False).values_list("pk", flat=True)
    still_open = gates.filter(status=Approval.Status.PENDING).order_by("-pk")
    closed = gates.exclude(status=Approval.Status.PENDING).order_by("-closed_at")
    latest = sorted({*still_open[:GATES], *closed[:GATES]}, reverse=True)[:GATES]
    unread = [f"run__{name}" for name in Run.LARGE_FIELDS]
    unread += [f"suspension__{name}" for name in Suspension.LARGE_FIELDS if name != "terms"]
    with_content = workflow.approvals.filter(run__purged_at=None).order_by("-pk")
    with_content = with_content.select_related("run", "suspension").defer(*unread)
    for start in range(0, len(latest), _GATES_A_QUERY):
        yield from with_content.filter(pk__in=latest[start : start + _GATES_A_QUERY])


class _Replay:
    """One version's outcomes, for gates in the order of their filing."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.covering = _covering(rules)
        self.charged: dict[str, deque[tuple[datetime, Decimal]]] = defaultdict(deque)

    def outcome(self, approval: Approval, judgement: Judgement) -> Outcome:
        if match := judgement.denial:
            return Outcome("denied", f"Rejected by “{match.rule.name}”", (match.rule.name,))
        if match := judgement.blocker:
            text = f"Blocked, since “{match.rule.name}” cannot be evaluated"
            return Outcome("blocked", text, (match.rule.name,))
        if required := [match.rule for match in judgement.required]:
            return _requiring(required, self.covering)
        is_blocked = approval.blocked and not approval.is_blocked_by_policy
        if (
            not judgement.allowances
            or is_blocked
            or rule_decisions.why_terms_need_people(approval, approval.suspension)
        ):
            return Outcome("people", "Reviewed as the gate asks")
        if spent := self._charge(approval.created_at, judgement):
            return Outcome("people", f"Reviewed, since the budget of “{spent}” has too little left")
        names = tuple(dict.fromkeys(one.rule.name for one in judgement.allowances))
        return Outcome("allowed", f"Approved by {_quoted(names)}", names)

    def _charge(self, at: datetime, judgement: Judgement) -> str:
        """The name of a rule whose budget has no room. If there is none, all are charged."""
        owed = budgets.by_rule(judgement)
        for name, allowances in owed.items():
            budget, charged = allowances[0].rule.budget, self.charged[name]
            assert budget
            while charged and charged[0][0] <= at - timedelta(seconds=budget.seconds):
                charged.popleft()
            amounts = [budgets.cost(allowances), *(amount for _, amount in charged)]
            if budgets.total(amounts) > budget.max:
                return name
        for name, allowances in owed.items():
            self.charged[name].append((at, budgets.cost(allowances)))
        return ""


def _requiring(rules: list[Rule], covering: dict[str, set[str]]) -> Outcome:
    """One vote counts toward every rule, so a rule whose people another asks for adds nothing."""
    names = tuple(rule.name for rule in rules)
    adding = [rule for rule in rules if rule.require and covering[rule.name].isdisjoint(names)]
    asks: set[object] = {frozenset(_people(rule).items()) for rule in adding}
    parts = [
        f"{get_text_list([*map(sentences.people, rule.require)], 'and')}, by “{rule.name}”"
        for rule in adding
    ]
    if with_passkey := [rule.name for rule in rules if rule.passkey]:
        asks.add("passkey")
        parts.append(f"a passkey, by {_quoted(with_passkey)}")
    return Outcome("people", f"Needs {'; '.join(parts)}", names, frozenset(asks))


def _covering(rules: Sequence[Rule]) -> dict[str, set[str]]:
    """For each rule, those that ask for all of its people. Of two alike, the first covers."""
    people = {rule.name: _people(rule) for rule in rules if rule.require}
    return {
        name: {
            other
            for at, (other, theirs) in enumerate(people.items())
            if (own <= theirs if at < index else own < theirs)
        }
        for index, (name, own) in enumerate(people.items())
    }


def _people(rule: Rule) -> Counter[frozenset[str]]:
    return sum((Counter({place.folded: place.count}) for place in rule.require), Counter())


def _quoted(names: Sequence[str]) -> str:
    return str(get_text_list([f"“{name}”" for name in names], "and"))
