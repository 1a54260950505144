"""What the rule's form and its rows share: named entries, each of which may have an error."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from django.http import QueryDict
from django.utils.html import format_html
from django.utils.safestring import SafeString

from portal.schemaform.state import Unreadable

T = TypeVar("T")

# The option for a name that the pickers do not offer.
OTHER = "(other)"


class Entry(NamedTuple):
    name: str
    value: str
    error: str
    has_focus: bool

    @property
    def attributes(self) -> SafeString:
        html = format_html('id="{0}" name="{0}"', self.name)
        if self.error:
            html += format_html(' aria-invalid="true" aria-describedby="{}-error"', self.name)
        return html + SafeString(" autofocus" if self.has_focus else "")


class Entries:
    """Bound to what was posted, which is never lost, whatever it holds."""

    def __init__(self, entries: QueryDict) -> None:
        self.entries = entries.copy()
        # By the entry's name. The empty name is for the whole form.
        self.errors: dict[str, str] = {}
        self.focus = ""

    def text(self, name: str) -> str:
        return self.entries.get(name, "").replace("\r\n", "\n")

    def entry(self, name: str) -> Entry:
        focus = self.focus or next(iter(self.errors), "")
        return Entry(name, self.text(name), self.errors.get(name, ""), name == focus)

    def read(self, name: str, reader: Callable[[str], T]) -> T | None:
        try:
            return reader(self.text(name))
        except Unreadable as error:
            self.errors.setdefault(name, str(error))
            return None

    def required(self, name: str, prompt: str) -> str:
        if not (text := self.text(name).strip()):
            self.errors.setdefault(name, prompt)
        return text

    def rows(self, kind: str) -> list[str]:
        """A row keeps its name, such as `if3`, when others are removed."""
        return list(dict.fromkeys(self.entries.getlist(kind)))

    def add_row(self, kind: str, **texts: str) -> str:
        taken = self.entries.getlist(kind)
        row = next(name for n in range(len(taken) + 1) if (name := f"{kind}{n}") not in taken)
        self.entries.appendlist(kind, row)
        for part, text in texts.items():
            self.entries[f"{row}-{part}"] = text
        return row

    def remove_row(self, kind: str, row: str) -> None:
        self.entries.setlist(kind, [other for other in self.rows(kind) if other != row])
        for name in [name for name in self.entries if name.startswith(f"{row}-")]:
            del self.entries[name]
