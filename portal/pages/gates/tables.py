"""A CSV file as a reviewer reads it: a table of all its rows, or of its first and its last."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from django.utils.safestring import SafeString

from portal.pages.readable import mark_hidden, truncate
from workflows.csv_files import SEPARATORS, Table

# Rows, and characters of HTML. Totals come last, so the end is always shown.
_START = (200, 80_000)
_END = (10, 20_000)
_COLUMNS = 50
_CELL_CHARACTERS = 500
_UNWRAPPED_CHARACTERS = 30
_CUT = '<span class="cut">{:,} more characters</span>'


class Row(NamedTuple):
    number: int
    cells: SafeString


@dataclass(frozen=True)
class TablePreview:
    separator: str
    rows: int
    columns: int
    width: int  # How many of them are shown.
    start: list[Row]
    end: list[Row]

    @property
    def rows_left_out(self) -> int:
        return self.rows - len(self.start) - len(self.end)

    @property
    def columns_left_out(self) -> int:
        return self.columns - self.width

    @property
    def is_complete(self) -> bool:
        is_cut = any('class="cut"' in row.cells for row in self.start + self.end)
        return not (is_cut or self.rows_left_out or self.columns_left_out)


def table_preview(text: str) -> TablePreview:
    """Raises `ValueError` if it is not valid CSV."""
    table = Table(text)
    first: list[tuple[int, list[str]]] = []
    last: deque[tuple[int, list[str]]] = deque(maxlen=_END[0])
    rows = columns = 0
    for row in table.rows():
        rows += 1
        columns = max(columns, len(row[1]))
        last.append(row)
        if rows <= _START[0]:
            first.append(row)
    width = min(columns, _COLUMNS)
    start = _drawn(first, width, _START[1], heading=True)
    end = _drawn((row for row in reversed(last) if row[0] > start[-1].number), width, _END[1])
    separator = SEPARATORS.get(table.separator, table.separator)
    return TablePreview(separator, rows, columns, width, start, end[::-1])


def _drawn(
    rows: Iterable[tuple[int, list[str]]], width: int, room: int, *, heading: bool = False
) -> list[Row]:
    drawn: list[Row] = []
    for number, cells in rows:
        tag = "th" if heading and not drawn else "td"
        html = "".join(_cell(tag, text) for text in (cells + [""] * width)[:width])
        drawn.append(Row(number, SafeString(html)))
        if (room := room - len(html)) < 0:
            break
    return drawn


def _cell(tag: str, text: str) -> str:
    shown = truncate(text, _CELL_CHARACTERS)
    cut = _CUT.format(len(text) - len(shown)) if shown != text else ""
    wrapping = ' class="wraps"' if len(text) > _UNWRAPPED_CHARACTERS else ""
    return f"<{tag}{wrapping}>{mark_hidden(shown)}{cut}</{tag}>"
