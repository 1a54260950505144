"""As in Django, a field is one place in the answer. It decides what a blank widget means."""

from dataclasses import dataclass, replace
from datetime import tzinfo

from portal.web.invisible_text import reveal
from workflows.schemas.validation import problems
from workflows.validation.values import Json, Path, digest, encode

from .parsing import ask_which, read_json, two_readings, write_json
from .state import INVALID, MISSING, BoundField, Budget, FormData, Unreadable, lines_for
from .wording import explain

# A value's penalty in a widget: 0 if it is valid, 1 for each rule it breaks, and this much
# if it is not that kind of value at all. A union shows a value in the option that suits it best.
WRONG_KIND = 1_000_000
_JSON_HINT = 'Written as JSON, such as "text", 12, true, [1, 2] or {"name": "value"}.'


class Widget:
    """Writes a value into a form's inputs, and reads it back."""

    empty: Json = MISSING  # The value that a blank widget shows, if it shows one.
    prompt = "Fill this in."
    weight = 1.0  # In fields, against the budget.
    rules: dict[str, Json] = {}  # The keywords that can be checked with no other part.

    def start(self, data: FormData, name: str, *, needed: bool) -> None:
        """Prepare the inputs when there is no value to show."""

    def fill(self, data: FormData, name: str, value: Json) -> int:
        """Show `value`, and return its penalty. Exactly `WRONG_KIND` shows nothing."""
        raise NotImplementedError

    def read(self, data: FormData, bound: BoundField) -> Json:
        """Set `bound` up for drawing. Return its value, `MISSING` if blank, or `INVALID`."""
        raise NotImplementedError

    def example(self, value: Json, zone: tzinfo) -> str | None:
        """What to type for `value`, if this is a widget that is typed into."""
        return None

    def errors(self, value: Json) -> list[str]:
        found = problems(self.rules, value) if self.rules else []
        return list(dict.fromkeys(explain(*problem)[1] for problem in found))


class JsonInput(Widget):
    """For a part that no other widget fits, or a value that its own widget cannot show."""

    def fill(self, data: FormData, name: str, value: Json) -> int:
        data.put(f"{name}:json", text := write_json(value))
        if two_readings(text):  # Left alone, it needs no question.
            data.put(f"{name}:was", text)
        return 0

    def example(self, value: Json, zone: tzinfo) -> str | None:
        return encode(value)

    def read(self, data: FormData, bound: BoundField) -> Json:
        bound.template = "json"
        bound.text = data.get(f"{bound.name}:json").replace("\r\n", "\n")
        bound.show["lines"] = max(lines_for(bound.text), 2)
        bound.hints.append(_JSON_HINT)
        try:
            value = read_json(bound.text) if bound.text.strip() else MISSING
            if bound.keep(data, "was") != bound.text and two_readings(bound.text):
                return read_json(ask_which(data, bound, bound.text, faults={}))
            return value
        except Unreadable as error:
            return bound.fail(str(error))


JSON_INPUT = JsonInput()


@dataclass
class Field:
    widget: Widget
    label: str = ""
    help: str = ""
    required: bool = True
    nullable: bool = False
    default: Json = MISSING
    examples: tuple[str, ...] = ()

    @property
    def blank(self) -> Json:
        """What a blank widget stores: a value, `MISSING` to leave it out, or `INVALID`.

        Where there is a default, blank never leaves the value out. The workflow would then use
        the default, which is the very thing that the reviewer cleared.
        """
        if not self.required and self.default is MISSING:
            return MISSING
        empty = self.widget.empty
        if self.nullable and not (isinstance(self.default, list | dict) and empty is not MISSING):
            return None
        if empty == "" and self.default is MISSING and self.widget.rules.get("minLength") != 0:
            return INVALID
        return INVALID if empty is MISSING else empty

    def start(self, data: FormData, name: str) -> None:
        if self.default is MISSING:
            data.budget.spend(1)
            self.widget.start(data, name, needed=self.required and not self.nullable)
        else:
            self.fill(replace(data, exact=False), name, self.default)

    def fill(self, data: FormData, name: str, value: Json) -> int:
        data.budget.spend(1)
        if value is MISSING:
            return self._fill_absent(data, name)
        is_null = value is None and self.nullable
        if is_null or (value in ("", [], {}) and value == self.widget.empty):
            self.widget.start(data, name, needed=False)
            if value != self.blank:
                data.put(f"{name}:blank", encode(value))
            return 0 if is_null else len(self.widget.errors(value))
        penalty = self.widget.fill(data, name, value)
        if penalty == WRONG_KIND:
            JSON_INPUT.fill(data, name, value)
            return WRONG_KIND + 1  # Shown now, so the parts around this one keep their widgets.
        return penalty

    def _fill_absent(self, data: FormData, name: str) -> int:
        if self.required or self.default is MISSING or not data.exact:
            self.start(data, name)
            return int(self.required and self.default is MISSING)
        # The default is what the workflow will use, so show it, and keep it out while it stands.
        data.put(f"{name}:absent", "1")
        return self.fill(data, name, self.default)

    def read(self, data: FormData, name: str, path: Path, label: str = "") -> BoundField:
        label = label or self.label
        data.budget.spend(self.widget.weight + (len(label) + len(self.help)) / 1_000)
        bound = BoundField(name, path, reveal(label), reveal(self.help))
        bound.optional = self.blank is MISSING or self.blank is None
        bound.examples = list(self.examples)
        widget = JSON_INPUT if f"{name}:json" in data else self.widget
        value = widget.read(data, bound)
        if self.examples:  # Last, with no full stop that could pass for a part of one.
            bound.hints.append(reveal(f"Such as {' or '.join(self.examples)}"))
        shown_blank = self._shown_blank(data, bound)
        if value is MISSING and (value := shown_blank) is INVALID:
            bound.fail(widget.prompt)
        if errors := _errors(widget, value, data.budget):
            value = bound.fail(*([widget.prompt] if value == "" else errors))
        if bound.keep(data, "absent") and same(value, self.default):
            value = MISSING
        bound.value = value
        return bound

    def _shown_blank(self, data: FormData, bound: BoundField) -> Json:
        """Null, "" and [] all look blank. The one that was filled in is the one that is kept."""
        kept = bound.keep(data, "blank")
        if kept == "null" and self.nullable:
            return None
        if self.widget.empty is not MISSING and kept == encode(self.widget.empty):
            return self.widget.empty
        return self.blank


def _errors(widget: Widget, value: Json, budget: Budget) -> list[str]:
    has_pattern = "pattern" in widget.rules
    if value in (MISSING, INVALID, None) or (has_pattern and not budget.mismatches):
        return []
    errors = widget.errors(value)
    budget.mismatches -= bool(has_pattern and errors)
    return errors


def same(one: Json, other: Json) -> bool:
    if any(value is MISSING or value is INVALID for value in (one, other)):
        return False
    return digest(one) == digest(other)
