"""Widgets that are typed into: text and numbers."""

import re
from contextlib import suppress
from datetime import tzinfo
from decimal import Decimal

from portal.schemaform.fields import JSON_INPUT, WRONG_KIND, Widget
from portal.schemaform.parsing import ask_which, read_decimal, read_json, two_readings, write_json
from portal.schemaform.state import MISSING, BoundField, FormData, Unreadable, lines_for
from portal.schemaform.wording import FORMATS, explain, format_number
from portal.web.invisible_text import reveal
from workflows.schemas import decimal_text
from workflows.validation.numbers import exact_number
from workflows.validation.values import Json

_SAFE_INTEGER = 2**53 - 1  # zod bounds every integer by this, which tells a reviewer nothing.
_NOT_WHOLE = "Enter a whole number."


class Input(Widget):
    """One input. While it still holds the text that was filled in, it gives back that value
    exactly, even where typing the same text would give another spelling of it."""

    format = ""

    def write(self, value: Json, zone: tzinfo) -> str | None:
        """The text that shows `value`, or None if it is another kind of value."""
        raise NotImplementedError

    def parse(self, text: str, data: FormData, bound: BoundField) -> Json:
        raise NotImplementedError

    def example(self, value: Json, zone: tzinfo) -> str | None:
        return self.write(value, zone)

    def describe(self, bound: BoundField) -> None:
        """Add the help and the attributes of the input."""

    def errors(self, value: Json) -> list[str]:
        errors = super().errors(value)
        if self.format in FORMATS and (advice := f"Enter {FORMATS[self.format]}.") in errors:
            return [advice]  # zod repeats a format as a pattern, which would say it again.
        return errors

    def fill(self, data: FormData, name: str, value: Json) -> int:
        text = self.write(value, data.zone)
        if text is None:
            return WRONG_KIND
        if re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text):  # Browsers alter these.
            JSON_INPUT.fill(data, name, value)
        else:
            data.put(name, text)
            data.put(f"{name}:was", write_json(value))
            with suppress(Unreadable):
                unused = BoundField(name, (), "")
                if text.strip() and repr(self.parse(text, data, unused)) == repr(value):
                    del data.entries[f"{name}:was"]
        return len(self.errors(value))

    def read(self, data: FormData, bound: BoundField) -> Json:
        bound.template = "input"
        bound.text = _newlines(data.get(bound.name))
        bound.show["type"] = "text"
        self.describe(bound)
        with suppress(Unreadable):
            if kept := bound.keep(data, "was"):
                value = read_json(kept)
                if self.write(value, data.zone) == bound.text:
                    return value
        try:
            return self.parse(bound.text, data, bound) if bound.text.strip() else MISSING
        except Unreadable as error:
            return bound.fail(str(error))


class Text(Input):
    empty = ""

    def __init__(
        self, rules: dict[str, Json], *, long: bool = False, decimal: bool = False
    ) -> None:
        self.rules = rules
        self.long = long
        self.decimal = decimal
        self.format = rules.get("format", "")

    def write(self, value: Json, zone: tzinfo) -> str | None:
        return _newlines(value) if isinstance(value, str) else None

    def parse(self, text: str, data: FormData, bound: BoundField) -> Json:
        if "\0" in text:
            raise Unreadable("This holds a NUL character, which cannot be kept. Type it again.")
        if "\n" in text.strip():  # Indentation means something here. Around one line it is a slip.
            return text
        text = text.strip()
        if "." in text and (readings := two_readings(text)) and self._is_for_numbers(text):
            meant = dict(zip(readings, (readings[0], text), strict=True))
            faults = {reading: self.errors(meant[reading]) for reading in meant}
            return meant[ask_which(data, bound, text, faults)]
        return text

    def _is_for_numbers(self, typed: str) -> bool:
        """Money often travels as text, which a pattern may keep free of letters."""
        return self.decimal or (
            "pattern" in self.rules and bool(self.errors(typed.replace(".", "a")))
        )

    def describe(self, bound: BoundField) -> None:
        if (lines := lines_for(bound.text)) > 1 or self.long:
            bound.show["lines"] = max(lines, 3)
        # Not type="email" or "url": browsers rewrite what those hold.
        bound.show["inputmode"] = {"email": "email", "uri": "url"}.get(self.format)
        bound.show["verbatim"] = bool(self.format or "pattern" in self.rules)
        if "maxLength" in self.rules:
            bound.hints.append(f"Up to {int(self.rules['maxLength']):,} characters.")
        if (revealed := reveal(bound.text)) != bound.text:
            bound.hints.append(f"This holds hidden characters: {revealed}")


