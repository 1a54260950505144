"""Reading a policy's JSON. Every problem is reported at once, with its rule and its place."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

from approvals.errors import InvalidPolicy
from approvals.names import fold
from workflows.validation.values import Json

from . import limits
from .language import checks, syntax
from .language.conditions import Condition
from .language.inputs import input_of
from .language.numbers import is_amount, to_decimal
from .places import Place
from .problems import Mistake, Problem, shown, suggestion
from .records import Budget, Rule, Rules

__all__ = ["Budget", "Place", "Problem", "Rule", "Rules", "parse_rules"]

T = TypeVar("T")

_UNITS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400, "week": 604_800}
_SPELLINGS = {"sec": "second", "min": "minute", "hr": "hour"} | {u[0]: u for u in _UNITS}
_WINDOW = re.compile(r"([0-9]{1,9})? ?([a-z]+?)s?")
_MOST_PROBLEMS_A_FIELD = 5


def parse_rules(given: Json) -> Rules:
    """Raises `InvalidPolicy`. Keep what it returns: compiling costs far more than judging."""
    if not isinstance(given, list):
        raise InvalidPolicy([Problem(None, "", "", "rules must be a list.")])
    _at_most(len(given), limits.RULES, "rules")
    conditions = [entry.get("when") for entry in given if isinstance(entry, dict)]
    # One that is too long by itself is refused under its own name.
    lengths = [min(len(c), limits.CONDITION_CHARACTERS) for c in conditions if isinstance(c, str)]
    _at_most(sum(lengths), limits.POLICY_CHARACTERS, "characters of conditions")
    readers = [_Reader(index) for index in range(len(given))]
    rules = [reader.rule(entry) for reader, entry in zip(readers, given, strict=True)]
    names = [fold(reader.name) for reader in readers]
    for reader, name in zip(readers, names, strict=True):
        if name and (first := names.index(name)) < reader.index:
            reader.note("name", Mistake(f"Rule {first + 1} has the same name."))
    if problems := [problem for reader in readers for problem in reader.problems]:
        raise InvalidPolicy(problems)
    parsed = Rules(filter(None, rules))
    _at_most(sum(rule.condition.steps for rule in parsed), limits.POLICY_STEPS, "steps a call")
    return parsed


def _at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        message = f"The policy has {count:,} {what}, past the limit of {limit:,}."
        raise InvalidPolicy([Problem(None, "", "", message)])


def parse_window(per: object) -> tuple[int, str]:
    """A budget's `per` as a count and a unit: "24h" is `(24, "hour")`."""
    found = _WINDOW.fullmatch(fold(per)) if isinstance(per, str) else None
    unit = _SPELLINGS.get(found[2], found[2]) if found and found[0][-2:] != "ms" else ""
    if not found or unit not in _UNITS:
        raise Mistake('It must be a length of time, like "90m", "24h", "30d" or "2w".')
    count = int(found[1] or 1)
    if not 0 < count * _UNITS[unit] <= limits.WINDOW_DAYS * _UNITS["day"]:
        raise Mistake(f"It must be more than nothing, and at most {limits.WINDOW_DAYS} days.")
    return count, unit


