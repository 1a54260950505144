"""Pydantic describes a `Decimal` as a number or else any text, and puts its rules on the number.

The text is held to them here, so that "9000" in quotes does not get past a maximum of 900.
In a schema that Countersign makes from a type, the number has the format "decimal".
"""

import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from itertools import islice

from workflows import limits
from workflows.validation.numbers import is_short
from workflows.validation.values import Json, Path, Problems, encode, safe_path

from .references import Node, References
from .subschemas import BOUNDS, Subschemas, TooManySteps
from .validator import MOST_PROBLEMS

_FORMATTED = re.compile(r"[-+$€£¥\s]*\d[\d.,'$€£¥\s]*")
_FAULTS = {
    "minimum": "less than the minimum",
    "exclusiveMinimum": "less than or equal to the minimum",
    "maximum": "greater than the maximum",
    "exclusiveMaximum": "greater than or equal to the maximum",
}


def problems(schema: Node, value: Json) -> Problems:
    if '"anyOf"' not in encode(schema) or not any(map(_number_option, References(schema).nodes)):
        return []
    try:
        return list(islice(_problems(Subschemas(schema), [schema], value, ()), MOST_PROBLEMS))
    except TooManySteps as error:
        return [((), str(error))]


def faults(rules: Node, text: str) -> list[str]:
    """Which of a number's `rules` it breaks, if `text` is one."""
    try:
        number = Decimal(text)
    except InvalidOperation:  # "25%" may be meant as text, but "9,000" is an amount.
        is_amount = _is_decimal(rules) or _FORMATTED.fullmatch(text)
        return ["the value is not a plain number, such as 1234.50"] if is_amount else []
    most = limits.NUMBER_DIGITS
    if not number.is_finite() or len(text) > 2 * most or abs(number.adjusted()) >= most:
        return [f"the value is not a finite number of at most {most:,} digits"]
    if (step := rules.get("multipleOf")) and Fraction(number) % Fraction(str(step)):
        return [f"the value is no multiple of {step}"]
    return [
        f"the value is {_FAULTS[keyword]} of {bound}"
        for keyword, holds in BOUNDS.items()
        if type(bound := rules.get(keyword, "")) in (int, float)
        and not holds(*_comparable(number, bound))
    ]


def _comparable(number: Decimal, bound: float) -> tuple[Decimal, Decimal]:
    """Pydantic may have rounded a long bound, so then the number is rounded to meet it."""
    if isinstance(bound, float) and not is_short(bound):
        number = Decimal(repr(float(number)))
    return number, Decimal(repr(bound))


def _problems(
    subschemas: Subschemas, schemas: list[Json], value: Json, path: Path
) -> Iterator[tuple[Path, str]]:
    if not schemas or not isinstance(value, str | list | dict):
        return
    nodes, choices = subschemas.applying(schemas, value)
    if any(len(options) > 1 for options in choices):  # It may be meant for either.
        return
    if isinstance(value, str):
        for rules in filter(None, map(_number_option, nodes)):
            yield from ((safe_path(path), fault) for fault in faults(rules, value))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _problems(subschemas, subschemas.of_item(nodes, index), item, (*path, index))
    else:
        for key, item in value.items():
            yield from _problems(subschemas, subschemas.of_property(nodes, key), item, (*path, key))


def _number_option(node: Node) -> Node | None:
    match node.get("anyOf"):
        case [{"type": "number"} as rules, {"type": "string"} as text, *rest]:
            is_any_text = text.keys().isdisjoint({"const", "enum", "format"})
            has_rules = _is_decimal(rules) or not rules.keys().isdisjoint({*BOUNDS, "multipleOf"})
            return rules if has_rules and is_any_text and rest in ([], [{"type": "null"}]) else None
    return None


def _is_decimal(rules: Node) -> bool:
    return rules.get("format") == "decimal"
