"""What is wrong with a rule, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Problem:
    index: int | None  # Of the rule, from 0. None if it is about the whole policy.
    rule: str
    field: str  # Such as `when` or `require[0].groups`. Empty for the whole rule.
    message: str
    line: int | None = None  # Both count from 1, in the field's text.
    column: int | None = None
    is_warning: bool = False

    def __str__(self) -> str:
        if self.index is None:
            return self.message
        place = [f'Rule "{self.rule}"' if self.rule else f"Rule {self.index + 1}", self.field]
        if self.line:
            place.append(f"line {self.line}, column {self.column}")
        return f"{', '.join(filter(None, place))}: {self.message}"


class Mistake(ValueError):
    """A problem in one field, `at` so many characters into its text."""

    def __init__(self, message: str, at: int | None = None) -> None:
        super().__init__(message)
        self.at = at

    def place_in(self, text: str) -> tuple[int | None, int | None]:
        """Its line and column."""
        if self.at is None:
            return None, None
        return text.count("\n", 0, self.at) + 1, self.at - text.rfind("\n", 0, self.at)


def shown(text: str) -> str:
    """Someone's text, short and printable enough for a message."""
    return "".join(c if c.isprintable() else "?" for c in text[:60]) + "…" * (len(text) > 60)


def nearest(name: str, known: Iterable[str]) -> str:
    """The name that this is probably a misspelling of, or nothing."""
    by_folded = {other.casefold(): other for other in sorted(known)}
    close = get_close_matches(name[:200].casefold(), by_folded, n=1, cutoff=0.7)
    return by_folded[close[0]] if close else ""


def suggestion(name: str, known: Iterable[str]) -> str:
    meant = nearest(name, known)
    return f" Did you mean {shown(meant)}?" if meant else ""
