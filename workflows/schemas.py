"""Response schemas: which ones a gate may carry, and whether an answer fits one."""

import json
from functools import lru_cache
from itertools import islice
from urllib.parse import unquote

import jsonschema_rs

from . import limits
from .errors import InvalidAnswer, Unretainable
from .values import Json, Path, encode, error_text, pointer, retain

_WHAT = "The response schema"
_PROBLEMS_SHOWN = 50


def retain_schema(schema: object) -> dict[str, Json]:
    """Return the schema as it will be kept, or raise `Unretainable`."""
    if not isinstance(schema, dict):
        raise Unretainable(f"{_WHAT} must be a JSON object, not {type(schema).__name__}.")
    kept: dict[str, Json] = retain(schema, _WHAT, key_names=False)
    _validator(encode(kept))
    return kept


def problems(schema: dict[str, Json], answer: Json) -> list[tuple[Path, str]]:
    """Where and how an already retained `answer` breaks `schema`. No message quotes a value."""
    errors = _validator(encode(schema)).iter_errors(answer)
    return [(tuple(e.instance_path), e.message) for e in islice(errors, _PROBLEMS_SHOWN)]


def check_answer(schema: dict[str, Json], answer: Json) -> None:
    if found := problems(schema, answer):
        told = "; ".join(f"{pointer(path)}: {text}" if path else text for path, text in found[:5])
        raise InvalidAnswer(f"The answer does not fit the schema: {error_text(told)}.", found)


def resolve(root: dict[str, Json], reference: str) -> Json:
    """What a `$ref` such as `#/$defs/Address` points to. Raises `LookupError` for any other."""
    if reference != "#" and not reference.startswith("#/"):
        raise LookupError(reference)
    node: Json = root
    for part in unquote(reference).split("/")[1:]:
        if isinstance(node, list) and part.isdecimal():
            node = node[int(part)]
        elif isinstance(node, dict):
            node = node[part.replace("~1", "/").replace("~0", "~")]
        else:
            raise LookupError(reference)
    return node


def has_approved_flag(schema: dict[str, Json]) -> bool:
    """Whether the answer has a top-level boolean `approved`, which the decision then sets."""
    return any(
        _is_boolean(variant)
        for part in _parts(schema, schema, ("allOf",))
        for variant in _parts(
            schema, part.get("properties", {}).get("approved"), ("allOf", "anyOf", "oneOf")
        )
    )


def _is_boolean(node: dict[str, Json]) -> bool:
    kind = node.get("type")
    return (
        kind == "boolean"
        or (isinstance(kind, list) and "boolean" in kind)
        or isinstance(node.get("const"), bool)
    )


def _parts(root: dict[str, Json], start: Json, keywords: tuple[str, ...]) -> list[dict[str, Json]]:
    """`start` and the schemas that it reaches through `$ref` and `keywords`."""
    found: dict[int, dict[str, Json]] = {}
    waiting = [start]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = node
            waiting += [part for keyword in keywords for part in node.get(keyword, ())]
            if "$ref" in node:
                waiting.append(resolve(root, node["$ref"]))
    return list(found.values())


@lru_cache(maxsize=128)
def _validator(text: str) -> jsonschema_rs.Validator:
    schema = json.loads(text)
    _check_references(schema)
    try:
        return jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=True, mask="the value"
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = error_text(getattr(error, "message", error))[:300]
        raise Unretainable(f"{_WHAT} is not a valid JSON Schema: {reason}") from None


def _check_references(root: dict[str, Json]) -> None:
    """Refuse outside `$ref`s, and ones that multiply past the limit and would crash the library."""
    nodes = 0
    waiting: list[tuple[Json, frozenset[int]]] = [(root, frozenset({id(root)}))]
    while waiting:
        node, expanding = waiting.pop()
        nodes += 1
        if nodes > limits.SCHEMA_NODES:
            raise Unretainable(
                f"{_WHAT} is past the limit of {limits.SCHEMA_NODES:,} nodes with $refs expanded."
            )
        children = node.values() if isinstance(node, dict) else node
        waiting += [(child, expanding) for child in children if isinstance(child, dict | list)]
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            try:
                target = resolve(root, node["$ref"])
            except LookupError:
                raise Unretainable(
                    f"{_WHAT} has a $ref that does not point inside it. "
                    "Remote and file references are never fetched."
                ) from None
            if isinstance(target, dict) and id(target) not in expanding:
                waiting.append((target, expanding | {id(target)}))
