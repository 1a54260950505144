"""Checking an export of the audit, in one pass and a record at a time."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

from ..records import Json
from . import files, limits, signatures
from .passkeys import Passkeys
from .report import NotVerified, Report, count, short, when

Progress = Callable[[int, int], None]  # Bytes read, and bytes in all.

_STARTS = re.compile(r'\W*record\W|\{[^\n]*"record":')
_SIGNATURE = re.compile(
    rb'^(?:\{"record": ?"signature"|"?signature\W)[^\n]{0,200}?jws"+: ?"+([^"\n]*)"', re.MULTILINE
)
_JSONL_END = (
    b'{"record":"signature","workflow":null,"runId":null,"seq":null,"hash":null,'
    b'"detail":{"jws":"%s"}}\n'
)
_UNTOUCHED = (
    "Use the file exactly as it was exported. Saving it from a spreadsheet or an editor changes "
    "it, and so can Git or PowerShell's >."
)
_PROBLEMS_NAMED = 5


def is_export(file: BinaryIO) -> bool:
    """Either end is enough, so that a damaged export is refused as an export."""
    start, end = files.as_text(file.read(2**16)), _tail(file)
    file.seek(0)
    return bool(_STARTS.match(start) or _SIGNATURE.search(end))


def verify(file: BinaryIO, keys: signatures.Keys, passkeys: Passkeys, progress: Progress) -> Report:
    # The signature comes first, so that a file of the wrong size is refused without being read.
    tail, size = _tail(file), file.tell()
    jws = b""
    for found in _SIGNATURE.finditer(tail):
        jws = found[1]
    if not jws:
        raise NotVerified(
            "It does not end with a signature. It is truncated or altered, or an older release "
            f"exported it unsigned. {_UNTOUCHED}"
        )
    signed = signatures.check(jws.decode("latin-1"), keys, signatures.EXPORT)
    export = signed.payload
    file.seek(0)
    layout = _Csv(file) if export["fileFormat"] == "csv" else _JsonLines()
    last_line = layout.last_line(jws)
    if extra := size - len(last_line) - export["bytes"]:
        change = f"{count(abs(extra), 'byte')} {'longer' if extra > 0 else 'shorter'}"
        raise NotVerified(f"It was altered or truncated: it is {change} than signed. {_UNTOUCHED}")
    if not tail.endswith(last_line):
        raise NotVerified(f"It was altered: its last line is not as it was written. {_UNTOUCHED}")

    contents, sha256 = _Contents(layout, passkeys, export["problems"]), hashlib.sha256()
    for record in _records(file, export["bytes"], layout, progress):
        sha256.update(record)
        contents.add(record)
    if sha256.hexdigest() != export["sha256"]:
        raise NotVerified("It was altered: its content does not have the SHA-256 that was signed.")
    contents.conclude()

    report = signed.report("export")
    report.statements += _scope(export)
    report.proved.append("No record has been added, removed, changed or moved since.")
    passkeys.conclude(report, "the gate's ID and the digests in that entry's detail")
    if passkeys.were_used:
        report.not_proved.append(
            "That a passkey signed the title, request or answer beside those digests. For that, "
            "check the gate's receipt."
        )
    report.not_proved.append(
        "That the entries' own hashes are right, or that nothing was deleted before the export. "
        "That takes the secret key: run verify_audit on the server."
    )
    if not export["isWhole"]:
        report.not_proved.append("Anything about the dates, workflows or accounts left out.")
    return report


class _JsonLines:
    passkey, problem = b'"passkey":{', b'"problem":'

    def last_line(self, jws: bytes) -> bytes:
        return _JSONL_END % jws

    def continues(self, line: bytes, was_open: bool) -> bool:
        return False

    def read(self, record: bytes) -> Json:
        return json.loads(record)


class _Csv:
    passkey, problem = b'""passkey"":{', b""

    def __init__(self, file: BinaryIO) -> None:
        self._columns = file.readline(4096).decode("utf-8-sig", "replace").strip().split(",")
        if self._columns[0] != "record" or "detail" not in self._columns:
            raise NotVerified(f"It was altered: its first line is not the header. {_UNTOUCHED}")

    def last_line(self, jws: bytes) -> bytes:
        cells = {"record": b"signature", "detail": b'"{""jws"":""%s""}"' % jws}
        return b",".join(cells.get(name, b"") for name in self._columns) + b"\r\n"

    def continues(self, line: bytes, was_open: bool) -> bool:
        """Whether the line ends inside a quoted cell."""
        return was_open != bool(line.count(b'"') % 2)

    def read(self, record: bytes) -> Json:
        row = dict(zip(self._columns, next(csv.reader([record.decode()])), strict=True))
        # The apostrophe stops a spreadsheet from taking a name for a number or a formula.
        row["actor"] = row["actor"].removeprefix("'")
        is_signed = row["record"] == "entry" and '"passkey":{' in row["detail"]
        return row | {"detail": json.loads(row["detail"]) if is_signed else {}}


_Layout = _JsonLines | _Csv


class _Contents:
    """Reads only the records that need it. Faults wait, since an altered file may hold any."""

    def __init__(self, layout: _Layout, passkeys: Passkeys, problems: int) -> None:
        self._layout, self._passkeys, self._problems = layout, passkeys, problems
        self._named: list[str] = []
        self._fault: Exception | None = None

    def add(self, text: bytes) -> None:
        seeks_problems = len(self._named) < min(self._problems, _PROBLEMS_NAMED)
        layout = self._layout
        is_wanted = self._passkeys.are_held or layout.passkey in text
        if is_wanted or (seeks_problems and layout.problem in text):
            try:
                self._check(layout.read(text), seeks_problems)
            except Exception as fault:
                self._fault = self._fault or fault

    def _check(self, record: Json, seeks_problems: bool) -> None:
        detail = record["detail"]
        if record["record"] not in ("entry", "head"):  # The header.
            return
        if seeks_problems and record.get("problem"):
            run = f"Run {record['workflow']}/{record['runId']}" if record["runId"] else "Accounts"
            self._named.append(short(f"{run}, entry {record['seq']}: {record['problem']}", 400))
        if record.get("kind") not in ("voted", "approved"):
            return
        if assertion := detail.get("passkey"):
            signed = record["approvalId"], detail["shown"], detail["answer"]
            self._passkeys.check(record["actor"], assertion, *signed)
        else:
            self._passkeys.note_unsigned(record["actor"])

    def conclude(self) -> None:
        if self._problems:
            raise NotVerified(
                "It is as the server signed it, but the server found that "
                f"{count(self._problems, 'record')} in it failed its own check. Each has a "
                f"field named problem. {' '.join(self._named)}"
            )
        if self._fault:
            raise self._fault


def _tail(file: BinaryIO) -> bytes:
    file.seek(max(0, file.seek(0, io.SEEK_END) - limits.SIGNATURE_BYTES))
    return file.read(limits.SIGNATURE_BYTES)


def _records(file: BinaryIO, total: int, layout: _Layout, progress: Progress) -> Iterator[bytes]:
    """The first `total` bytes. A CSV record goes on while a quote is open."""
    file.seek(0)
    done, record, is_open = 0, bytearray(), False
    while line := file.readline(min(total - done, limits.RECORD_BYTES + 1 - len(record))):
        done += len(line)
        record += line
        if len(record) > limits.RECORD_BYTES:
            limit = limits.RECORD_BYTES // limits.MIB
            raise NotVerified(f"It was altered, or a record is past the limit of {limit} MiB.")
        is_open = layout.continues(line, is_open)
        if not is_open or done == total:
            yield bytes(record)
            record.clear()
            progress(done, total)


def _scope(export: Json) -> Iterator[str]:
    entries, heads = count(export["entries"], "entry", "entries"), export["heads"]
    yield f"The file holds {entries} of the audit, and {count(heads, 'chain head')}."
    yield "It is the whole audit." if export["isWhole"] else "It is only PART of the audit."
    start = f"from {when(export['from'])}" if export["from"] else "from the beginning"
    yield f"Period: {start} until {when(export['until'])}."
    names = export["workflows"]
    yield f"Workflows: {'all' if names is None else short(', '.join(names), 2_000) or 'none'}."
    yield f"Changes to accounts are {'included' if export['accountChanges'] else 'left out'}."
    if export["viewer"]:
        yield f"It was made for {export['viewer']}, and holds only what they may see."
