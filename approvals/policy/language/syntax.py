"""A condition as a tree. The CEL library shows none, and its parser has no limit that we can set.

Only text that is written back from such a tree reaches the library, so what is checked, explained
and evaluated is one and the same.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple

import cel

from .. import limits
from ..problems import Mistake, shown

Path = tuple[str | int, ...]
Kind = Literal["literal", "name", "field", "index", "function", "method", "list", "map", "operator"]

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")
LOOPS = ("exists", "all", "exists_one", "filter")
_LEVELS = (("||",), ("&&",), COMPARISONS, ("+", "-"), ("*", "/", "%"))
_CONSTANTS = {"true": True, "false": False, "null": None}
_TOKEN = re.compile(
    r"""(?P<space>\s+|//[^\n]*)
    |(?P<text>[rR](?:'{3}.*?'{3}|"{3}.*?"{3}|'[^'\n]*'|"[^"\n]*")
        |'{3}(?:\\.|[^\\])*?'{3}|"{3}(?:\\.|[^\\])*?"{3}
        |'(?:\\.|[^\\'\n])*'|"(?:\\.|[^\\"\n])*")
    |(?P<number>0x[0-9a-fA-F]+[uU]?|[0-9]+[uU]|(?:[0-9]*\.)?[0-9]+(?:[eE][+-]?[0-9]{1,4})?)
    |(?P<word>[A-Za-z_][A-Za-z_0-9]*)
    |(?P<sign>[=!<>]=|&&|\|\||[-+*/%!<>?:.,()\[\]{}])
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_HINTS = {
    "=": "Write == to compare.",
    **dict.fromkeys(("&", "and"), "Write && for and."),
    **dict.fromkeys(("|", "or"), "Write || for or."),
    **dict.fromkeys("'\"", "The text has no closing quote."),
    **dict.fromkeys("‘’“”„", "Put text in straight quotes, like 'this'."),  # noqa: RUF001
    ",": "Write a number with no commas, like 10000 or 99.95.",
    "not": "Write !(a in b) for not in.",
}
_TOO_DEEP = f"It is nested past the limit of {limits.CONDITION_DEPTH} levels. Split the rule."


@dataclass(frozen=True)
class Node:
    """`value` is a literal's, with numbers as `Decimal`, or else a name or an operator.

    A method's first child is what it is called on. `&&` and `||` have any number of children.
    """

    kind: Kind
    value: Any
    children: tuple["Node", ...] = ()
    start: int = field(default=0, compare=False)
    text: str = field(default="", compare=False)  # As it was written.
    height: int = field(default=1, compare=False)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def is_operator(self, *operators: str) -> bool:
        return self.kind == "operator" and self.value in operators

    def is_function(self, *names: str) -> bool:
        return self.kind == "function" and self.value in names

    @property
    def is_loop(self) -> bool:
        return self.kind == "method" and self.value in LOOPS

    @property
    def is_number(self) -> bool:
        return self.kind == "literal" and isinstance(self.value, Decimal)

    @property
    def is_float(self) -> bool:
        return self.is_number and "x" not in self.text and not {*self.text}.isdisjoint(".eE")

    @property
    def is_text(self) -> bool:
        return self.kind == "literal" and isinstance(self.value, str)

    @cached_property
    def path(self) -> Path:
        """`a.b['c'][0]` as `("a", "b", "c", 0)`. Empty if it is anything but such a chain."""
        if self.kind == "name":
            return (self.value,)
        if self.kind not in ("field", "index") or not (parent := self.children[0].path):
            return ()
        if self.kind == "field":
            return (*parent, self.value)
        key = self.children[1]
        if key.is_text:
            return (*parent, key.value)
        return (*parent, int(key.value)) if key.is_number and key.text.isdigit() else ()

    def parts(self, operator: str) -> list["Node"]:
        """What `operator` joins, through any brackets. Itself alone if it is not that."""
        if not self.is_operator(operator):
            return [self]
        return [part for child in self.children for part in child.parts(operator)]


def parse(source: str) -> Node:
    if len(source) > limits.CONDITION_CHARACTERS:
        raise Mistake(f"It is past the limit of {limits.CONDITION_CHARACTERS:,} characters.")
    parser = _Parser(source)
    tree = parser.expression()
    parser.expect("")
    return tree


def quote(text: str) -> str:
    """Any text as a CEL literal."""
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return "'" + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + "'"


def write_path(path: Path) -> str:
    written = str(path[0])
    for key in path[1:]:
        if isinstance(key, int):
            written += f"[{key}]"
        elif key.isascii() and key.isidentifier() and key not in (*_CONSTANTS, "in"):
            written += f".{key}"
        else:
            written += f"[{quote(key)}]"
    return written


