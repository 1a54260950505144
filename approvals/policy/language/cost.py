"""An upper bound on a condition's work, known before it runs: the library cannot be interrupted.

A step is about one operator, one item of a list or object, or 100 characters of text.
"""

import re
from collections.abc import Mapping

from .inputs import Size, input_of
from .syntax import Node

_REPEAT = re.compile(r"\{\s*([0-9]+)\s*(?:,\s*([0-9]*)\s*)?\}")
_WIDE_CLASS = re.compile(r"\\[wWdDsSbBpP]|\(\?[a-zA-Z]*i")


def steps(node: Node, sizes: Mapping[str, Size]) -> int:
    """`sizes` has each input by its variable, and the item of each enclosing loop by its name."""
    if found := input_of(node):
        return sizes.get(found.variable, Size()).whole
    if node.kind == "name":
        return sizes.get(node.value, Size()).whole
    if node.is_loop:
        over, item, body = node.children
        _, count, largest = _range(over, sizes)
        each = 2 + largest + steps(body, {**sizes, item.value: Size(largest)})
        return steps(over, sizes) + count * each
    if node.kind == "method" and node.value == "matches":
        text, pattern = node.children
        return pattern_steps(pattern.value, steps(text, sizes))
    return 1 + len(node.text) // 100 * node.is_text + sum(steps(c, sizes) for c in node.children)


def _range(over: Node, sizes: Mapping[str, Size]) -> Size:
    if found := input_of(over):
        return sizes.get(found.variable, Size(items=1))
    if over.is_loop:
        return _range(over.children[0], sizes)
    if over.kind == "list":
        items = [steps(item, sizes) for item in over.children]
        return Size(sum(items), len(items), max(items, default=1))
    whole = steps(over, sizes)
    # Part of an outer loop's item. No loop is inside this one, so only its total size matters.
    return Size(whole, whole, 1 if over.path else whole)


def pattern_steps(pattern: str, text: int) -> int:
    """The library compiles a pattern each time, and at worst tries each part at each character."""
    copies = 1
    for least, most in _REPEAT.findall(pattern):
        copies *= max(int(least), int(most or 0), 1)
    compiling = 500 + 20 * len(pattern) + 5_000 * len(_WIDE_CLASS.findall(pattern))
    return copies * (compiling + 10 * len(pattern) * text)
