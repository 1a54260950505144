"""Opening what the auditor names, within the limits."""

import io
import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from . import limits
from .report import NotVerified


@contextmanager
def evidence(path: str) -> Iterator[BinaryIO]:
    """The file to check, which can be read from any position. `-` is standard input."""
    with _opened(path) as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            yield file
        else:
            advice = "what comes through a pipe. Save it to a file first"
            yield io.BytesIO(read_whole(file, limits.IN_MEMORY_BYTES, "The input", advice))


def key_file(path: str) -> str:
    with _opened(path) as file:
        return as_text(read_whole(file, limits.KEY_FILE_BYTES, path, "a file of keys"))


def read_whole(file: BinaryIO, limit: int, name: str, what: str) -> bytes:
    if len(data := file.read(limit + 1)) > limit:
        raise NotVerified(f"{name} is past the limit of {limit // limits.MIB} MiB for {what}.")
    return data


def as_text(data: bytes) -> str:
    """Windows tools add a byte order mark, or write UTF-16."""
    return data.decode(json.detect_encoding(data), "replace")


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            yield file
    except OSError as error:
        advice = " Download it first: this command uses no network." if "://" in path else ""
        raise NotVerified(f"Cannot read {path}: {error.strerror}.{advice}") from None
