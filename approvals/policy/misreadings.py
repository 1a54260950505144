"""Where a condition reads what a workflow's gates do not hold, or takes it for what it is not."""

from collections.abc import Iterator, Set
from typing import NamedTuple

from approvals.names import fold, listed

from .language import kinds
from .language.conditions import Condition, Undecided
from .language.inputs import Input, Values, input_of
from .language.numbers import to_decimal
from .language.syntax import Node, Path, quote, write_path
from .pickers import CONNECTOR, ORDERS, clause_of
from .problems import nearest, shown, suggestion
from .records import Rule
from .usage import Fields, Seen, Usage

_WITHOUT = {
    "require": "the rule applies, since it cannot be evaluated",
    "deny": "the gate is blocked, since the rule cannot be evaluated",
}


class Finding(NamedTuple):
    field: str
    message: str
    at: int | None
    is_warning: bool = True


def misreadings(rule: Rule, usage: Usage) -> Iterator[Finding]:
    condition = rule.condition
    clauses = filter(None, map(clause_of, condition.tree.walk()))
    tested = {clause.path for clause in clauses if clause.operator == "has"}
    checker = _Checker(rule, usage, tested)
    yield from checker.condition(condition, [*usage.calls])
    if rule.allow and not any(found.path == CONNECTOR for found in condition.inputs):
        message = (
            "It names no connector, so it would approve calls to any, and to ones added later."
        )
        yield Finding("when", message, 0)
    if rule.budget:
        connectors = [name for name in usage.calls if _given(condition, name) is not False]
        for node in rule.budget.tree.walk():
            if node.path[2:]:
                findings = checker.amount(node, connectors)
                yield from (finding._replace(field="allow.sum") for finding in findings)


def _given(condition: Condition, connector: str) -> bool | Undecided:
    """What it comes to when nothing is known but the connector."""

    def unknown(found: Input) -> str:
        return "" if found.path == CONNECTOR else "unknown"

    inputs = [found for found in condition.inputs if found.path == CONNECTOR]
    return condition.evaluate(Values(inputs, {"call": {"connector": connector}}), unknown)


