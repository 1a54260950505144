"""Response schemas: which ones a gate may carry, and whether an answer fits one."""

import re
from functools import lru_cache

from workflows.errors import Unretainable
from workflows.validation import values
from workflows.validation.values import Json, Problems, encode, validate_for_storage

from . import validator
from .references import WHAT, Node, References, dict_at, list_at
from .sandbox import SMALL_SCHEMA, Checker, OverBudget

_DRAFTS = re.compile(r"https?://json-schema\.org/(draft-0[467]/|draft/20(19-09|20-12)/)?schema#?")
_MESSAGE_CHARACTERS = 300


def validate_schema(schema: object) -> dict[str, Json]:
    """Return the schema as it will be kept, or raise `Unretainable`."""
    if not isinstance(schema, dict):
        raise Unretainable(f"{WHAT} must be a JSON object, not {type(schema).__name__}.")
    kept: dict[str, Json] = values.as_json(schema, WHAT)
    checker = _cached(encode(kept))
    if not checker.accepted:
        _check_new(kept, checker)
        checker.accepted = True
    return kept


def problems(schema: dict[str, Json], answer: Json) -> Problems:
    """Where and how `answer` breaks a retained `schema`. No message quotes a value or a secret."""
    checker = _cached(encode(schema))
    try:
        return _safe(checker.answer_problems(values.as_json(answer, "the value")))
    except OverBudget as error:
        return [((), f"the value {error}")]
    except Unretainable as error:
        return [((), str(error).removesuffix("."))]


def has_approved_flag(schema: dict[str, Json]) -> bool:
    """Whether the answer has a top-level boolean `approved`, which the decision then sets.

    A union has it if every one of its variants does.
    """
    references = References(schema)
    return _declares_flag(references, schema) or any(
        variants and all(_declares_flag(references, variant) for variant in variants)
        for part in _parts(references, [schema], ("allOf",))
        for variants in (list_at(part, "anyOf"), list_at(part, "oneOf"))
    )


def _declares_flag(references: References, start: Json) -> bool:
    flags = [
        dict_at(part, "properties").get("approved")
        for part in _parts(references, [start], ("allOf",))
    ]
    return any(map(_is_boolean, _parts(references, flags, ("allOf", "anyOf", "oneOf"))))


def _is_boolean(node: Node) -> bool:
    choices = [node["const"]] if "const" in node else list_at(node, "enum")
    return (
        node.get("type") == "boolean"
        or "boolean" in list_at(node, "type")
        or any(isinstance(choice, bool) for choice in choices)
    )


def _parts(references: References, waiting: list[Json], keywords: tuple[str, ...]) -> list[Node]:
    """The schemas in `waiting`, and those that they reach through `$ref` and `keywords`."""
    found: dict[int, Node] = {}
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = node
            waiting += [part for keyword in keywords for part in list_at(node, keyword)]
            if isinstance(node.get("$ref"), str):
                waiting.append(references.follow(node["$ref"], node))
    return list(found.values())


def _safe(found: validator.Report) -> Problems:
    return [
        (values.safe_path(tuple(path)), values.error_text(text)[:_MESSAGE_CHARACTERS])
        for path, text in found
    ]


def summarize(found: Problems, most: int = 5) -> str:
    return "; ".join(f"{values.pointer(at)}: {text}" if at else text for at, text in found[:most])


def _check_new(schema: Node, checker: Checker) -> None:
    """The checks for a new schema. One that is already retained never meets them again."""
    validate_for_storage(schema, WHAT, key_names=False)
    for node in References(schema).nodes:
        _screen_presets(node)
        if not _DRAFTS.fullmatch(str(node.get("$schema", "http://json-schema.org/schema"))):
            raise Unretainable(
                f"{WHAT} has a $schema that is not draft 4, 6, 7, 2019-09 or 2020-12. "
                "Other meta-schemas are never fetched."
            )
    try:
        found = _safe(checker.schema_problems())
    except OverBudget as error:
        raise Unretainable(f"{WHAT} {error}.") from None
    if found:
        raise Unretainable(f"{WHAT} is not a valid JSON Schema: {summarize(found)}.")


def _screen_presets(node: Node) -> None:
    """A schema may describe a `password`, but what it fills in is a value like any other."""
    for keyword in ("default", "const"):
        if isinstance(node.get(keyword), dict | list):
            validate_for_storage(node[keyword], f"{WHAT}'s {keyword}")
        presets = {
            name: field[keyword]
            for name, field in dict_at(node, "properties").items()
            if isinstance(field, dict) and isinstance(field.get(keyword), str)
        }
        validate_for_storage(presets, f"{WHAT}'s {keyword}")


# So that a schema is not examined again at every gate. There are two caches, so that together
# they hold at most 10 Mi characters of schema.
_small = lru_cache(maxsize=128)(Checker)
_large = lru_cache(maxsize=8)(Checker)


def _cached(text: str) -> Checker:
    return _small(text) if len(text) <= SMALL_SCHEMA else _large(text)
