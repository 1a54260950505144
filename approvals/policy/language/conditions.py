"""A compiled condition, and what it comes to when some of what it reads is missing or unknown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cel

from ..problems import Mistake, shown
from . import cost
from .comparing import tightened
from .inputs import DOUBLE, UNLESS_NUMBER, Input, Values, input_of, inputs_in
from .kinds import WORDS, kind_of_value
from .numbers import to_decimal
from .syntax import Node, quote


@dataclass(frozen=True)
class Undecided:
    """Neither true nor false. `why` never holds a value, since it is kept after a purge."""

    why: str
    failed: bool = True  # Otherwise it reads something that is not yet known.


Result = bool | Undecided
# Why an input is not yet known, or nothing if it is.
Unknown = Callable[[Input], str]


class Condition:
    """Of a tree that has passed `checks`."""

    def __init__(self, tree: Node) -> None:
        self.tree = tree
        self.inputs = tuple(dict.fromkeys(inputs_in(tree)))
        self.reads = frozenset(str(found.path[0]) for found in self.inputs)
        self._evaluated = tightened(tree)
        self.steps = cost.steps(self._evaluated, {})  # If it reads only numbers and short texts.
        self._nodes = _count(tree)
        try:
            self.run = cel.compile(_write(self._evaluated)).execute
        except ValueError:
            raise Mistake("It is not valid CEL. A name in it may be a reserved word.", 0) from None

    def cost(self, values: Values) -> int:
        """In steps. Working that out for large values is itself work, which `values` counts."""
        if not any(found.variable in values.sizes for found in self.inputs):
            return self.steps
        values.steps += self._nodes * cost.IN_PYTHON
        return cost.steps(self._evaluated, values.sizes)

    def evaluate(self, values: Values, unknown: Unknown | None = None) -> Result:
        not_known = next(filter(None, map(unknown, self.inputs)), "") if unknown else ""
        if not not_known:
            try:
                if isinstance(result := self.run(values.context), bool):
                    return result
            except Exception:  # The library raises many kinds, and its messages quote values.
                pass
        steps = self.cost(values)
        values.steps += steps + cost.IN_PYTHON * (1 + len(self.parts))
        if self.parts:
            return self._by_parts(values, unknown)
        return Undecided(not_known, failed=False) if not_known else Undecided(self._fault(values))

    @cached_property
    def parts(self) -> list["Condition"]:
        """What its outermost `&&`, `||`, `!` or `?:` joins."""
        is_logic = self.tree.is_operator("&&", "||", "!", "?:")
        return [Condition(child) for child in self.tree.children] if is_logic else []

    def _by_parts(self, values: Values, unknown: Unknown | None) -> Result:
        """As CEL does it: one false part settles `&&`, and one true part settles `||`."""
        if self.tree.value in ("!", "?:"):
            test = self.parts[0].evaluate(values, unknown)
            if isinstance(test, Undecided):
                return test
            if self.tree.value == "!":
                return not test
            return self.parts[1 if test else 2].evaluate(values, unknown)
        settles = self.tree.value == "||"
        undecided = []
        for part in self.parts:
            result = part.evaluate(values, unknown)
            if result is settles:
                return settles
            if isinstance(result, Undecided):
                undecided.append(result)
        # A part that is not yet known may still settle it, whatever has failed.
        return min(undecided, key=lambda result: result.failed) if undecided else not settles

    def _fault(self, values: Values) -> str:
        for found in self.inputs:
            if fault := values.faults.get(found.variable):
                return fault
        kinds = dict.fromkeys(WORDS[kind_of_value(values.given[i.variable])] for i in self.inputs)
        given = f" when it is given {' and '.join(kinds)}" if kinds else ""
        return f"{shown(' '.join(self.tree.text.split()))} is neither true nor false{given}"


def _count(node: Node) -> int:
    return 1 if input_of(node) else 1 + sum(map(_count, node.children))


def _write(node: Node) -> str:
    """The text for the library: inputs are variables, and every operator is in brackets."""
    if found := input_of(node):
        return found.variable
    children = node.children
    parts = [_write(child) for child in children]
    if node.is_operator("==", "!=", "in"):
        parts[0] = _strictly(parts[0], children[0], children[1])
        parts[1] = parts[1] if node.value == "in" else _strictly(parts[1], children[1], children[0])
    match node.kind:
        case "literal":
            return quote(node.value) if node.is_text else node.text
        case "name":
            return str(node.value)
        case "field":
            return f"{parts[0]}.{node.value}"
        case "index":
            return f"{parts[0]}[{parts[1]}]"
        case "function":
            return f"{DOUBLE if node.value == 'double' else node.value}({', '.join(parts)})"
        case "method":
            return f"{parts[0]}.{node.value}({', '.join(parts[1:])})"
        case "list":
            return f"[{', '.join(parts)}]"
        case "map":
            pairs = zip(parts[::2], parts[1::2], strict=True)
            return "{" + ", ".join(f"{key}: {value}" for key, value in pairs) + "}"
    if node.value == "?:":
        return "({} ? {} : {})".format(*parts)
    if len(parts) == 1:
        return f"({node.value}({parts[0]}))"
    return "(" + f" {node.value} ".join(parts) + ")"


def _strictly(written: str, node: Node, other: Node) -> str:
    """CEL has `"5" == 5` quietly false, which would let a call past a rule. Make that an error."""
    literals = other.children if other.kind == "list" else (other,)
    numbers = [
        n for n in literals if n.is_number or (n.is_text and to_decimal(n.value) is not None)
    ]
    ways = {number.is_text for number in numbers}
    if not node.path or len(ways) != 1:
        return written
    expected = "==" if True in ways else "!="
    return f"(type({written}) {expected} string ? {written} : {UNLESS_NUMBER}({written}))"
