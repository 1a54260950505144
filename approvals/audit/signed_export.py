"""An export as a file, whose last record signs every byte before it."""

import hashlib
from collections import Counter
from collections.abc import Iterator

from django.conf import settings
from django.utils import timezone

from approvals.signing import keyring, sign

from .content import Record
from .export import Scope, records
from .formats import FORMATS

TYPE = "countersign-export+jws"
FORMAT = 1
_CHUNK = 2**16


class SignedExport:
    """Iterate it for the file's text. `written` counts each kind of record so far."""

    def __init__(self, scope: Scope, format: str) -> None:
        keyring.load()  # If it cannot be signed, say so before anything is written.
        self.scope, self.format = scope, format
        self.written: Counter[str] = Counter()
        self.problems = 0

    def __iter__(self) -> Iterator[str]:
        format, sha256, size = FORMATS[self.format], hashlib.sha256(), 0
        for chunk in _in_chunks(format.write(self._counted())):
            encoded = chunk.encode()
            sha256.update(encoded)
            size += len(encoded)
            yield chunk
        claims = {
            "format": FORMAT,
            "iss": settings.COUNTERSIGN_BASE_URL,
            "iat": int(timezone.now().timestamp()),
            "fileFormat": self.format,
            "sha256": sha256.hexdigest(),
            "bytes": size,
            "entries": self.written["entry"],
            "heads": self.written["head"],
            "problems": self.problems,
        }
        yield format.last_line(sign(claims | self.scope.claims(), TYPE))

    def _counted(self) -> Iterator[Record]:
        for record in records(self.scope):
            self.written[record["record"]] += 1
            self.problems += "problem" in record
            yield record


def _in_chunks(lines: Iterator[str]) -> Iterator[str]:
    """Whole lines. A server would send each line by itself."""
    chunk, length = [], 0
    for line in lines:
        chunk.append(line)
        if (length := length + len(line)) >= _CHUNK:
            yield "".join(chunk)
            chunk, length = [], 0
    if chunk:
        yield "".join(chunk)