class _Token(NamedTuple):
    kind: str | None
    text: str  # Empty at the end.
    start: int


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        found = (_Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(source))
        self.tokens = (token for token in found if token.kind != "space")
        self.last = _Token(None, "", len(source.rstrip()))
        self.next = next(self.tokens, self.last)
        self.end = self.depth = 0

    def take(self) -> _Token:
        token, self.next = self.next, next(self.tokens, self.last)
        self.end = token.start + len(token.text)
        return token

    def accept(self, *texts: str) -> str:
        return self.take().text if self.next.text in texts else ""

    def expect(self, text: str) -> None:
        if self.next.text != text:
            raise self.unexpected(text or "&& or ||")
        self.take()

    def unexpected(self, wanted: str) -> Mistake:
        found = self.next.text
        if not found:
            return Mistake(f"It ends too soon: expected {wanted}.", self.next.start)
        hint = _HINTS.get(found.lower(), f"Expected {wanted}.")
        return Mistake(f"{shown(found)} cannot come here. {hint}", self.next.start)

    def node(self, kind: Kind, value: Any, start: int, *children: Node) -> Node:
        height = 1 + max((child.height for child in children), default=0)
        if height > limits.CONDITION_DEPTH:
            raise Mistake(_TOO_DEEP, start)
        return Node(kind, value, children, start, self.source[start : self.end], height)

    def expression(self) -> Node:
        start = self.next.start
        self.depth += 1
        if self.depth > limits.CONDITION_DEPTH:
            raise Mistake(_TOO_DEEP, start)
        tree = self.binary(0)
        if self.accept("?"):
            then = self.binary(0)
            self.expect(":")
            tree = self.node("operator", "?:", start, tree, then, self.expression())
        self.depth -= 1
        return tree

    def binary(self, level: int) -> Node:
        if level == len(_LEVELS):
            return self.unary()
        start = self.next.start
        tree = self.binary(level + 1)
        while operator := self.accept(*_LEVELS[level]):
            operands = [tree, self.binary(level + 1)]
            while operator in ("&&", "||") and self.accept(operator):
                operands.append(self.binary(level + 1))
            tree = self.node("operator", operator, start, *operands)
        return tree

    def unary(self) -> Node:
        signs = []
        while self.next.text in ("!", "-"):
            signs.append(self.take())
        tree = self.member()
        for sign in reversed(signs):
            if sign.text == "-" and tree.is_number and tree.text[0] != "-":
                tree = replace(
                    tree, value=tree.value.copy_negate(), start=sign.start, text=f"-{tree.text}"
                )
            else:
                tree = self.node("operator", sign.text, sign.start, tree)
        return tree

    def member(self) -> Node:
        start = self.next.start
        tree = self.primary()
        while sign := self.accept(".", "["):
            if sign == "[":
                key = self.expression()
                self.expect("]")
                tree = self.node("index", None, start, tree, key)
                continue
            if self.next.kind != "word":
                raise self.unexpected("a name")
            name = self.take().text
            if self.accept("("):
                tree = self.node("method", name, start, tree, *self.items(")"))
            else:
                tree = self.node("field", name, start, tree)
        return tree

    def primary(self) -> Node:
        kind, text, start = self.next
        if kind not in ("text", "number", "word") and text not in ("(", "[", "{"):
            raise self.unexpected("a value")
        self.take()
        if text == "(":
            tree = self.expression()
            self.expect(")")
            return tree
        if text == "[":
            return self.node("list", None, start, *self.items("]"))
        if text == "{":
            return self.node("map", None, start, *self.items("}"))
        if kind != "word":
            return self.node("literal", (_text if kind == "text" else _number)(text, start), start)
        if text in _CONSTANTS:
            return self.node("literal", _CONSTANTS[text], start)
        if self.accept("("):
            return self.node("function", text, start, *self.items(")"))
        if text.lower() == "not":
            raise Mistake("Write !(...) for not.", start)
        return self.node("name", text, start)

    def items(self, closing: str) -> list[Node]:
        """Up to the closing bracket. A map's keys and values alternate."""
        items = []
        while self.next.text != closing:
            items.append(self.expression())
            if closing == "}":
                self.expect(":")
                items.append(self.expression())
            if not self.accept(","):
                break
        self.expect(closing)
        return items


def _text(written: str, start: int) -> str:
    if "\\" not in written:
        quoted = written.lstrip("rR")
        return quoted[3:-3] if quoted[:3] == quoted[0] * 3 else quoted[1:-1]
    try:
        return str(cel.evaluate(written))
    except ValueError:
        raise Mistake(
            "The text has a backslash that starts no escape. Write \\\\ for a backslash.", start
        ) from None


def _number(written: str, start: int) -> Decimal:
    digits = written.rstrip("uU")
    if len(digits) > 2 * limits.AMOUNT_DIGITS:
        raise Mistake("The number is too long.", start)
    return Decimal(int(digits, 16) if digits.startswith("0x") else digits)
