"""A rule as a form: from its JSON to entries, and from entries to a rule or to errors."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from django.http import QueryDict

from approvals.errors import InvalidPolicy
from approvals.names import fold
from approvals.policy import limits, pickers
from approvals.policy.language.syntax import parse, write_path
from approvals.policy.problems import Mistake
from approvals.policy.rules import Problem, Rule, parse_rules, parse_window
from workflows.validation.values import Json, digest

from .choices import ARGUMENTS, Choices, Subject
from .condition_form import ConditionForm
from .drafts import Draft
from .entries import OTHER, Entry
from .values import read_number, write_number

_NO_BUDGET = "(none)"
_PLAIN = ("name", "connector", "connector_name", "when", "effect", "passkey", "reason", "seen")
_OF_A_BUDGET = ("sum", "sum_key", "max", "per", "unit")
# Where the form has each field of a rule's JSON.
_ENTRIES = {
    "name": "name",
    "when": "when",
    "deny": "reason",
    "allow.sum": "sum",
    "allow.max": "max",
    "allow.per": "per",
}


class RuleForm(ConditionForm):
    operators = pickers.OPERATORS
    units = ("second", "minute", "hour", "day", "week")

    def __init__(self, entries: QueryDict, choices: Choices, original: Json) -> None:
        super().__init__(entries, choices)
        self.original = original

    @classmethod
    def showing(cls, original: Json, choices: Choices) -> Self:
        """With None, a form for a new rule."""
        form = cls(QueryDict("effect=require&per=1&unit=day"), choices, original)
        if original:
            form._show(parse_rules([original])[0])
            form.entries["seen"] = digest(original)
        else:
            form.entries["connector"] = (
                choices.connectors[0] if len(choices.connectors) == 1 else ""
            )
            form.add_row("if")
        if not form.rows("need"):
            form.add_row("need", count="1")
        return form

    @property
    def fields(self) -> dict[str, Entry]:
        return {name: self.entry(name) for name in (*_PLAIN, *_OF_A_BUDGET)}

    @property
    def places(self) -> Iterator[dict[str, Any]]:
        known = {fold(name) for name, _ in self.choices.groups}
        for row in self.rows("need")[: limits.PLACES]:
            ticked = {fold(name): name for name in self.entries.getlist(f"{row}-groups")}
            missing = [(name, None) for key, name in ticked.items() if key not in known]
            # A long list scrolls, and what is ticked must be in view.
            groups = sorted(self.choices.groups, key=lambda group: fold(group[0]) not in ticked)
            yield {
                "row": row,
                "count": self.entry(f"{row}-count"),
                "groups": self.entry(f"{row}-groups"),
                "options": [
                    (name, reviewers, fold(name) in ticked)
                    for name, reviewers in [*missing, *groups]
                ],
            }

    @property
    def has_room_for_a_place(self) -> bool:
        return len(self.rows("need")) < limits.PLACES

    @property
    def amounts(self) -> list[Subject]:
        chosen, offered = self.text("sum"), self.choices.amounts
        is_offered = chosen in ("", "1", OTHER, _NO_BUDGET, *(each.value for each in offered))
        return offered if is_offered else [*offered, Subject(chosen, chosen)]

    @property
    def error(self) -> str:
        """Of the whole form."""
        return self.errors.get("", "")

    def edit(self, button: str) -> str:
        """Do what a button other than Save asks. Returns the entry that should have the focus."""
        match button.split():
            case ["add", "if"]:
                return f"{self.add_row('if')}-subject"
            case ["add", "need"]:
                return f"{self.add_row('need', count='1')}-count"
            case ["remove", "if" | "need" as kind, row]:
                self.remove_row(kind, row)
                return f"add-{kind}"
            case ["use", "cel"]:
                self.use_cel()
            case ["use", "pickers"]:
                self.use_pickers()
        return "" if self.errors else "when" if self.is_cel else "connector"

    def rule(self, draft: Draft, replacing: str) -> Rule | None:
        """None if there are `errors`."""
        name = self.required("name", "Give the rule a name. Reviewers see it on their gates.")
        if draft.rule(name) not in (None, draft.rule(replacing)):
            self.errors["name"] = "Another rule has this name."
        written = {"name": name, "when": self._as_first_spelt(self.when()), **self._effect()}
        if self.errors:
            return None
        try:
            return parse_rules([written])[0]
        except InvalidPolicy as refusal:
            for problem in refusal.problems:
                self._note(problem)
            return None

    def _show(self, rule: Rule) -> None:
        self.show_condition(rule.when)
        shown = {"name": rule.name, "effect": rule.kind, "reason": rule.deny}
        shown["passkey"] = "on" if rule.passkey else ""
        shown["sum"] = _NO_BUDGET if rule.allow else ""
        if budget := rule.budget:
            count, shown["unit"] = parse_window(budget.per)
            shown |= {"sum": budget.sum, "max": write_number(budget.max), "per": str(count)}
        for name, text in shown.items():
            self.entries[name] = text
        for place in rule.require:
            row = self.add_row("need", count=str(place.count))
            self.entries.setlist(f"{row}-groups", list(place.groups))

    def _as_first_spelt(self, when: str) -> str:
        """Opening and saving a rule must not show up as a change to it."""
        with suppress(Mistake):
            if self.original and not self.is_cel and parse(when) == parse(self.original["when"]):
                return str(self.original["when"])
        return when

    def _effect(self) -> dict[str, Json]:
        match self.text("effect"):
            case "deny":
                return {"deny": self.required("reason", "Say why. The requester is told this.")}
            case "allow":
                return {"allow": self._budget()}
        passkey, rows = bool(self.text("passkey")), self.rows("need")
        if passkey and len(rows) <= 1 and not any(self._groups(row) for row in rows):
            return {"passkey": True}
        if not rows:
            self.errors[""] = "Add the people that it requires."
        return {"require": [self._place(row) for row in rows], "passkey": passkey}

    def _place(self, row: str) -> Json:
        if not (groups := self._groups(row)):
            self.errors[f"{row}-groups"] = "Tick at least one group."
        return {"count": self.text(f"{row}-count"), "groups": groups}

    def _groups(self, row: str) -> list[str]:
        """In the order and spelling that the rule had, if they are the same groups."""
        ticked = self.entries.getlist(f"{row}-groups")
        for place in (self.original or {}).get("require", ()):
            if {*map(fold, place["groups"])} == {*map(fold, ticked)}:
                return list(place["groups"])
        return ticked

    def _budget(self) -> Json:
        total = self.required("sum", "Choose a budget, or that there is none.")
        if total in ("", _NO_BUDGET):
            return {}
        if total == OTHER and (path := self.typed_path("sum_key", ARGUMENTS)):
            total = write_path(path)
        most = self.read("max", read_number) or 0
        per = self.required("per", "Enter a whole number.")
        if not re.fullmatch("[0-9]{1,9}", per):
            self.errors["per"] = "Enter a whole number."
        return {"sum": total, "max": f"{most:f}", "per": f"{per} {self.text('unit')}"}

    def _note(self, problem: Problem) -> None:
        name, message = _ENTRIES.get(problem.field, ""), problem.message
        if place := re.fullmatch(r"require\[(\d+)\]\.(\w+)", problem.field):
            name = f"{self.rows('need')[int(place[1])]}-{place[2]}"
        elif name == "when" and not self.is_cel:
            name = ""
        elif name == "when" and problem.line:
            message = f"Line {problem.line}, column {problem.column}: {message}"
        self.errors[name] = f"{self.errors.get(name, '')} {message}".strip()
