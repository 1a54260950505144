"""Writing exported records as CSV or JSON Lines, and reading the heads back from either."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from workflows.errors import InvalidInput
from workflows.validation.values import Json, encode

from .content import Record
from .verify import Head

COLUMNS = (
    *("record", "at", "workflow", "runId", "seq", "kind", "actor", "subject", "approvalId"),
    *("requestedBy", "title", "shown", "answer", "comment", "connector", "arguments"),
    *("detail", "keyId", "hash", "rule", "standsFor", "problem"),
)
_JSON_COLUMNS = {"shown", "answer", "arguments", "detail"}
# Excel holds 32,767 UTF-16 units in a cell and spills the rest, unquoted, into new ones.
CELL_UNITS = 32_000
_CUT = " [cut: JSON Lines has the whole value]"

_FORMULA = r"""[ "]*+[=+\-@\uff1d\uff0b\uff0d\uff20]"""
# Where a cell would start if the spreadsheet split at semicolons or tabs instead.
_BREAK_BEFORE_FORMULA = re.compile(rf"[;\t\r\n](?={_FORMULA})")
_SEMICOLON_IN_JSON = re.compile(rf";(?={_FORMULA})")
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_NUMERIC = rf"(?=\D*+\d)(?:[\d\s.,:/()%$£€¥+-]|{_MONTH}|[ap]m|t(?=\d\d:)|e(?=[+-]?\d++\Z))++"
# A formula, or what a spreadsheet would take for a number, date or truth value, and rewrite. It
# shows a short whole number as it is.
_NOT_TAKEN_AS_TEXT = re.compile(
    rf"\s*+{_FORMULA}|(?!(?:0|[1-9][0-9]{{0,10}})\Z)(?:{_NUMERIC}|true|false)\Z", re.IGNORECASE
)
# LibreOffice splits at semicolons and tabs as well as commas, unless it is told not to.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def as_jsonl(records: Iterable[Record]) -> Iterator[str]:
    """ASCII, so that no character in users' text can be taken for the end of a line."""
    return (json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def as_csv(records: Iterable[Record]) -> Iterator[str]:
    """The byte order mark makes Excel read the file as UTF-8."""
    yield "\ufeff" + ",".join(COLUMNS) + "\r\n"
    for record in records:
        yield ",".join(_quoted(_cell(name, record.get(name))) for name in COLUMNS) + "\r\n"


def _signature_as_jsonl(jws: str) -> str:
    """It has the fields that a head has, for programs that read them from every record."""
    empty = dict.fromkeys(["workflow", "runId", "seq", "hash"])
    return next(as_jsonl([{"record": "signature", **empty, "detail": {"jws": jws}}]))


def _signature_as_csv(jws: str) -> str:
    """Its cell is never cut."""
    cells = {"record": "signature", "detail": _quoted(encode({"jws": jws}))}
    return ",".join(cells.get(name, "") for name in COLUMNS) + "\r\n"


class Format(NamedTuple):
    label: str
    content_type: str
    write: Callable[[Iterable[Record]], Iterator[str]]
    last_line: Callable[[str], str]


FORMATS = {
    "csv": Format("CSV, for a spreadsheet", "text/csv; charset=utf-8", as_csv, _signature_as_csv),
    "jsonl": Format(
        "JSON Lines, with every value exact", "application/jsonl", as_jsonl, _signature_as_jsonl
    ),
}


def _cell(column: str, value: Json) -> str:
    if value is None:
        return ""
    if column in _JSON_COLUMNS:
        text = _SEMICOLON_IN_JSON.sub(r"\\u003b", encode(value))
    else:
        text = _BREAK_BEFORE_FORMULA.sub(r"\g<0>'", str(value))
    if column != "at" and _NOT_TAKEN_AS_TEXT.match(text):
        text = f"'{text}"
    if len(units := text.encode("utf-16-le")) > 2 * CELL_UNITS:
        return units[: 2 * CELL_UNITS].decode("utf-16-le", "ignore") + _CUT
    return text


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def read_heads(lines: Iterable[str]) -> Iterator[Head]:
    """The heads in an export of either format. Its entries may have been left out."""
    lines = (line for line in lines if line.strip())
    found = False
    try:
        first = next(lines, "")
        lines = chain([first], lines)
        is_json = first.lstrip().startswith("{")
        for record in map(json.loads, lines) if is_json else csv.DictReader(lines):
            if record["record"] == "head":
                found = True
                yield _head(record["detail"] if is_json else json.loads(record["detail"]))
    except (ValueError, LookupError, TypeError, RecursionError, csv.Error):
        raise InvalidInput(
            "The heads file is cut short, or is not UTF-8 text as export_audit wrote it."
        ) from None
    if not found:
        raise InvalidInput("The heads file holds no chain heads. They follow an export's entries.")


def _head(detail: Json) -> Head:
    head = Head(detail["workflow"], detail["runId"], detail["seq"], detail["hash"])
    names = "".join([head.workflow or "", head.run_id or "", head.hash])
    if not names.isprintable() or not 0 < head.seq < 2**31:
        raise ValueError
    return head
