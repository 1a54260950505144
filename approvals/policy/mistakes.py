"""The likely mistakes in rules that are valid, going by who there is and what gates have held.

An error has a plain fix. A warning may be meant, as when a rule is written ahead of the code.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations

from django.contrib.auth.models import Group

from approvals.access import Access, holders
from approvals.models import Name
from approvals.names import fold, listed
from workflows.models import Workflow

from . import sentences
from .language.inputs import PEOPLE
from .misreadings import Finding, misreadings
from .pickers import ORDERS, Clause, clause_of
from .places import fill
from .problems import Mistake, Problem, shown, suggestion
from .records import Rule
from .usage import Usage, usage_of


def find(rules: Sequence[Rule], workflow: Workflow, usage: Usage | None = None) -> list[Problem]:
    """A constant number of queries."""
    usage = usage or usage_of(workflow.pk)
    groups = {fold(name): name for name in Group.objects.values_list("name", flat=True)}
    reviewers = holders("review", [workflow.pk]) if any(rule.require for rule in rules) else []
    named = {fold(name) for rule in rules for name, _ in _people_in(rule)}
    held = Name.objects.filter(folded__in=[name for name in named if name.isprintable()][:10_000])
    usernames = dict(held.values_list("folded", "account__username"))
    problems = []
    for index, rule in enumerate(rules):
        findings = [
            *misreadings(rule, usage),
            *_unknown_people(rule, usernames),
            *_contradictions(rule),
            *([*_unknown_groups(rule, groups)] or _too_few(rule, reviewers, workflow)),
        ]
        for field, message, at, is_warning in {f.message: f for f in findings}.values():
            text = rule.budget.sum if rule.budget and field == "allow.sum" else rule.when
            place = Mistake(message, at).place_in(text)
            problems.append(Problem(index, rule.name, field, message, *place, is_warning))
    return problems


def _unknown_groups(rule: Rule, groups: dict[str, str]) -> Iterator[Finding]:
    for index, place in enumerate(rule.require):
        for name in place.groups:
            if fold(name) not in groups:
                message = f"There is no group {name}.{suggestion(name, groups.values())}"
                yield Finding(f"require[{index}].groups", message, None, is_warning=False)


def _too_few(rule: Rule, reviewers: list[Access], workflow: Workflow) -> list[Finding]:
    filling = fill(rule.require, [person.groups for person in reviewers])
    if filling.is_met:
        return []
    needed = sum(place.count for place in rule.require)
    able = sorted(person.account.username for person in reviewers if person.groups & rule.groups)
    who = f"Those in its groups who may review {workflow} are: {listed(able)}."
    message = (
        f"Too few people could meet it: they fill {needed - sum(filling.open)} of its {needed} "
        f"places, and one person fills one place. {who}"
    )
    nobody = f"Nobody could meet it: no member of its groups may review {workflow}."
    return [Finding("require", message if able else nobody, None)]


def _people_in(rule: Rule) -> Iterator[tuple[str, int]]:
    for node in rule.condition.tree.walk():
        clause = clause_of(node) if node.is_operator("==", "!=", "in") else None
        if clause and clause.path[0] in PEOPLE:
            yield from ((str(name), node.start) for name in clause.values if name)


def _unknown_people(rule: Rule, usernames: dict[str, str]) -> Iterator[Finding]:
    for name, at in _people_in(rule):
        username = usernames.get(fold(name))
        if username is None:
            yield Finding("when", f"No account is named {shown(name)}.", at)
        elif fold(username) != fold(name):
            message = f"A rule knows people by username. Write {username} for {shown(name)}."
            yield Finding("when", message, at, is_warning=False)


def _contradictions(rule: Rule) -> Iterator[Finding]:
    parts = [(clause_of(part), part.start) for part in rule.condition.tree.parts("&&")]
    tests = [(clause, at) for clause, at in parts if clause and clause.path[0] not in PEOPLE]
    for (first, _), (second, at) in combinations(tests, 2):
        if first.path == second.path and (_excludes(first, second) or _excludes(second, first)):
            both = f"{sentences.clause(first)} and {sentences.clause(second)}"
            yield Finding("when", f"It never matches: no gate has it that {both}.", at, False)
            return


def _excludes(first: Clause, second: Clause) -> bool:
    if first.operator in ("==", "in"):
        return not any(_may_pass(value, second) for value in first.values)
    low, high = first.value, second.value
    if first.operator[0] != ">" or second.operator[0] != "<":
        return False
    assert isinstance(low, Decimal) and isinstance(high, Decimal)
    return low > high or (low == high and (first.operator, second.operator) != (">=", "<="))


def _may_pass(value: object, clause: Clause) -> bool:
    operator, bound = clause.operator, clause.value
    if not clause.values or type(value) is not type(clause.values[0]):
        return operator != "lacks"
    if operator in ORDERS:
        assert isinstance(value, Decimal) and isinstance(bound, Decimal)
        return "=" in operator if value == bound else (value > bound) == (operator[0] == ">")
    if operator in ("==", "in", "!=", "not_in"):
        return (value in clause.values) == (operator in ("==", "in"))
    return True
