"""The “when” of a rule's form: pickers, or CEL, and going from one to the other."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from django.http import QueryDict

from approvals.policy import pickers, sentences
from approvals.policy.language.syntax import Path, write_path
from approvals.policy.pickers import Clause, Picked

from .choices import ARGUMENTS, REQUEST, Choices, Subject
from .entries import OTHER, Entries
from .values import read_value, write_value

MOST_CONDITIONS = 20
# The options for a field that no gate has held, and what its typed name goes under.
_UNSEEN = {"(argument)": ARGUMENTS, "(request)": REQUEST}


class ConditionForm(Entries):
    def __init__(self, entries: QueryDict, choices: Choices) -> None:
        super().__init__(entries)
        self.choices = choices

    @property
    def is_cel(self) -> bool:
        return self.text("mode") == "cel"

    @property
    def connectors(self) -> list[str]:
        return [*dict.fromkeys(filter(None, [*self.choices.connectors, self._chosen_connector]))]

    @property
    def conditions(self) -> Iterator[dict[str, Any]]:
        choices = self.choices
        offered = {s.value for s in (*choices.arguments, *choices.request_fields, *choices.others)}
        for row in self.rows("if")[:MOST_CONDITIONS]:
            parts = {p: self.entry(f"{row}-{p}") for p in ("subject", "key", "operator", "value")}
            chosen = parts["subject"].value
            path = None if chosen in offered else pickers.path_of(chosen)
            yield parts | {"row": row, "own": path and Subject(chosen, sentences.subject(path))}

    @property
    def has_room_for_a_condition(self) -> bool:
        return len(self.rows("if")) < MOST_CONDITIONS

    def when(self) -> str:
        if self.is_cel:
            self.required("when", "Write the condition. For every gate, write true.")
            return self.text("when")
        return pickers.to_cel(self._picked())

    def show_condition(self, when: str) -> None:
        """In the pickers, if they would read back as exactly that. Otherwise as CEL."""
        for row in self.rows("if"):
            self.remove_row("if", row)
        self.entries["when"], self.entries["mode"] = when, "cel"
        if (picked := pickers.from_cel(when)) is None or len(picked.clauses) > MOST_CONDITIONS:
            return
        self.entries["connector"] = picked.connector or ""
        for path, operator, value in picked.clauses:
            text = write_value(value, operator, self.choices.kind_of(path, picked.connector))
            self.add_row("if", subject=write_path(path), operator=operator, value=text)
        trial = ConditionForm(self.entries, self.choices)
        if trial._picked() == picked and not trial.errors:
            self.entries["mode"] = "pickers"

    def use_cel(self) -> None:
        when = self.when()
        if not self.errors:
            self.entries["when"], self.entries["mode"] = when, "cel"

    def use_pickers(self) -> None:
        self.show_condition(self.text("when") if self.text("when").strip() else "true")
        if self.is_cel:
            self.errors["when"] = "The pickers cannot say this. Keep it as CEL, or clear it first."

    @property
    def _chosen_connector(self) -> str:
        return "" if self.text("connector") == OTHER else self.text("connector")

    def _picked(self) -> Picked:
        connector = self._chosen_connector or None
        if self.text("connector") == OTHER:
            connector = self.required("connector_name", "Enter the connector's name.")
        if len(self.rows("if")) > MOST_CONDITIONS:
            self.errors[""] = f"Pickers take at most {MOST_CONDITIONS} conditions. Write it as CEL."
        clauses = [self._clause(row, connector) for row in self.rows("if")[:MOST_CONDITIONS]]
        return Picked(connector, tuple(filter(None, clauses)))

    def _clause(self, row: str, connector: str | None) -> Clause | None:
        """None for a row that is empty, or has an error."""
        operator = self.text(f"{row}-operator")
        if not (self.text(f"{row}-subject") or self.text(f"{row}-value").strip()):
            return None
        if not (path := self._path(row)):
            return None
        if operator not in pickers.OPERATORS:
            self.errors[f"{row}-operator"] = "Choose how to compare it."
            return None
        kind = self.choices.kind_of(path, connector)
        value = self.read(f"{row}-value", partial(read_value, operator=operator, kind=kind))
        return None if f"{row}-value" in self.errors else Clause(path, operator, value)

    def _path(self, row: str) -> Path | None:
        chosen = self.text(f"{row}-subject")
        if root := _UNSEEN.get(chosen):
            return self.typed_path(f"{row}-key", root)
        if not (path := pickers.path_of(chosen)):
            self.errors[f"{row}-subject"] = "Choose what to test, or remove this condition."
        return path

    def typed_path(self, name: str, root: Path) -> Path | None:
        """A point goes inside an object, as in `payee.country`."""
        typed = self.required(name, "Enter its name, as the workflow spells it.")
        keys = typed.removeprefix(f"{write_path(root)}.").split(".")
        return (*root, *(key.strip() for key in keys)) if typed else None