class Confirmation(Text):
    """A constant that the reviewer confirms by typing it."""

    def __init__(self, phrase: str) -> None:
        super().__init__({})
        self.phrase = phrase
        self.prompt = f"Type {phrase} exactly as it is written here."

    def errors(self, value: Json) -> list[str]:
        return [] if value == self.phrase else [self.prompt]

    def describe(self, bound: BoundField) -> None:
        bound.show["verbatim"] = True
        bound.hints.append(f"Type {self.phrase} to confirm.")


class Number(Input):
    """`or_text` is for a decimal that may be stored as a string, which holds any precision."""

    prompt = "Enter a number."

    def __init__(self, rules: dict[str, Json], *, whole: bool, or_text: bool = False) -> None:
        self.rules = rules
        self.whole = whole
        self.or_text = or_text

    def write(self, value: Json, zone: tzinfo) -> str | None:
        if self.or_text and is_decimal_text(value):
            return str(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        return None if self.whole and value != int(value) else format_number(value)

    def parse(self, text: str, data: FormData, bound: BoundField) -> Json:
        number = self._typed(text, data, bound)
        value = exact_number(number)
        if self.whole and not isinstance(value, int):
            raise Unreadable(_NOT_WHOLE)
        if value is None and not self.or_text:
            raise Unreadable("This has too many digits to keep without rounding. Use at most 15.")
        return f"{number:f}" if value is None else value

    def _typed(self, text: str, data: FormData, bound: BoundField) -> Decimal:
        if readings := two_readings(text):
            text = ask_which(data, bound, text, {one: self._faults(one) for one in readings})
        return read_decimal(text)

    def _faults(self, reading: str) -> list[str]:
        if self.whole and "." in reading:
            return [_NOT_WHOLE]
        return self.errors(exact_number(Decimal(reading)))

    def errors(self, value: Json) -> list[str]:
        if not isinstance(value, str):
            return super().errors(value)
        return [explain((), error)[1] for error in decimal_text.faults(self.rules, value)]

    def describe(self, bound: BoundField) -> None:
        limits = [
            f"{words} {_grouped(self.rules[keyword])}"
            for keyword, words in _BOUNDS.items()
            if type(limit := self.rules.get(keyword)) in (int, float)
            and limit not in (_SAFE_INTEGER, -_SAFE_INTEGER)
        ]
        if limits:
            bound.hints.append(f"{' and '.join(limits).capitalize()}.")
        bound.show["narrow"] = bound.show["verbatim"] = True
        # A phone's number pad has no minus key.
        if max(self.rules.get("minimum", -1), self.rules.get("exclusiveMinimum", -1)) >= 0:
            bound.show["inputmode"] = "numeric" if self.whole else "decimal"


class ExactNumber(Number):
    """A `Decimal`. It is stored as text with the digits that were typed, so 12.50 is not 12.5."""

    def __init__(self, rules: dict[str, Json]) -> None:
        super().__init__(rules, whole=False, or_text=True)

    def parse(self, text: str, data: FormData, bound: BoundField) -> Json:
        return f"{self._typed(text, data, bound):f}"


_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "more than",
    "maximum": "at most",
    "exclusiveMaximum": "less than",
}


def _grouped(number: float) -> str:
    """Only from a million, where the commas cannot be taken for a decimal one."""
    text = format_number(number)
    return f"{Decimal(text):,}" if abs(number) >= 10**6 and "e" not in text else text


def is_decimal_text(value: Json) -> bool:
    pattern = r"[+-]?[0-9]{1,2000}(\.[0-9]{1,2000})?([eE][+-]?[0-9]{1,3})?"
    return isinstance(value, str) and bool(re.fullmatch(pattern, value))


def _newlines(text: str) -> str:
    """Browsers post every line break as CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
