"""How one version of a policy differs from another, rule by rule."""

from dataclasses import replace
from typing import Literal, NamedTuple

from workflows.validation.values import Json

from .rules import Rule, parse_rules

Kind = Literal["added", "removed", "changed", "renamed", "same"]


class Difference(NamedTuple):
    kind: Kind
    before: Rule | None
    after: Rule | None


def compare(old: Json, new: Json) -> list[Difference]:
    """The new rules in their order, and then those that were removed. Order changes no outcome."""
    before = {rule.name: rule for rule in parse_rules(old)}
    after = parse_rules(new)
    kept = {rule.name for rule in after}
    gone = [rule for name, rule in before.items() if name not in kept]
    found = []
    for rule in after:
        if was := before.get(rule.name):
            found.append(Difference("same" if was == rule else "changed", was, rule))
        elif was := next((one for one in gone if replace(one, name=rule.name) == rule), None):
            gone.remove(was)
            found.append(Difference("renamed", was, rule))
        else:
            found.append(Difference("added", None, rule))
    return [*found, *(Difference("removed", rule, None) for rule in gone)]
