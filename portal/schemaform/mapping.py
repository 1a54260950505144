"""Which widget each part of a schema gets."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial

from portal.schemaform.widgets.choices import Checkbox, Choice, Fixed, MultiChoice, ReadOnly
from portal.schemaform.widgets.containers import List, Map, Object, Tuple, Union
from portal.schemaform.widgets.dates import Date, DateTime, Duration, Time
from portal.schemaform.widgets.files import FilePicker
from portal.schemaform.widgets.text import Confirmation, ExactNumber, Number, Text, is_decimal_text
from portal.submissions.uploads import FormUploads
from workflows.inputs.uploads import is_file
from workflows.schemas.references import Node, References, list_at
from workflows.validation.values import Json, digest

from . import keywords
from .display import ValueFormatter
from .fields import JSON_INPUT, WRONG_KIND, Field, Widget
from .flattening import KEYWORDS_OF, Flattener, Recursive, Shape
from .keywords import text_of
from .state import MAX_FIELDS, MAX_ROWS, MISSING, Budget, FormData, token
from .wording import pretty_name

_MOST_LEVELS = 12
_MOST_EXAMPLES = 3
_LONGEST_EXAMPLE = 200
_TEMPORAL_INPUTS = {widget.format: widget for widget in (Date, DateTime, Duration, Time)}
_PROSE = re.compile(
    r"\b(body|comment|description|detail|explanation|feedback|instruction|justification|message"
    r"|note|reason|summary|text)s?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Place:
    """Where in the answer a schema stands."""

    label: str
    required: bool = True
    within: frozenset[int] = frozenset()
    level: int = 0
    fixed: frozenset[str] = frozenset()
    tag: str | None = None  # In an option of a union, the property that names the option.
    in_option: bool = False
    read_only: bool = False  # A property of an answer that is read-only as a whole.

    def child(self, shape: Shape, label: str, *, required: bool = True) -> "Place":
        return Place(label, required, shape.within, self.level + 1, in_option=self.in_option)


class Mapper:
    def __init__(self, root: Node, zone: tzinfo, uploads: FormUploads | None = None) -> None:
        self.uploads = uploads
        self.root = root
        self.zone = zone
        self.budget = Budget(5 * MAX_FIELDS)
        self.flattener = Flattener(References(root), self.budget)
        self.formatter = ValueFormatter(root, zone)

    def answer(self, fixed: frozenset[str]) -> Field:
        place = Place("Answer", within=frozenset({id(self.root)}), fixed=fixed)
        return self.field(self.root, place)

    def field(self, schema: Json, place: Place) -> Field:
        self.budget.spend(1)
        own = schema if isinstance(schema, dict) else {}
        # A title behind a $ref names a class, and would label "ship to" and "bill to" alike.
        place = replace(place, label=text_of(own, "title") or place.label)
        shapes = self._shapes(schema, place)
        nullable = any(None in (shape.values or ()) for shape in shapes)
        non_null = [s for s in shapes if s.values is None or any(v is not None for v in s.values)]
        # One option's default says nothing about which option to choose.
        notes = (non_null[0].node if len(non_null) == 1 else keywords.shared_notes(non_null)) | own
        default = notes.get("default", MISSING)
        if not non_null and nullable:
            given = place.required or default is None
            widget: Widget = Fixed(None) if given else Choice([(None, "")])
            nullable = False
        else:
            widget = self._widget(non_null, place, default, nullable)
        help_text = text_of(notes, "description") or text_of(notes, "optionHelp")
        field = Field(widget, place.label, help_text, place.required, nullable)
        if self._is_read_only(non_null, place, default):
            return self._read_only(field, schema, notes.get("default", notes.get("const", MISSING)))
        return self._with_default(self._with_examples(field, notes), default)

    def _is_read_only(self, shapes: list[Shape], place: Place, default: Json) -> bool:
        """An answer that is read-only as a whole keeps its fields, and each of them is."""
        marked = bool(shapes) and all(shape.node.get("readOnly") is True for shape in shapes)
        if place.level == 0:
            return marked and default is not MISSING and not isinstance(default, dict)
        return marked or place.read_only

    def _read_only(self, field: Field, schema: Json, default: Json) -> Field:
        plain = self._with_default(replace(field, required=False), default)
        widget = ReadOnly(plain, partial(self.formatter.format, [schema]))
        return replace(plain, widget=widget, required=field.required, nullable=False)

    def _with_examples(self, field: Field, node: Node) -> Field:
        listed = list_at(node, "examples")[:_MOST_EXAMPLES]
        texts = (field.widget.example(value, self.zone) for value in listed)
        field.examples = tuple(text for text in texts if text and len(text) <= _LONGEST_EXAMPLE)
        return field

    def _shapes(self, schema: Json, place: Place) -> list[Shape]:
        with suppress(Recursive):
            if place.level <= _MOST_LEVELS:
                return self.flattener.shapes(schema, place.within)
        return [Shape({}, place.within)]

    def _with_default(self, field: Field, default: Json) -> Field:
        """Pydantic does not check defaults, so `count: int = None` has one that cannot be sent."""
        if default is not MISSING:
            penalty = field.fill(FormData(self.zone, budget=self.budget), "", default)
            if penalty == 0 or (field.required and penalty < WRONG_KIND):
                field.default = default
        return field

    def _widget(self, shapes: list[Shape], place: Place, default: Json, nullable: bool) -> Widget:
        if not shapes or any(s.kind == "any" and s.values is None for s in shapes):
            return JSON_INPUT
        if all(shape.values is not None for shape in shapes):
            choices = [choice for choice in keywords.choices_of(shapes) if choice[0] is not None]
            return _pick(choices, place, default, nullable)
        if len(shapes) == 1:
            return self._plain(shapes[0], place)
        if keywords.is_decimal(shapes, default):
            rules = self._rules(shapes[0], KEYWORDS_OF["number"])
            if shapes[0].node.get("format") == "decimal":
                return ExactNumber(rules)
            return Number(rules, whole=False, or_text=True)
        return self._union(shapes, place)

    def _plain(self, shape: Shape, place: Place) -> Widget:
        if self.uploads and is_file(shape.node):
            return FilePicker(self.uploads)
        if shape.kind == "object":
            return self._object(shape, place)
        if shape.kind == "array":
            return self._array(shape, place)
        if shape.kind in ("integer", "number"):
            return Number(self._rules(shape, KEYWORDS_OF["number"]), whole=shape.kind == "integer")
        rules = self._rules(shape, KEYWORDS_OF["string"])
        if temporal := _TEMPORAL_INPUTS.get(rules.get("format", "")):
            return temporal(rules)
        prose = rules["maxLength"] >= 200 if "maxLength" in rules else _PROSE.search(place.label)
        long = bool(prose) and not {"format", "pattern"} & rules.keys()
        decimal = rules.get("format") == "decimal" or is_decimal_text(shape.node.get("default"))
        return Text(rules, long=long, decimal=decimal)

    def _rules(self, shape: Shape, wanted: tuple[str, ...]) -> Node:
        rules = {keyword: shape.node[keyword] for keyword in wanted if keyword in shape.node}
        if rules and "$schema" in self.root:
            rules["$schema"] = self.root["$schema"]
        return rules

    def _object(self, shape: Shape, place: Place) -> Widget:
        node = shape.node
        required = dict.fromkeys(node.get("required", ()))
        patterns = node.get("patternProperties", {})
        extra = node.get("additionalProperties")
        properties = dict(node.get("properties", {}))
        for name, schema in keywords.conditional_properties(node).items():
            properties.setdefault(name, schema)
        for name in required:
            properties.setdefault(name, {} if patterns else extra or {})
        all_read_only = place.level == 0 and node.get("readOnly") is True
        fields = {}
        for name, schema in properties.items():
            if name == place.tag:
                values = self._shapes(schema, place.child(shape, ""))[0].values or [None]
                fields[name] = Field(Fixed(values[0], shown=False), required=name in required)
                fields[name].default = values[0]
            elif schema is not False:
                child = place.child(shape, pretty_name(name), required=name in required)
                fields[name] = self.field(schema, replace(child, read_only=all_read_only))
        fields = {name: field for name, field in fields.items() if name not in place.fixed}

        names = {"allOf": [{"type": "string"}, node.get("propertyNames", {})]}
        values_schema = {} if patterns else extra or {}
        if len(patterns) == 1 and not extra:
            [(pattern, values_schema)] = patterns.items()
            names["allOf"].append({"pattern": pattern})
        key = self.field(names, replace(place.child(shape, "Name"), in_option=True))
        item = self.field(values_schema, place.child(shape, "Value"))
        # A bare {"type": "object"} is the answer of a gate that asks for nothing.
        bare = "properties" not in node and (place.level > 0 or "minProperties" in node)
        is_open = bool(patterns) or (extra is not False and (extra is not None or bare))
        free = 0 if _is_unset(item) or all_read_only else self._free(names, properties, place)
        if is_open and not properties and not place.fixed:
            return Map(key, item, self._rules(shape, ("minProperties", "maxProperties")), free)
        # Beside named fields, "anything else is allowed" is tolerance and not a question.
        asks = is_open and bool(patterns or (extra and extra is not True) or not properties)
        if "maxProperties" in node:
            free = min(free, int(node["maxProperties"]) - len(required))
        others = Map(key, item, {}, free, closed=not asks)
        unset = {name: replace(s, required=False) for name, s in fields.items() if _is_unset(s)}
        group = Object(fields | unset, others, place.fixed)
        group.needs_default = not required.keys().isdisjoint(unset)
        return group

    def _free(self, names: Json, taken: Node, place: Place) -> int:
        """How many names are left for a reviewer to add."""
        shapes = self._shapes(names, place)
        if any(shape.values is None for shape in shapes):
            return MAX_ROWS
        return len({name for name, _ in keywords.choices_of(shapes)} - taken.keys() - place.fixed)

    def _array(self, shape: Shape, place: Place) -> Widget:
        node = shape.node
        leading, rest = node.get("prefixItems"), node.get("items")
        if isinstance(rest, list):  # Draft-07's spelling of a tuple.
            leading, rest = rest, node.get("additionalItems")
        rules = self._rules(shape, ("minItems", "maxItems", "uniqueItems"))
        item_place = place.child(shape, "Item")
        if leading and isinstance(leading, list):
            least = node.get("minItems", len(leading))
            fields = [
                self.field(schema, place.child(shape, f"Item {index + 1}", required=index < least))
                for index, schema in enumerate(leading)
            ]
            more = node.get("maxItems", float("inf")) > len(leading) and rest is not False
            if more and (rest is not None or least > len(leading)):
                return Tuple(fields, List(self.field(rest, item_place), {}))
            return Tuple(fields, None)
        shapes = self._shapes(rest, item_place)
        if self.uploads and len(shapes) == 1 and is_file(shapes[0].node):
            return FilePicker(self.uploads, rules)
        is_listed = all(s.values is not None and s.kind != "boolean" for s in shapes)
        if shapes and is_listed and not self._is_read_only(shapes, item_place, MISSING):
            choices = keywords.choices_of(shapes)
            if len(choices) >= node.get("minItems", 0):
                return MultiChoice(choices, rules)
        item = self.field(rest, item_place)
        has_own = isinstance(item.widget, Object) and item.widget.needs_default
        is_locked = not shapes or _is_unset(item) or (has_own and node.get("default"))
        return List(item, rules, 0 if is_locked else MAX_ROWS)

    def _union(self, shapes: list[Shape], place: Place) -> Widget:
        tag, tags = self._tag(shapes, place)
        inner = replace(place, required=True, tag=tag, in_option=True)
        options: dict[str, Field] = {}
        for index, shape in enumerate(shapes):
            label = keywords.option_label(shape, tags[index] if tags else MISSING)
            if any(label == other.label for other in options.values()):
                label = f"{label} ({index + 1})"
            key = token(tags[index]) if tags and isinstance(tags[index], str) else f"={index}"
            widget = self._widget([shape], inner, MISSING, nullable=False)
            if isinstance(widget, Fixed | Checkbox):  # Choosing the option says it all.
                widget = Fixed(next(v for v in shape.values or () if v is not None), shown=False)
            field = Field(widget, label, text_of(shape.node, "optionHelp"))
            default = shape.node.get("default", MISSING)
            if shape.node.get("readOnly") is True and place.level:
                options[key] = self._read_only(field, shape.node, default)
            else:
                options[key] = self._with_default(self._with_examples(field, shape.node), default)
        return Union(options)

    def _tag(self, shapes: list[Shape], place: Place) -> tuple[str | None, list[Json]]:
        """The property that holds a different constant in each option, and those constants."""
        for name in shapes[0].node.get("properties", ()):
            tags: list[Json] = []
            for shape in shapes:
                schema = shape.node.get("properties", {}).get(name)
                found = self._shapes(schema, place.child(shape, ""))
                if shape.kind != "object" or len(found) != 1 or len(found[0].values or ()) != 1:
                    break
                tags += found[0].values or ()
            if len(set(map(digest, tags))) == len(shapes):
                return name, tags
        return None, []


def _is_unset(field: Field) -> bool:
    return isinstance(field.widget, ReadOnly) and field.default is MISSING


def _pick(choices: list[tuple[Json, str]], place: Place, default: Json, nullable: bool) -> Widget:
    values = [value for value, _ in choices]
    if nullable:
        return Choice(choices)
    if len(values) == 1 and default is not MISSING and digest(default) == digest(values[0]):
        return Fixed(values[0])
    if len(values) == 1 and place.required:
        if values[0] is True:
            return Checkbox(must=True)
        return Confirmation(values[0]) if _is_phrase(values[0], place) else Fixed(values[0])
    is_flag = len(values) == 2 and all(isinstance(v, bool) and not title for v, title in choices)
    return Checkbox() if is_flag and isinstance(default, bool) else Choice(choices)


def _is_phrase(value: Json, place: Place) -> bool:
    """Whether a required constant is there to be typed, and not merely to label the answer."""
    if not (isinstance(value, str) and value and value.isprintable() and value == value.strip()):
        return False
    if "confirm" in place.label.lower():
        return True
    return not place.in_option and place.label.lower() not in ("type", "kind", "version")
