"""What the keywords of shapes say: their choices, labels, notes and further properties."""

from portal.schemaform.widgets.text import is_decimal_text
from workflows.inputs.uploads import is_file
from workflows.schemas.references import Node, dict_at
from workflows.validation.values import Json

from .flattening import Shape
from .state import MISSING
from .wording import format_choice, pretty_name

_KIND_LABELS = {
    "string": "Text",
    "integer": "Whole number",
    "number": "Number",
    "array": "List",
    "object": "Named values",
    "any": "JSON",
}


def choices_of(shapes: list[Shape]) -> list[tuple[Json, str]]:
    return [
        (value, text_of(shape.node, "optionTitle") if "const" in shape.node else "")
        for shape in shapes
        for value in shape.values or ()
    ]


def is_decimal(shapes: list[Shape], default: Json) -> bool:
    """Pydantic writes `Decimal` as a number or else a string."""
    return (
        [shape.kind for shape in shapes] == ["number", "string"]
        and all(shape.values is None for shape in shapes)
        and shapes[0].node.get("format", "decimal") == "decimal"
        and "format" not in shapes[1].node
        and (not isinstance(default, str) or is_decimal_text(default))
    )


def option_label(shape: Shape, tag: Json) -> str:
    title = text_of(shape.node, "optionTitle")
    if " " in title:  # Written for people. Otherwise it is the name of a class.
        return title
    if tag is not MISSING:
        return pretty_name(format_choice(tag))
    if values := [value for value in shape.values or () if value is not None]:
        return ", ".join(map(format_choice, values[:3])) + ("…" if len(values) > 3 else "")
    if is_file(shape.node):
        return "File"
    if title:
        return pretty_name(title)
    if names := list(dict.fromkeys(shape.node.get("required") or shape.node.get("properties", ()))):
        return ", ".join(map(pretty_name, names[:3]))
    if shape.node.get("format"):
        return pretty_name(text_of(shape.node, "format"))
    return _KIND_LABELS[shape.kind]


def conditional_properties(node: Node) -> Node:
    """Properties that only a condition names. They get optional fields, so it can be met."""
    dependent = dict_at(node, "dependentSchemas") or dict_at(node, "dependencies")
    branches = [node.get("then"), node.get("else"), *dependent.values()]
    branches += dict_at(node, "dependentRequired").values()
    described: Node = {}
    demanded: list[Json] = []
    for branch in branches:
        if isinstance(branch, dict):
            described |= dict_at(branch, "properties")
            branch = branch.get("required")
        demanded += branch if isinstance(branch, list) else ()
    return described | {n: {} for n in demanded if isinstance(n, str) and n not in described}


def shared_notes(shapes: list[Shape]) -> Node:
    first = shapes[0].node if shapes else {}
    return {
        keyword: first[keyword]
        for keyword in ("default", "description")
        if keyword in first and all(s.node.get(keyword, MISSING) is first[keyword] for s in shapes)
    }


def text_of(node: Node, keyword: str) -> str:
    return text.strip() if isinstance(text := node.get(keyword), str) else ""
