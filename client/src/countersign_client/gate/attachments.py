"""The files that a reviewer sees, and the check that they are still those files."""

import base64
import hashlib
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..transport import BODY_BYTES
from .exits import Exit, NotRun


@dataclass(frozen=True)
class Attachment:
    source: Path
    name: str
    sha256: str
    content: dict[str, str]

    def check_unchanged(self) -> None:
        try:
            same = hashlib.sha256(_read(self.source)).hexdigest() == self.sha256
        except NotRun:
            same = False
        if not same:
            raise NotRun(Exit.FILE_CHANGED, f"{self.source} changed after it was attached.")


def read_attachments(texts: Sequence[str], binaries: Sequence[str]) -> list[Attachment]:
    attached: dict[str, Attachment] = {}
    size = 0
    for given, is_text in [*((t, True) for t in texts), *((b, False) for b in binaries)]:
        source = Path(given)
        data, name = _read(source), _name(source)
        if name in attached:
            raise NotRun(Exit.USAGE, f"Two attachments would both be named {name}.")
        size += len(data) if is_text else len(data) * 4 // 3
        if size > BODY_BYTES:
            raise NotRun(
                Exit.USAGE,
                f"{source} takes the attachments past the limit of {BODY_BYTES >> 20} MiB a "
                "request, in which a binary file counts a third more.",
            )
        content = (
            {"text": _text(data, source)}
            if is_text
            else {"base64": base64.b64encode(data).decode()}
        )
        attached[name] = Attachment(source, name, hashlib.sha256(data).hexdigest(), content)
    return list(attached.values())


def _read(source: Path) -> bytes:
    try:
        if not stat.S_ISREG(source.stat().st_mode):
            raise NotRun(Exit.USAGE, f"Cannot attach {source}: it is not a regular file.")
        with source.open("rb") as file:
            return file.read(BODY_BYTES + 1)
    except OSError as error:
        raise NotRun(Exit.USAGE, f"Cannot attach {source}: {error.strerror}.") from None


def _name(source: Path) -> str:
    path, here = Path(os.path.abspath(source)), Path.cwd()
    return path.relative_to(here).as_posix() if path.is_relative_to(here) else path.name


def _text(data: bytes, source: Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise NotRun(
            Exit.USAGE,
            f"{source} is not UTF-8 text. Save it as UTF-8 (Windows PowerShell's > writes UTF-16: "
            "use Out-File -Encoding utf8), or attach it with --attach-binary.",
        ) from None
