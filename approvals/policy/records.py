"""A rule and its budget, once `rules.parse_rules` has accepted them."""

import decimal
import math
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Literal

from workflows.validation.values import Json

from . import limits
from .language.conditions import Condition, Result
from .language.inputs import Input, find
from .language.numbers import is_amount, to_decimal
from .language.syntax import Node
from .places import Place

# Add and subtract amounts in this context. The default one rounds to 28 digits.
EXACT = decimal.Context(prec=4 * limits.AMOUNT_DIGITS, traps=[decimal.Inexact])


@dataclass(frozen=True)
class Budget:
    sum: str
    max: Decimal
    per: str
    seconds: int
    tree: Node = field(compare=False, repr=False)  # Of `sum`.

    def amount_of(self, arguments: Json) -> Decimal | None:
        """What a call would be charged. None if any part is missing, negative or no number."""
        try:
            return _total(self.tree, {"call": {"arguments": arguments}})
        except (LookupError, ValueError, ArithmeticError):
            return None

    def as_json(self) -> dict[str, Json]:
        """`max` is a number, unless a JSON reader would round it."""
        most: Json = f"{self.max:f}"
        if self.max == self.max.to_integral_value() and self.max < 2**53:
            most = int(self.max)
        elif to_decimal(float(self.max)) == self.max:
            most = float(self.max)
        return {"sum": self.sum, "max": most, "per": self.per}


def _total(node: Node, facts: Json) -> Decimal:
    if node.children and not node.path:
        terms = [_total(child, facts) for child in node.children]
        with decimal.localcontext(EXACT):
            amount: Decimal | None = Decimal(math.prod(terms) if node.value == "*" else sum(terms))
    else:
        amount = node.value if node.is_number else to_decimal(find(facts, node.path))
    if amount is None or not is_amount(amount):
        raise ValueError
    return amount.copy_abs()  # "-0"


@dataclass(frozen=True)
class Rule:
    name: str
    when: str
    condition: Condition = field(compare=False, repr=False)
    require: tuple[Place, ...] = ()
    passkey: bool = False
    deny: str = ""  # The reason.
    allow: bool = False
    budget: Budget | None = None

    @property
    def kind(self) -> Literal["require", "deny", "allow"]:
        return "allow" if self.allow else "deny" if self.deny else "require"

    @property
    def reads_call(self) -> bool:
        return "call" in self.condition.reads

    @property
    def groups(self) -> frozenset[str]:
        """Folded."""
        return frozenset().union(*(place.folded for place in self.require))

    def as_json(self) -> dict[str, Json]:
        effects = {
            "require": [{"count": p.count, "groups": list(p.groups)} for p in self.require],
            "passkey": self.passkey,
            "deny": self.deny,
        }
        written = {"name": self.name, "when": self.when} | {k: v for k, v in effects.items() if v}
        if self.allow:
            written["allow"] = self.budget.as_json() if self.budget else {}
        return written


class Rules(tuple[Rule, ...]):
    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        return tuple({found: None for rule in self for found in rule.condition.inputs})

    @cached_property
    def recent(self) -> dict[str, tuple[list[tuple[Rule, Result]], int]]:
        """For `judging`: what they lately came to for some inputs, and the steps then left."""
        return {}
