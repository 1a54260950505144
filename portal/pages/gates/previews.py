"""A file's text as a reviewer reads it: the whole of it, or its start and its end."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from django.utils.safestring import SafeString

from portal.pages.readable import mark_hidden, truncate
from workflows.charsets import COLOUR_CODE, LAST_RESORT, decode
from workflows.models import WorkspaceFile

# Lines and characters. A plan or a log ends with its verdict, so its end is always shown.
_START = (300, 18_000)
_END = (100, 6_000)
_DIFFS = {".diff", ".patch"}
_TABLES = {".csv", ".tsv"}
_TEXTS = (
    _DIFFS | _TABLES | {".json", ".log", ".md", ".sql", ".tf", ".toml", ".txt", ".yaml", ".yml"}
)
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class Text:
    """`had_colours` says that a terminal's colour codes were taken out. Nothing else is."""

    content: str
    encoding: str
    had_colours: bool


@dataclass(frozen=True)
class Preview:
    """With an `end`, the middle of the file is left out, which spans `lines_left_out`."""

    start: SafeString
    end: SafeString | None = None
    lines_left_out: int = 0


def text_of(file: WorkspaceFile, data: bytes) -> Text | None:
    """None for a file that is not text."""
    decoded = decode(data)
    said_to_be_text = file.is_text or _suffix(file.path) in _TEXTS
    if not said_to_be_text and (decoded.encoding == LAST_RESORT or "\0" in decoded.text):
        return None
    content, colours = re.subn(COLOUR_CODE, "", decoded.text)
    return Text(_with_line_feeds(content), decoded.encoding, colours > 0)


def preview(path: str, text: str) -> Preview:
    is_diff = _suffix(path) in _DIFFS or text.startswith("diff --git ")
    html = _coloured if is_diff or "\n@@ -" in text else mark_hidden
    start = _leading(text, *_START)
    end = _leading(text[len(start) :][: -_END[1] - 1 : -1], _END[0] + 1, _END[1])[::-1]
    if len(start) + len("\n") + len(end) >= len(text):
        return Preview(html(text))
    left_out = text[len(start) : len(text) - len(end)].strip("\n")
    return Preview(html(start), html(end), left_out.count("\n") + 1)


def is_table(path: str) -> bool:
    return _suffix(path) in _TABLES


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def _with_line_feeds(text: str) -> str:
    """Among LFs a lone CR is named too, as the programs that read such a file end no line there."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text.replace("\r", "[U+000D]\n" if "\n" in text else "\n")


def _leading(text: str, lines: int, characters: int) -> str:
    """Whole lines, unless that would leave out most of what fits."""
    fits = truncate(text, characters)
    kept = "\n".join(fits.split("\n")[:lines])
    if kept == fits and len(fits) == characters and kept.rfind("\n") > characters // 2:
        return kept.rpartition("\n")[0]
    return kept


def _coloured(diff: str) -> SafeString:
    lines = diff.removesuffix("\n").split("\n")
    kinds = [_LINE_KINDS.get(line[:1], "same") for line in lines]
    for index in range(len(lines) - 2):
        # Removing an SQL comment also gives "--- ", so a header is known by the lines after it.
        if [line[:4] for line in lines[index : index + 3]] == ["--- ", "+++ ", "@@ -"]:
            kinds[index] = kinds[index + 1] = "names"
    return SafeString(
        "".join(
            f'<span class="line {kind}">{mark_hidden(line)}\n</span>'
            for kind, line in zip(kinds, lines, strict=True)
        )
    )
