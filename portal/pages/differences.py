"""What differs between two values or two texts, found with bounded work."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import Match, SequenceMatcher
from itertools import accumulate, takewhile, zip_longest
from operator import eq
from typing import NamedTuple

from django.utils.safestring import SafeString

from portal.schemaform import MISSING
from workflows.inputs.uploads import is_stored
from workflows.validation.values import Json, is_same

from .readable import labels, mark_hidden, readable, truncate

_STEPS = 1_000_000  # For aligning all the lists and texts of one comparison.
_ROOM = 40_000  # Characters of HTML for one comparison, and then for one side of a change.
_SIDE = 4_000
_CHANGE_OVERHEAD = 400
_DEPTH = 8
_CONTEXT_LINES = 2
_CONTEXT_CHARACTERS = 60
_LONG_LINE = 300
_canonical = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


class Change(NamedTuple):
    """It has no `old` if it was added, and no `new` if removed. A text has only `lines`."""

    place: tuple[str, ...]
    old: SafeString | None = None
    new: SafeString | None = None
    lines: SafeString | None = None
    note: str = ""


@dataclass
class Comparison:
    """Unless it `is_complete`, there are differences that it had no room for."""

    changes: list[Change] = field(default_factory=list)
    # The paths of uploads that took the place of others, new to old.
    swapped: dict[str, str] = field(default_factory=dict)
    is_complete: bool = True
    steps: int = _STEPS
    room: int = _ROOM

    def compare(self, old: Json, new: Json, place: tuple[str, ...] = ()) -> None:
        """Add a change for each field or item that differs. Either value may be MISSING."""
        for where, was, now in self._differing(old, new, place):
            if self.room <= 0:
                self.is_complete = False
                return
            self.room -= _CHANGE_OVERHEAD
            note = ""
            if isinstance(was, str) and isinstance(now, str):
                if "\n" in was.strip() or "\n" in now.strip():
                    self.changes.append(Change(where, lines=self.lines(was, now)))
                    continue
                was, now = _near_the_change(was, now)
            elif is_stored(was) and is_stored(now):
                self.swapped[now["path"]] = was["path"]
                note = "with other content" if was["name"] == now["name"] else ""
            self.changes.append(Change(where, self._side(was), self._side(now), note=note))

    def lines(self, old: str, new: str) -> SafeString:
        """The lines that differ and a few around them, for a `<pre>`."""
        if old.endswith("\n") and new.endswith("\n"):
            old, new = old[:-1], new[:-1]
        parts = []
        for kind, sign, line in self._hunks(old.split("\n"), new.split("\n")):
            if self.room <= 0:
                self.is_complete = False
                break
            shown = truncate(line, _SIDE)
            self.is_complete &= shown == line
            text = mark_hidden(shown) + ("" if shown == line else "…")
            parts.append(f'<span class="line {kind}">{sign}{text}\n</span>')
            self.room -= len(parts[-1])
        return SafeString("".join(parts))

    def _side(self, value: Json) -> SafeString | None:
        if value is MISSING:
            return None
        shown = readable(value, _SIDE)
        self.room -= len(shown.html)
        self.is_complete &= shown.is_complete
        return shown.html

    def _differing(
        self, old: Json, new: Json, place: tuple[str, ...]
    ) -> Iterator[tuple[tuple[str, ...], Json, Json]]:
        if old is MISSING or new is MISSING:
            yield place, old, new
        elif old == new and is_same(old, new):
            return
        elif len(place) == _DEPTH or is_stored(old) or is_stored(new):
            yield place, old, new
        elif isinstance(old, dict) and isinstance(new, dict):
            keys = list(new | old)
            for key, label in zip(keys, labels(keys), strict=True):
                sides = old.get(key, MISSING), new.get(key, MISSING)
                yield from self._differing(*sides, (*place, truncate(label, 200)))
        elif isinstance(old, list) and isinstance(new, list):
            aligned = _Matcher(self, [*map(_canonical, old)], [*map(_canonical, new)])
            for tag, i, i_end, j, j_end in aligned.get_opcodes():
                pairs = zip_longest(old[i:i_end], new[j:j_end], fillvalue=MISSING)
                for n, (was, now) in enumerate(() if tag == "equal" else pairs, 1):
                    number = (i if now is MISSING else j) + n
                    yield from self._differing(was, now, (*place, f"item {number}"))
        else:
            yield place, old, new

    def _hunks(self, old: list[str], new: list[str]) -> Iterator[tuple[str, str, str]]:
        for group in _Matcher(self, old, new).get_grouped_opcodes(_CONTEXT_LINES):
            yield "hunk", "", f"From line {group[0][3] + 1:,}"
            for tag, i, i_end, j, j_end in group:
                was, now = old[i:i_end], new[j:j_end]
                if tag == "equal":
                    yield from (("same", "  ", _shortened(line)) for line in was)
                elif len(was) == len(now):  # Each line beside the one that it became.
                    for before, after in map(_near_the_change, was, now):
                        if before != after:
                            yield from (("removed", "- ", before), ("added", "+ ", after))
                else:
                    yield from (("removed", "- ", line) for line in was)
                    yield from (("added", "+ ", line) for line in now)


class _Matcher(SequenceMatcher[str]):
    """Aligning can take cubic time. Once the steps are spent, what is left counts as replaced."""

    def __init__(self, comparison: Comparison, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, old, new)
        self._comparison, self._old, self._new = comparison, old, new
        places: dict[str, list[int]] = vars(self)["b2j"]
        self._cost = [0, *accumulate(1 + len(places.get(item, ())) for item in old)]

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        """A shared start or end is taken first, which costs no steps."""
        assert ahi is not None and bhi is not None
        old, new = self._old.__getitem__, self._new.__getitem__
        ours, theirs = range(alo, ahi), range(blo, bhi)
        if size := _shared(map(old, ours), map(new, theirs)):
            return Match(alo, blo, size)
        if size := _shared(map(old, reversed(ours)), map(new, reversed(theirs))):
            return Match(ahi - size, bhi - size, size)
        cost = self._cost[ahi] - self._cost[alo]
        if cost > self._comparison.steps:
            return Match(alo, blo, 0)
        self._comparison.steps -= cost
        return super().find_longest_match(alo, ahi, blo, bhi)


def _near_the_change(old: str, new: str) -> tuple[str, str]:
    """Long texts without most of the start and the end that they share."""
    if max(len(old), len(new)) <= _LONG_LINE:
        return old, new
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    start, end = (max(0, shared - _CONTEXT_CHARACTERS) for shared in (start, end))
    before, after = "…" * bool(start), "…" * bool(end)
    old, new = (f"{before}{text[start : len(text) - end]}{after}" for text in (old, new))
    return old, new


def _shared(one: Iterable[str], other: Iterable[str]) -> int:
    """How many of their first items are equal."""
    return sum(takewhile(bool, map(eq, one, other)))


def _shortened(line: str) -> str:
    return line if len(line) <= _LONG_LINE else f"{line[:_LONG_LINE]}…"
