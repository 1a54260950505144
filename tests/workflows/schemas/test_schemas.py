import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sampling import examples
from workflows.errors import InvalidAnswer, Unretainable
from workflows.schemas.answers import check_answer
from workflows.schemas.references import References
from workflows.schemas.validation import has_approved_flag, problems, validate_schema

SAMPLES = sorted((Path(__file__).parents[2] / "samples" / "schemas").glob("*.json"))
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
INTEGER = {"type": "integer"}
FLAG = {"properties": {"approved": {"type": "boolean"}}}
OUTSIDE = {"$ref": "file:///nowhere.json"}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_generated_schemas_take_their_valid_answer_and_refuse_the_other(path):
    sample = json.loads(path.read_text(encoding="utf-8"))
    schema = validate_schema(sample["schema"])
    assert json.dumps(schema) == json.dumps(sample["schema"])
    assert problems(schema, sample["valid"]) == []
    if "invalid" in sample:
        with pytest.raises(InvalidAnswer):
            check_answer(schema, sample["invalid"])


LEGITIMATE = {
    "property named $ref": ({"properties": {"$ref": INTEGER}}, {"$ref": 1}, {"$ref": "#"}),
    "properties named as keywords": (
        {"properties": {"default": {"$ref": "#/properties/$id"}, "$id": INTEGER, "$schema": {}}},
        {"default": 1},
        {"default": "a"},
    ),
    "$ref in data": (
        {"const": OUTSIDE, "default": OUTSIDE, "enum": [OUTSIDE], "examples": [OUTSIDE]},
        OUTSIDE,
        {},
    ),
    "anchor": ({"$ref": "#n", "$defs": {"a": {"$anchor": "n", **INTEGER}}}, 1, "a"),
    "escaped pointer": ({"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": INTEGER}}, 1, "a"),
    "openapi layout": ({"$ref": "#/components/N", "components": {"N": INTEGER}}, 1, "a"),
    "bundled": (
        {
            "$id": "https://shop.invalid/order",
            "$ref": "line",
            "$defs": {"l": {"$id": "line", "$ref": "#/$defs/n", "$defs": {"n": INTEGER}}},
        },
        1,
        "a",
    ),
    "urn": ({"$id": "urn:shop:a", "$ref": "urn:shop:a#/$defs/n", "$defs": {"n": INTEGER}}, 1, "a"),
    "dynamic": (
        {"$dynamicAnchor": "t", "type": "array", "items": {"$dynamicRef": "#t"}},
        [[]],
        [[1]],
    ),
    "draft 4": (
        {
            "$schema": DRAFT_4,
            "items": {"$ref": "#n"},
            "definitions": {"a": {"id": "#n", "minimum": 1, "exclusiveMinimum": True}},
        },
        [2],
        [1],
    ),
    "draft 6": ({"$schema": "http://json-schema.org/draft-06/schema#", "const": 1}, 1, 2),
    "draft 7": (
        {"$schema": DRAFT_7, "items": [INTEGER], "dependencies": {"a": ["b"]}},
        [1, "a"],
        {"a": 1},
    ),
    "draft 2019-09": (
        {
            "$schema": DRAFT_2019,
            "$recursiveAnchor": True,
            "type": "array",
            "items": {"$recursiveRef": "#"},
        },
        [[]],
        [[1]],
    ),
    "unevaluated": ({"allOf": [FLAG], "unevaluatedProperties": False}, {}, {"a": 1}),
    "lookahead": ({"pattern": r"^(?!0+$)\d+$"}, "10", "00"),
    "letters": ({"pattern": r"^\p{L}{1,64}$"}, "Größe", "1"),
    "cents": ({"multipleOf": 0.01}, 19.99, 19.999),
    "64 bits": ({"type": "integer", "maximum": 2**64 - 1}, 2**64 - 1, 2**64),
    "past 64 bits": ({"const": 10**40}, 10**40, 10**40 + 1),
    "huge multiple": ({"multipleOf": 10**2000}, 10**4299, 10**4299 + 1),
    "NUL": ({"enum": ["a\0\n\u2028"]}, "a\0\n\u2028", "a"),
    "null": ({"type": "null"}, None, False),
}


@pytest.mark.parametrize(("schema", "good", "bad"), LEGITIMATE.values(), ids=LEGITIMATE)
def test_a_legitimate_schema_is_kept_and_enforced(schema, good, bad):
    assert validate_schema(schema) == schema
    assert problems(schema, good) == []
    assert problems(schema, bad)
    assert has_approved_flag(schema) is (FLAG in schema.get("allOf", ()))


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (True, "must be a JSON object, not bool"),
        ([], "must be a JSON object, not list"),
        ({"properties": {"a": {"type": "text"}}}, "not a valid JSON Schema: properties.a.type"),
        ({"properties": [], "allOf": 1}, "not a valid JSON Schema"),
        ({"pattern": "("}, "not a valid JSON Schema"),
        ({"$ref": 1}, "not a valid JSON Schema"),
        ({"$id": "http://["}, "not a valid JSON Schema"),
        ({"$ref": "#/$defs/missing"}, "does not point inside"),
        ({"$ref": "#/allOf/" + "9" * 5000, "allOf": [{}]}, "does not point inside"),
        ({"$ref": "#/title", "title": "a"}, "not a schema"),
        ({"title": "\ud800"}, "lone surrogate"),
    ],
    ids=range(11),
)
def test_a_faulty_schema_is_refused_with_the_cause(schema, cause):
    with pytest.raises(Unretainable, match=cause):
        validate_schema(schema)


