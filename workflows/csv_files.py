"""CSV as spreadsheets save it in any locale, read one way for workflows and for reviewers."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

# In the order that settles a tie, since a comma may be part of any number.
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_ONE_COLUMN = "\uffff"  # Not a character.
_DECLARED = re.compile(r'"?sep=([^"\r\n])"?[\t;,]*(\r\n?|\n|$)', re.IGNORECASE)
# Neither a decimal comma nor one in a sentence.
_SEPARATING_COMMA = re.compile(r"(?<!\d),(?! )|,(?![\d ])")
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**16


class Table:
    """Every cell is text, exactly as it was saved."""

    def __init__(self, text: str) -> None:
        declared = _DECLARED.match(text)
        self._text = text[declared.end() :] if declared else text
        self._lines_skipped = int(bool(declared))
        self.separator = declared[1] if declared else _separator(text[:_SAMPLE_CHARACTERS])

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds anything, and its number in a spreadsheet. Raises `ValueError`."""
        reader = _reader(self._text, self.separator or _ONE_COLUMN, strict=True)
        read = 0
        try:
            for number, row in enumerate(reader, 1):
                read = reader.line_num
                if _holds_anything(row):
                    yield number, row
        except csv.Error as error:
            fault = "a cell that begins with a quote and does not end with one"
            if "limit" in str(error):
                fault = f"an unclosed quote, or a cell over {csv.field_size_limit():,} characters"
            raise ValueError(f"Line {read + self._lines_skipped + 1:,} has {fault}.") from None


def _reader(text: str, separator: str, *, strict: bool = False) -> Any:
    """In a file that is typed as `a, b`, the space belongs to the separator."""
    lines = io.StringIO(text, newline="")
    first = lines.readline()
    lines.seek(0)
    is_spaced = 0 < first.count(separator) == first.count(f"{separator} ")
    return csv.reader(lines, delimiter=separator, skipinitialspace=is_spaced, strict=strict)


def _holds_anything(row: list[str]) -> bool:
    return bool("".join(row).strip(" \t"))


def _separator(sample: str) -> str:
    """Empty if there is one column. `csv.Sniffer` takes decimal commas for separators."""
    scores = {separator: _score(sample, separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if any(scores[best][:3]) else ""


def _score(sample: str, separator: str) -> tuple[bool, int, bool, int]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(filter(_holds_anything, _reader(sample, separator)), _SAMPLE_ROWS))
    if len(sample) == _SAMPLE_CHARACTERS and 1 < len(rows) < _SAMPLE_ROWS:
        rows.pop()  # It was cut short.
    split = [row for row in rows if len(row) > 1]
    if 4 * len(split) < len(rows) or not split:
        return False, 0, False, 0
    is_even = len(set(map(len, rows))) == 1
    clear = sum(separator != "," or bool(_SEPARATING_COMMA.search(",".join(r))) for r in split)
    stray_quotes = sum(cell.count('"') for row in rows for cell in row)
    return is_even and clear > 0, clear, is_even, -stray_quotes
