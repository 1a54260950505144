"""Rules, changes to them and their effect, as the pages show them."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from django.utils.safestring import SafeString

from approvals.access import holders
from approvals.policy import budgets, mistakes, pickers, sentences
from approvals.policy.differences import Difference, compare
from approvals.policy.effect import Kind, effect_of
from approvals.policy.rules import Problem, Rule, parse_rules
from portal.pages.readable import mark_hidden
from workflows.models import Workflow
from workflows.validation.values import Json

_KINDS = {
    "require": ("info", "Requires"),
    "deny": ("bad", "Denies"),
    "allow": ("good", "Allows"),
}
_OUTCOMES: dict[Kind, str] = {
    "people": "Decided by people",
    "allowed": "Approved by a rule, with no reviewer",
    "denied": "Rejected by a rule",
    "blocked": "Blocked, since a rule cannot be evaluated",
}


class ShownRule:
    def __init__(self, rule: Rule, used: budgets.Usage | None = None) -> None:
        self.rule, self.name = rule, rule.name
        self.sentence = sentences.sentence(rule)
        self.tone, self.label = _KINDS[rule.kind]
        if used and rule.budget:
            self.budget = {
                "used": sentences.number(used.used),
                "left": sentences.number(used.left),
                "max": sentences.number(used.max),
                "window": sentences.window(rule.budget),
                "percent": int(min(used.used, used.max) * 100 / used.max),
                "is_spent": not used.left,
                "calls": used.calls,
            }

    @property
    def is_cel(self) -> bool:
        """Whether a line and column mean anything to whoever edits it."""
        return pickers.from_cel(self.rule.when) is None

    @property
    def exactly(self) -> str:
        return f"{self.sentence} Exactly: {json.dumps(self.rule.as_json(), ensure_ascii=False)}"


@dataclass
class Line:
    """One rule in a comparison of two versions."""

    kind: str
    before: ShownRule | None
    after: ShownRule | None
    problems: list[Problem] = field(default_factory=list)
    # Of the latest gates: those that it applies to, and those where it cannot be evaluated.
    matches: int | None = None
    failures: int = 0

    @classmethod
    def of(cls, difference: Difference) -> "Line":
        kind, before, after = difference
        return cls(kind, ShownRule(before) if before else None, ShownRule(after) if after else None)

    @property
    def name(self) -> str:
        shown = self.after or self.before
        assert shown
        return shown.name

    @property
    def marked(self) -> tuple[SafeString, SafeString]:
        """Both sentences, with the words that differ marked. If none does, both rules' JSON."""
        assert self.before and self.after
        if self.before.sentence == self.after.sentence:
            return _marked(self.before.exactly, self.after.exactly)
        return _marked(self.before.sentence, self.after.sentence)

    @property
    def stops_proposal(self) -> bool:
        """A mistake that is in force already must not hold up a change to another rule."""
        return self.kind != "same" and any(not problem.is_warning for problem in self.problems)


@dataclass
class Changes:
    lines: list[Line]

    @property
    def changed(self) -> list[Line]:
        return [line for line in self.lines if line.kind != "same"]

    @property
    def unchanged(self) -> list[Line]:
        return [line for line in self.lines if line.kind == "same"]

    @property
    def allows(self) -> bool:
        return any(line.after and line.after.rule.allow for line in self.lines)

    @property
    def to_fix(self) -> list[str]:
        return [line.name for line in self.lines if line.stops_proposal]

    @property
    def summary(self) -> list[str]:
        counts = Counter(line.kind for line in self.changed)
        return [f"{n} rule{'s' * (n > 1)} {kind}" for kind, n in counts.items()]


def changes_between(old: Json, new: Json) -> Changes:
    return Changes([Line.of(difference) for difference in compare(old, new)])


def checked_changes(workflow: Workflow, old: Json, new: Json) -> Changes:
    """With the likely mistakes of the new rules."""
    changes = changes_between(old, new)
    problems = mistakes.find(parse_rules(new), workflow)
    for line in changes.lines:
        line.problems = [problem for problem in problems if problem.rule == line.name]
    return changes


def review_of(workflow: Workflow, old: Json, new: Json) -> dict[str, Any]:
    """The difference, likely mistakes and effect of a change that is yet to be decided."""
    changes = checked_changes(workflow, old, new)
    effect = effect_of(workflow, parse_rules(old), parse_rules(new))
    for line in changes.lines:
        if line.after and effect.gates:
            line.matches, line.failures = effect.matches[line.name], effect.errors[line.name]
    allowed = [gate.approval for gate in effect.changed if gate.after.kind == "allowed"]
    refused = [gate for gate in allowed if gate.decided_by_id and gate.status != "approved"]
    return {
        "changes": changes,
        "effect": effect,
        "outcomes": [
            (words, effect.before[kind], effect.after[kind])
            for kind, words in _OUTCOMES.items()
            if effect.before[kind] or effect.after[kind]
        ],
        "newly_allowed": len(allowed),
        "rejected_by_people": len(refused),
    }


def governors(workflow: Workflow, but: Collection[int] = ()) -> list[str]:
    people = (access.account for access in holders("govern", [workflow.pk]))
    return sorted(person.username for person in people if person.pk not in but)


def _marked(old: str, new: str) -> tuple[SafeString, SafeString]:
    was, now = old.split(" "), new.split(" ")
    matcher = SequenceMatcher(None, was, now)
    before: list[str] = []
    after: list[str] = []
    for change, a, a_end, b, b_end in matcher.get_opcodes():
        for side, words in ((before, was[a:a_end]), (after, now[b:b_end])):
            if words:
                html = mark_hidden(" ".join(words))
                side.append(html if change == "equal" else f"<mark>{html}</mark>")
    return SafeString(" ".join(before)), SafeString(" ".join(after))
