"""The state of a form: the text in its inputs, and the bound fields drawn from that text."""

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from enum import Enum
from typing import Any

from portal.web.invisible_text import reveal
from workflows.validation.values import Path

from .wording import by_example

MAX_FIELDS = 2_000  # Each posts at most four inputs, and Django accepts 10,000.
MAX_ROWS = 200
_LINE = 28  # Characters that an input is sure to show on a phone.


class NoValue(Enum):
    MISSING = "missing"  # No value, which is not the same as null.
    INVALID = "invalid"  # What was entered cannot be read, and its field says why.


MISSING = NoValue.MISSING
INVALID = NoValue.INVALID


class Unreadable(Exception):
    """Typed text that gives no value. The message is for the person who typed it."""


class TooLarge(Exception):
    """The form would have more fields than one page can carry."""


@dataclass
class Budget:
    """Bounds work, in fields, since rows and unions multiply whatever they hold."""

    left: float = MAX_FIELDS
    mismatches: int = 50  # A pattern can be slow to fail, so only so many are tried one by one.

    def spend(self, fields: float) -> None:
        self.left -= fields
        if self.left < 0:
            raise TooLarge


@dataclass
class FormData:
    """What the inputs hold, by name. Prefilled and posted forms are read from it alike."""

    zone: tzinfo
    entries: dict[str, list[str]] = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    exact: bool = False  # Filling in an earlier answer, which must read back unchanged.
    edit: str = ""  # The add or remove button that was pressed.

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def get(self, name: str) -> str:
        return (self.entries.get(name) or [""])[-1]

    def put(self, name: str, text: str) -> None:
        self.budget.spend(len(text) / 1_000)
        self.entries[name] = [text]

    def scratch(self) -> "FormData":
        return replace(self, entries={})


@dataclass
class Option:
    key: str
    label: str
    chosen: bool = False
    panel: "BoundField | None" = None


@dataclass
class BoundField:
    """A field or group with its data, as the templates draw it. `name` is also its element's id."""

    name: str
    path: Path
    label: str
    help: str = ""
    optional: bool = False
    template: str = ""
    value: Any = MISSING
    text: str = ""
    hints: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    hidden: dict[str, str] = field(default_factory=dict)
    options: list[Option] = field(default_factory=list)
    children: list["BoundField"] = field(default_factory=list)
    show: dict[str, Any] = field(default_factory=dict)  # What only its own template needs.
    takes_input: bool = True
    counts: bool = True  # False within an option that is not chosen.
    focus: bool = False
    always_fails: bool = False  # Its errors are shown even while rows are being added.

    def fail(self, *messages: str) -> NoValue:
        self.errors += (reveal(by_example(message, self.examples)) for message in messages)
        return INVALID

    def keep(self, data: FormData, suffix: str) -> str | None:
        """Read one of this field's hidden inputs, and carry it over to the next page."""
        name = f"{self.name}:{suffix}"
        if name not in data:
            return None
        self.hidden[name] = data.get(name)
        return self.hidden[name]

    def walk(self) -> Iterator["BoundField"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def ignore(self) -> None:
        for bound in self.walk():
            bound.counts = False
            bound.errors.clear()

    @property
    def template_name(self) -> str:
        return f"schemaform/{self.template}.html"

    @property
    def described_by(self) -> str:
        notes = {"help": self.help or self.hints, "error": self.errors}
        return " ".join(f"{self.name}:{kind}" for kind, present in notes.items() if present)


def lines_for(text: str) -> int:
    """The height that shows all of `text`. What is out of view could be approved unseen."""
    return sum(max(1, math.ceil(len(line) / _LINE)) for line in text.split("\n"))


def token(text: str) -> str:
    """`text` as a short piece of an input's name or value. Different texts never share one."""
    if len(text) > 60:
        return "~~" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return re.sub(r"[^A-Za-z0-9_-]", lambda odd: f"~{ord(odd[0]):x}~", text)