class _Checker:
    def __init__(self, rule: Rule, usage: Usage, tested: set[Path]) -> None:
        self.rule, self.usage = rule, usage
        self.tested = tested  # With `has`.

    def condition(self, condition: Condition, connectors: list[str]) -> Iterator[Finding]:
        """`connectors` are those for which this part can make a difference."""
        if condition.parts and any(found.path == CONNECTOR for found in condition.inputs):
            connectors = [c for c in connectors if isinstance(_given(condition, c), Undecided)]
        for part in condition.parts:
            yield from self.condition(part, connectors)
        if not condition.parts:
            clashes = kinds.needs_test(condition.tree, lambda path: self._kinds(path, connectors))
            if condition.tree.path:
                yield from self._of_kinds(clashes)
            yield from self._node(condition.tree, connectors)

    def amount(self, node: Node, connectors: list[str]) -> Iterator[Finding]:
        yield from self._missing(node, node.path, connectors)
        if any(seen.kind not in ("number", "") for seen in self._seen(node.path, connectors)):
            message = f"{node.text} has not always been a number. Without one, people decide."
            yield Finding("when", message, node.start)

    def _node(self, node: Node, connectors: list[str]) -> Iterator[Finding]:
        yield from self._of_kinds(kinds.clashes(node, lambda path: self._kinds(path, connectors)))
        yield from self._values(node, connectors)
        if node.is_operator(*ORDERS):
            yield from self._order(node, connectors)
        if node.is_function("double", "int", "uint"):
            yield from self._conversion(node, connectors)
        if found := input_of(node):
            yield from self._missing(node, found.path, connectors)
        else:
            for child in node.children:
                yield from self._node(child, connectors)

    def _of_kinds(self, clashes: Iterator[kinds.Clash]) -> Iterator[Finding]:
        for node, message, is_always in clashes:
            yield Finding("when", f"In recent gates: {message}", node.start, not is_always)

    def _values(self, node: Node, connectors: list[str]) -> Iterator[Finding]:
        """Text that nearly is what gates have held."""
        clause = clause_of(node) if node.is_operator("==", "!=", "in") else None
        if not clause:
            return
        known = self.usage.calls
        exact = {text for seen in self._seen(clause.path, connectors) for text in seen.texts}
        for text in (value for value in clause.values if isinstance(value, str)):
            if clause.path == CONNECTOR and text not in known:
                used = f" They have called {listed([*known])}." if known else ""
                message = f"No recent gate calls {shown(text)}.{suggestion(text, known) or used}"
                yield Finding("when", message, node.start)
            elif missed := sorted(t for t in exact - {*clause.values} if fold(t) == fold(text)):
                message = (
                    f"Text is compared exactly, so {quote(text)} does not match "
                    f"{quote(missed[0])}, which a recent gate held."
                )
                yield Finding("when", message, node.start)

    def _order(self, node: Node, connectors: list[str]) -> Iterator[Finding]:
        def is_amount_as_text(side: Node) -> bool:
            if side.is_text:
                return to_decimal(side.value) is not None
            seen = self._seen(side.path, connectors)
            return any("text" in one.kinds and one.kind == "number" for one in seen)

        if all(map(is_amount_as_text, node.children)):
            message = (
                "These are compared as text, so '9' is more than '100'. Put double(...) around "
                "each argument, and write a number without quotes."
            )
            yield Finding("when", message, node.start, is_warning=False)

    def _conversion(self, node: Node, connectors: list[str]) -> Iterator[Finding]:
        given = node.children[0]
        seen = self._seen(given.path, connectors)
        if any(one.has_words for one in seen):
            message = (
                f"{shown(given.text)} has held text that is no amount, such as a word or code."
            )
            yield Finding("when", message, node.start)
        elif node.value != "double" and any(one.kinds & {"double", "text"} for one in seen):
            message = f"{node.value} drops cents, and cannot read text like '9.50'. Use double."
            yield Finding("when", message, node.start)

    def _missing(self, node: Node, path: Path, connectors: list[str]) -> Iterator[Finding]:
        sources = {n: f for n, f in self._sources(path, connectors).items() if f.covers(path)}
        written = shown(write_path(path))
        if sources and not any(path in fields.seen for fields in sources.values()):
            where = "request" if path[0] == "request" else f"call to {listed([*sources])}"
            known = {other for fields in sources.values() for other in fields.seen}
            yield Finding(
                "when", f"No recent {where} has {written}.{_meant(path, known)}", node.start
            )
            return
        if self.rule.allow or path in self.tested:
            return
        without = _WITHOUT[self.rule.kind]
        if lacking := [name for name, fields in sources.items() if path not in fields.seen]:
            message = (
                f"Calls to {listed(lacking)} have no {written}. For them {without}. "
                "Say which connector it is about."
            )
            yield Finding("when", message, node.start)
        elif any(fields.seen[path].count < fields.samples for fields in sources.values()):
            message = (
                f"Some recent gates have no {written}. For them {without}. "
                "To pass over them, first test that it is given."
            )
            yield Finding("when", message, node.start)

    def _sources(self, path: Path, connectors: list[str]) -> dict[str, Fields]:
        if path[:1] == ("request",):
            return {"": self.usage.request}
        return {name: self.usage.calls[name] for name in connectors if path[:1] == ("call",)}

    def _seen(self, path: Path, connectors: list[str]) -> list[Seen]:
        return [f.seen[path] for f in self._sources(path, connectors).values() if path in f.seen]

    def _kinds(self, path: Path, connectors: list[str]) -> Set[str]:
        held = {kind for seen in self._seen(path, connectors) for kind in seen.kinds}
        return set() if held == {"null"} else held  # One that was never set may yet be anything.


def _meant(path: Path, known: set[Path]) -> str:
    """Compares only what follows `call.arguments`, which would make any two look alike."""
    skip = 2 if path[0] == "call" else 1
    by_name = {".".join(map(str, other[skip:])): other for other in known}
    if meant := nearest(".".join(map(str, path[skip:])), by_name):
        return f" Did you mean {shown(write_path(by_name[meant]))}?"
    return f" They have {listed([shown(name) for name in sorted(by_name)])}." if by_name else ""
