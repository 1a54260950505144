"""What the pickers offer: what the workflow's gates have really held, and who reviews them."""

import json
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from django.contrib.auth.models import Group

from approvals.access import holders
from approvals.names import fold, listed
from approvals.policy import pickers, sentences
from approvals.policy.language.inputs import PEOPLE
from approvals.policy.language.syntax import Path, write_path
from approvals.policy.usage import Seen, usage_of
from workflows.models import Workflow

ARGUMENTS: Path = ("call", "arguments")
REQUEST: Path = ("request",)


class Subject(NamedTuple):
    """One option of what a condition tests. The last three are for policy.js."""

    value: str
    label: str
    connectors: str = ""
    operators: str = ""
    hint: str = ""


class Choices:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow, self.usage = workflow, usage_of(workflow.pk)
        self.connectors = list(self.usage.calls)

    def kind_of(self, path: Path, connector: str | None) -> str:
        """Empty if it has not been seen, or has been of several kinds."""
        if path[0] in PEOPLE or path == pickers.CONNECTOR:
            return "text"
        uses = self._uses(path)
        kinds = {seen.kind for seen in ([uses[connector]] if connector in uses else uses.values())}
        return kinds.pop() if len(kinds) == 1 else ""

    @cached_property
    def arguments(self) -> list[Subject]:
        return [self._subject(path) for path in self._argument_paths]

    @cached_property
    def amounts(self) -> list[Subject]:
        """The arguments that a budget could add up."""
        return [
            self._subject(path)
            for path in self._argument_paths
            if any(seen.kind in ("number", "") for seen in self._uses(path).values())
        ]

    @cached_property
    def request_fields(self) -> list[Subject]:
        return [self._subject(path) for path in sorted(self.usage.request.seen)]

    @cached_property
    def others(self) -> list[Subject]:
        people = [self._subject((name,))._replace(hint="A username.") for name in PEOPLE]
        return [*people, self._subject(pickers.CONNECTOR)]

    @cached_property
    def groups(self) -> list[tuple[str, int]]:
        """Each with how many of its people may review this workflow. Those with any come first."""
        reviewers = holders("review", [self.workflow.pk])
        counts = Counter(group for person in reviewers for group in person.groups)
        names = Group.objects.values_list("name", flat=True)
        found = [(name, counts[fold(name)]) for name in names]
        return sorted(found, key=lambda group: (not group[1], fold(group[0])))

    @cached_property
    def _argument_paths(self) -> list[Path]:
        return sorted({path for fields in self.usage.calls.values() for path in fields.seen})

    def _uses(self, path: Path) -> dict[str | None, Seen]:
        """By connector, or None for the request."""
        sources = [*self.usage.calls.items(), (None, self.usage.request)]
        return {name: fields.seen[path] for name, fields in sources if path in fields.seen}

    def _subject(self, path: Path) -> Subject:
        uses, kind = self._uses(path), self.kind_of(path, None)
        operators = pickers.operators_for(kind)
        if any("text" in seen.kinds for seen in uses.values()):  # Digits may be a code.
            operators += pickers.SEARCHES
        texts = sorted({text for seen in uses.values() for text in seen.texts})
        hints = {"number": "A number, such as 10000 or 99.95.", "bool": "Yes or no."}
        return Subject(
            write_path(path),
            sentences.subject(path),
            json.dumps(list(uses)) if path[:2] == ARGUMENTS else "",
            " ".join(operators),
            hints.get(kind) or (f"Seen so far: {listed(texts)}" if texts else ""),
        )
