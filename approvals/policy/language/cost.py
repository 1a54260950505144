"""An upper bound on a condition's work, known before it runs: the library cannot be interrupted.

A step is about one operator, one item of a list or object, or 100 characters of text.
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from .inputs import ALIKE, FOLDED, Size, input_of
from .syntax import Node

# What Python does for one part of a condition takes as long as this many of the library's steps.
IN_PYTHON = 50
_HANDED_OVER = 10  # For each step of a value that Python is given.

_REPEAT = re.compile(r"\{\s*([0-9]+)\s*(?:,\s*([0-9]*)\s*)?\}")
_REPEATED_GROUP = re.compile(r"[)}?*+\s]\{")
_IGNORES_CASE = re.compile(r"\(\?[a-zA-Z]*i")
# What each costs to compile. Ignoring case, the library visits every character of a range.
_CLASSES = {re.compile(r"\\[wWpP]"): 5_000, re.compile(r"\\[dDsSbB]|\.|\[\^"): 500}
_WIDE_RANGE = re.compile(r"\\[xuUpPWSD]|-[^\x00-\u052f]|\[[^\]]*\[")


def steps(node: Node, sizes: Mapping[str, Size]) -> int:
    """`sizes` has each input by its variable, and the item of each enclosing loop by its name."""
    if found := input_of(node):
        return sizes.get(found.variable, Size()).whole
    if node.kind == "name":
        return sizes.get(node.value, Size()).whole
    if node.is_loop:
        over, item, body = node.children
        whole, count, largest = _range(over, sizes)
        each = 2 + largest + steps(body, {**sizes, item.value: Size(largest)})
        if node.value == "filter":  # It copies what it has kept so far, at every item.
            each += whole
        return steps(over, sizes) + count * each
    if node.kind == "method" and node.value == "matches":
        text, pattern = node.children
        compiling, searching = _pattern(pattern.value)
        return compiling + searching * steps(text, sizes)
    if node.is_function(ALIKE, FOLDED):
        return IN_PYTHON + _HANDED_OVER * sum(steps(child, sizes) for child in node.children)
    # Of a loop's item, these may call back into Python.
    is_slow = node.is_function("double") or (
        node.is_operator("==", "!=", "in")
        and any(c.path and not input_of(c) for c in node.children)
    )
    own = IN_PYTHON if is_slow else 1 + node.is_text * len(node.text) // 100
    return own + sum(steps(child, sizes) for child in node.children)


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


@lru_cache(maxsize=1_000)
def _pattern(pattern: str) -> tuple[int, int]:
    """To compile it, which the library does each time, and to try it on one step of text."""
    counts = [max(int(least), int(most or 0), 1) for least, most in _REPEAT.findall(pattern)]
    copies = math.prod(counts) if _REPEATED_GROUP.search(pattern) else max(counts, default=1)
    classes = sum(price * len(kind.findall(pattern)) for kind, price in _CLASSES.items())
    compiling = 1_000 + 20 * len(pattern) + copies * (len(pattern) + classes)
    if _IGNORES_CASE.search(pattern):
        compiling += 100_000 * len(_WIDE_RANGE.findall(pattern))
    return compiling, 5 * copies * len(pattern)