def test_nothing_outside_a_schema_is_fetched(tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    (tmp_path / "schema.json").write_text("{}")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/schema.json"
        try:
            for address in (url, (tmp_path / "schema.json").as_uri()):
                for schema in (
                    {"$ref": address},
                    {"$dynamicRef": address},
                    {"$schema": address},
                    {"$id": address, "items": {"$ref": "other.json"}},
                    {"$defs": {"unused": {"$ref": address}}},
                    {"items": {"$id": "a", "$schema": address}},
                    {"$ref": "#/default", "default": {"$ref": address}},
                ):
                    with pytest.raises(Unretainable, match="never fetched"):
                        validate_schema(schema)
            assert problems(validate_schema({"$id": url, "items": {"$ref": url}}), [[]]) == []
        finally:
            server.shutdown()
    assert asked == []


def test_problems_name_each_place_in_small_and_large_answers_alike():
    schema = {"properties": {"n": {"minimum": 5}, "on": {"items": {"format": "date"}}}}
    answer = {"n": 4, "on": ["soon"]}
    expected = [
        (("n",), "the value is less than the minimum of 5"),
        (("on", 0), 'the value is not a "date", such as 2026-03-01'),
    ]
    assert problems(schema, answer) == expected
    assert problems(schema, answer | {"note": "a" * 20_000}) == expected
    with pytest.raises(InvalidAnswer, match=r"n: .* minimum of 5; on\[0\]: "):
        check_answer(schema, answer)


def test_an_answer_that_is_not_json_is_a_problem_and_not_a_crash():
    assert problems({}, {1}) == [((), "the value is not JSON: it holds a value of type set")]


def test_an_everyday_schema_starts_no_process(monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    for path in SAMPLES:
        if not path.stem.startswith("recursive"):
            sample = json.loads(path.read_text(encoding="utf-8"))
            assert (
                problems(validate_schema(sample["schema"] | {"title": "a"}), sample["valid"]) == []
            )


def test_a_remembered_schema_is_not_shared_with_its_callers():
    validate_schema({"enum": [1]})["enum"].append(2)
    assert validate_schema({"enum": [1]}) == {"enum": [1]}
    assert problems({"enum": [1]}, 2)
    assert problems({"enum": [True]}, 1)


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (FLAG, True),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [FLAG]}}}, True),
        ({"$ref": "#a", "$defs": {"a": {"$anchor": "a", **FLAG}}}, True),
        ({"properties": {"approved": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}}}, True),
        ({"properties": {"approved": {"type": ["boolean", "null"]}}}, True),
        ({"properties": {"approved": {"enum": [True, False]}}}, True),
        ({"oneOf": [{"properties": {"approved": {"const": c}}} for c in (True, False)]}, True),
        ({"anyOf": [FLAG, INTEGER]}, False),
        ({"properties": {"approved": {"type": "string"}}}, False),
        ({"properties": {"approved": True}}, False),
        ({"properties": {"inner": FLAG}}, False),
        ({}, False),
    ],
)
def test_the_approved_flag_is_found_however_it_is_written(schema, expected):
    assert has_approved_flag(validate_schema(schema)) is expected


def test_following_finds_what_is_inside_and_raises_lookup_error_for_the_rest():
    named = {"$anchor": "n"}
    schema = {"allOf": [named], "title": "a"}
    follow = References(schema).follow
    assert follow("#", schema) is schema
    assert follow("#/allOf/0", schema) is follow("#n", schema) is named
    for reference in ("#m", "#/allOf/1", "#/allOf/-1", "#/title/0", "a.json", "//["):
        with pytest.raises(LookupError):
            follow(reference, schema)
    with pytest.raises(LookupError):
        References({}).follow("#n", {})


_keywords = st.sampled_from(
    [
        *("$ref", "$id", "$anchor", "$dynamicRef", "$defs", "allOf", "anyOf", "oneOf", "items"),
        *("properties", "approved", "type", "const", "default", "enum"),
    ]
)
_leaves = st.sampled_from(["#", "#/$defs", "#/default", "#a", "a", "boolean", True, None, 1, {}])
_parts = st.recursive(
    _leaves,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_keywords, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=examples(80))
@given(st.dictionaries(_keywords, _parts, max_size=3), _parts)
def test_any_schema_is_either_refused_or_usable(schema, answer):
    try:
        kept = validate_schema(schema)
    except Unretainable as refusal:
        assert str(refusal).startswith("The response schema")
    else:
        assert isinstance(has_approved_flag(kept), bool)
        assert all(message for _, message in problems(kept, answer))