class _Reader:
    """Reads one rule, and carries on past each problem."""

    def __init__(self, index: int) -> None:
        self.index, self.name = index, ""
        self.problems: list[Problem] = []

    def note(self, field: str, mistake: Mistake, text: str = "") -> None:
        place = mistake.place_in(text)
        self.problems.append(Problem(self.index, self.name, field, str(mistake), *place))

    def read(self, field: str, reader: Callable[[Any], T], value: Json) -> T | None:
        try:
            return reader(value)
        except Mistake as mistake:
            self.note(field, mistake, value if isinstance(value, str) else "")
            return None

    def has_only(self, field: str, given: Json, *keys: str) -> bool:
        """False unless it is an object. A misspelt key must not quietly weaken a rule."""
        if not isinstance(given, dict):
            self.note(field, Mistake(f"It must be an object. Its keys are {', '.join(keys)}."))
            return False
        for key in [str(key) for key in given if key not in keys][:_MOST_PROBLEMS_A_FIELD]:
            hint = suggestion(key, keys) or f" The keys are {', '.join(keys)}."
            self.note(field, Mistake(f"{shown(key)} is not a known key.{hint}"))
        return True

    def rule(self, given: Json) -> Rule | None:
        if isinstance(given, dict):
            self.name = self.read("name", _name, given.get("name")) or ""
        if not self.has_only("", given, "name", "when", "require", "passkey", "deny", "allow"):
            return None
        given = {key: value for key, value in given.items() if value is not None}
        passkey = given.get("passkey", False)
        if not isinstance(passkey, bool):
            self.note("passkey", Mistake("It must be true or false."))
        effects = ["require" in given or bool(passkey), "deny" in given, "allow" in given]
        if not any(effects):
            self.note("", Mistake("It does nothing. Give it require, passkey, deny or allow."))
        elif sum(effects) > 1:
            self.note("", Mistake("It can only require, deny or allow. Make a rule for each."))
        condition = self.condition(given.get("when"), allows="allow" in given)
        require = self.places(given["require"]) if "require" in given else ()
        deny = self.read("deny", _reason, given["deny"]) if "deny" in given else ""
        budget = self.budget(given["allow"]) if "allow" in given else None
        if self.problems or not condition:
            return None
        when, allow = given["when"].strip(), "allow" in given
        return Rule(self.name, when, condition, require, passkey, deny or "", allow, budget)

    def condition(self, when: Json, *, allows: bool) -> Condition | None:
        if not (tree := self.read("when", _tree, when)):
            return None
        mistakes = checks.check(tree)
        if allows:
            message = "An allow rule cannot read request, which nothing binds to the call."
            found = [n for n in tree.walk() if n.kind == "name" and n.value == "request"]
            mistakes += [Mistake(message, node.start) for node in found[:1]]
        for mistake in mistakes[:_MOST_PROBLEMS_A_FIELD]:
            self.note("when", mistake, when)
        return None if mistakes else self.read("when", lambda _: Condition(tree), when)

    def places(self, given: Json) -> tuple[Place, ...]:
        if not isinstance(given, list) or not 0 < len(given) <= limits.PLACES:
            example = '{"count": 2, "groups": ["finance"]}'
            message = f"It must be a list of 1 to {limits.PLACES} entries like {example}."
            self.note("require", Mistake(message))
            return ()
        places = []
        for index, entry in enumerate(given):
            field = f"require[{index}]"
            if self.has_only(field, entry, "count", "groups"):
                count = self.read(f"{field}.count", _count, entry.get("count", 1))
                groups = self.read(f"{field}.groups", _groups, entry.get("groups"))
                places.append(Place(count or 0, groups or ()))
        return tuple(places)

    def budget(self, given: Json) -> Budget | None:
        if not self.has_only("allow", given, "sum", "max", "per") or not given:
            return None
        if missing := [key for key in ("sum", "max", "per") if key not in given]:
            message = f"A budget needs sum, max and per. This lacks {' and '.join(missing)}."
            self.note("allow", Mistake(message))
            return None
        tree = self.read("allow.sum", _sum, given["sum"])
        most = self.read("allow.max", _max, given["max"])
        window = self.read("allow.per", parse_window, given["per"])
        if not (tree and most and window):
            return None
        count, unit = window
        return Budget(given["sum"].strip(), most, f"{count}{unit[0]}", count * _UNITS[unit], tree)


def _line(given: object, limit: int, what: str) -> str:
    text = " ".join(given.split()) if isinstance(given, str) else ""
    if not text or not text.isprintable():
        raise Mistake(f"It must be {what}, as printable text.")
    if len(text) > limit:
        raise Mistake(f"It is past the limit of {limit} characters.")
    return text


def _name(given: object) -> str:
    return _line(given, limits.NAME_CHARACTERS, "a name for the rule")


def _reason(given: object) -> str:
    return _line(given, limits.REASON_CHARACTERS, "the reason for the denial")


def _count(given: object) -> int:
    count = to_decimal(given.strip() if isinstance(given, str) else given)
    if count is None or not 0 < count <= limits.PEOPLE or count != int(count):
        raise Mistake(f"It must be a whole number from 1 to {limits.PEOPLE}.")
    return int(count)


def _groups(given: object) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list) or not 0 < len(names) <= limits.GROUPS:
        raise Mistake(f"It must be a list of 1 to {limits.GROUPS} groups.")
    clean = [_line(name, 254, "a list of groups' names") for name in names]
    return tuple({fold(name): name for name in clean}.values())


def _tree(given: object) -> syntax.Node:
    if not isinstance(given, str) or not given.strip():
        raise Mistake("It must be CEL, as text. For every gate, write true.")
    for at, character in enumerate(given[: limits.CONDITION_CHARACTERS]):
        if not (character.isprintable() or character.isspace()):
            raise Mistake(f"It has an invisible character, U+{ord(character):04X}.", at)
    return syntax.parse(given)


def _sum(given: object) -> syntax.Node:
    message = "It must be an argument, like call.arguments.amount, or 1 to count calls."
    if not isinstance(given, str) or not given.strip():
        raise Mistake(message)

    def check(node: syntax.Node) -> None:
        found = input_of(node)
        if node.is_operator("+", "*"):
            for child in node.children:
                check(child)
        elif node.is_number:
            if not node.value or not is_amount(node.value):
                raise Mistake("A number in it must be more than 0.", node.start)
        elif not (found and found.form != "has" and found.path[:-1][:2] == ("call", "arguments")):
            raise Mistake(f"{message} Those can be joined with + and *.", node.start)

    check(tree := _tree(given))
    return tree


def _max(given: object) -> Decimal:
    most = to_decimal(given.strip() if isinstance(given, str) else given)
    if not most or not is_amount(most):
        raise Mistake(
            "It must be a number above 0 with no commas, like 1000 or 99.95, and at most "
            f"{limits.AMOUNT_DIGITS} digits on each side of the point."
        )
    return most
