"""The conditions that a form can build: a connector, and tests of single values joined by "and"."""

from decimal import Decimal
from typing import NamedTuple

from .language.inputs import PEOPLE, ROOTS
from .language.syntax import Node, Path, parse, quote, write_path
from .problems import Mistake

Scalar = Decimal | str | bool
Value = Scalar | tuple[Scalar, ...] | None

CONNECTOR: Path = ("call", "connector")
OPERATORS = {
    ">": "is more than",
    ">=": "is at least",
    "<": "is less than",
    "<=": "is at most",
    "==": "is",
    "!=": "is not",
    "in": "is one of",
    "not_in": "is not one of",
    "contains": "contains",
    "startsWith": "starts with",
    "endsWith": "ends with",
    "has": "is given",
    "lacks": "is not given",
}
ORDERS = (">", ">=", "<", "<=")
SEARCHES = ("contains", "startsWith", "endsWith")
_EQUALITIES = ("==", "!=", "in", "not_in")
_FOR_KINDS = {
    "number": (*ORDERS, *_EQUALITIES),
    "text": (*_EQUALITIES, *SEARCHES),
    "bool": ("==", "!="),
    "list": (),
    "object": (),
}
_OBJECTS = (("call", "arguments"), ("request",))  # Elsewhere, `in` may look through a list.
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "==": "==", "!=": "!="}
_OPPOSITES = {">": "<=", ">=": "<", "==": "!=", "in": "not_in", "has": "lacks"}
_OPPOSITES |= {opposite: operator for operator, opposite in _OPPOSITES.items()}


class Clause(NamedTuple):
    path: Path
    operator: str
    value: Value = None  # A tuple for `in` and `not_in`. None for `has` and `lacks`.

    @property
    def values(self) -> tuple[Scalar, ...]:
        if isinstance(self.value, tuple):
            return self.value
        return () if self.value is None else (self.value,)


class Picked(NamedTuple):
    connector: str | None = None
    clauses: tuple[Clause, ...] = ()


def operators_for(kind: str) -> tuple[str, ...]:
    """`kind` is a `usage.Seen.kind`."""
    return (*_FOR_KINDS[kind], "has", "lacks") if kind in _FOR_KINDS else tuple(OPERATORS)


def path_of(text: str) -> Path | None:
    """The reverse of `write_path`. None unless a condition could read it."""
    try:
        path = parse(text).path
    except Mistake:
        return None
    return path if path and path[0] in ROOTS else None


def to_cel(picked: Picked) -> str:
    """A number is compared through `double`, so that an amount may arrive as text."""
    first = [Clause(CONNECTOR, "==", picked.connector)] if picked.connector else []
    return " && ".join(map(_write, [*first, *picked.clauses])) or "true"


def from_cel(text: str) -> Picked | None:
    """None if it says more than pickers can."""
    try:
        tree = parse(text)
    except Mistake:
        return None
    if tree.kind == "literal" and tree.value is True:
        return Picked()
    clauses = []
    for part in tree.parts("&&"):
        if not (clause := clause_of(part)) or clause.path[0] not in ROOTS:
            return None
        clauses.append(clause)
    for index, (path, operator, value) in enumerate(clauses):
        if (path, operator) == (CONNECTOR, "==") and value and isinstance(value, str):
            return Picked(value, (*clauses[:index], *clauses[index + 1 :]))
    return Picked(None, tuple(clauses))


def clause_of(node: Node) -> Clause | None:
    """The test of one value that this is, if it is one."""
    children = node.children
    if node.is_operator("!"):
        inner = clause_of(children[0])
        opposite = _OPPOSITES.get(inner.operator) if inner else None
        return inner._replace(operator=opposite) if inner and opposite else None
    if node.is_function("has") and len(children) == 1 and children[0].path[1:]:
        return Clause(children[0].path, "has")
    if node.kind == "method" and node.value in SEARCHES and len(children) == 2:
        return _test(children[0], node.value, children[1]) if children[1].is_text else None
    if node.is_operator("in") and children[0].is_text and children[1].path in _OBJECTS:
        return Clause((*children[1].path, children[0].value), "has")
    if node.is_operator("in"):
        return (
            _test(children[0], "in", *children[1].children) if children[1].kind == "list" else None
        )
    if node.is_operator(*_MIRRORED):
        left, right = children
        return _test(left, node.value, right) or _test(right, _MIRRORED[node.value], left)
    return None


def _test(subject: Node, operator: str, *literals: Node) -> Clause | None:
    if not literals or any(node.kind != "literal" or node.value is None for node in literals):
        return None
    values = tuple(node.value for node in literals)
    are_numbers = isinstance(values[0], Decimal)
    if len({*map(type, values)}) > 1 or (operator in ORDERS and not are_numbers):
        return None
    if are_numbers and subject.is_function("double") and len(subject.children) == 1:
        subject = subject.children[0]
    value = values if operator == "in" else values[0]
    return Clause(subject.path, operator, value) if subject.path else None


def _write(clause: Clause) -> str:
    path, operator, _ = clause
    subject, values = write_path(path), ", ".join(map(_literal, clause.values))
    if operator in ("has", "lacks"):
        if path[0] in PEOPLE:
            return f"{subject} {'!=' if operator == 'has' else '=='} ''"
        is_field = not subject.endswith("]")
        test = (
            f"has({subject})"
            if is_field
            else f"({quote(str(path[-1]))} in {write_path(path[:-1])})"
        )
        return test if operator == "has" else f"!{test}"
    if operator in SEARCHES:
        return f"{subject}.{operator}({values})"
    if any(isinstance(value, Decimal) for value in clause.values):
        subject = f"double({subject})"
    if operator in ("in", "not_in"):
        test = f"{subject} in [{values}]"
        return test if operator == "in" else f"!({test})"
    return f"{subject} {operator} {values}"


def _literal(value: Scalar) -> str:
    if isinstance(value, str):
        return quote(value)
    return str(value).lower() if isinstance(value, bool) else f"{value:f}"
