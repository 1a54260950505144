"""Where a test differs from plain CEL, in which it would be quietly false and let a call past.

People's names match in any letter case. Text that spells a number cannot be compared with a number,
nor can anything but null be compared with true or false.
"""

from dataclasses import replace
from decimal import Decimal

from approvals.names import fold

from .inputs import ALIKE, FOLDED, PEOPLE
from .numbers import to_decimal
from .syntax import Node

_EQUALITIES = ("==", "!=", "in")
_TRUE, _FALSE = Node("literal", True, text="true"), Node("literal", False, text="false")
_NULL = Node("literal", None, text="null")


def tightened(node: Node, people: tuple[str, ...] = PEOPLE) -> Node:
    """The tree that is evaluated. `people` are the names that hold a person's folded name."""
    if node.is_loop and _is_people(node.children[0], people):
        people = (*people, node.children[1].value)
    node = replace(node, children=tuple(tightened(child, people) for child in node.children))
    is_equality = node.is_operator(*_EQUALITIES)
    is_search = node.kind == "method" and node.value in ("contains", "startsWith", "endsWith")
    if (is_equality or is_search) and any(_is_people(one, people) for one in node.children):
        return replace(node, children=tuple(map(_folded, node.children)))
    if node.kind == "method" and node.value == "matches" and _is_people(node.children[0], people):
        text, pattern = node.children
        return replace(node, children=(text, replace(pattern, value=f"(?i){pattern.value}")))
    return _of_one_kind(node) if is_equality else node


def _is_people(node: Node, people: tuple[str, ...]) -> bool:
    """Whether it is a person's name, or a list or a text that is made with one."""
    if node.kind == "list" or node.is_operator("+") or node.is_function("string"):
        return any(_is_people(child, people) for child in node.children)
    return node.kind == "name" and node.value in people


def _folded(node: Node) -> Node:
    if node.kind == "list":
        return replace(node, children=tuple(map(_folded, node.children)))
    if node.kind == "literal":
        return replace(node, value=fold(node.value)) if node.is_text else node
    is_folded = node.kind == "name" and node.value in PEOPLE
    return node if is_folded else Node("function", FOLDED, (node,))


def _of_one_kind(test: Node) -> Node:
    """`conditions` has a quicker way for the usual case: a value against literal numbers."""
    left, right = test.children
    for value, other in ((left, right), (right, left)):
        if value.path and other.kind == "literal" and isinstance(other.value, bool):
            is_null = Node("operator", "==", (value, _NULL))
            is_flag = _either(is_null, _TRUE, _either(value, _TRUE, _TRUE))
            return _either(is_flag, test, _FALSE) if test.value != "in" else test
    may_differ = not _is_literal(right) and (
        not _is_literal(left) or (test.value == "in" and _is_numeric(left))
    )
    # Each side is written twice, so tests inside tests would double at every level.
    is_nested = any(n.is_operator(*_EQUALITIES) for side in test.children for n in side.walk())
    if not may_differ or is_nested:
        return test
    return _either(Node("function", ALIKE, (left, right)), test, _FALSE)


def _either(test: Node, then: Node, otherwise: Node) -> Node:
    """It fails unless `test` is true or false."""
    return Node("operator", "?:", (test, then, otherwise))


def _is_literal(node: Node) -> bool:
    return node.kind == "literal" or (node.kind == "list" and all(map(_is_literal, node.children)))


def _is_numeric(node: Node) -> bool:
    return isinstance(node.value, Decimal) or (node.is_text and to_decimal(node.value) is not None)
