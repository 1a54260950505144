"""Searching a text for credentials.

The scanner knows the formats that vendors issue. The other rules find what only a label gives away.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from kingfisher_sdk import Finding, Scanner

from workflows.charsets import COLOUR_CODE
from workflows.errors import SecretDetected

from .entries import find_entry
from .keys import ENDING
from .literals import LONGEST, is_placeholder
from .time_limit import check_time, time_limit

# These three read lower-cased text. The first spares most texts the rules that need a label.
_ANY_LABEL = re.compile(f"whsec_|bearer|authorization|{ENDING}".encode())
# A token mixes letters and digits or is long, unlike "bearer bonds" and "pay the bearer 10000000".
_BEARER = re.compile(
    rb"bearer[ \t]++((?=[\w.~+/-]{0,23}\d)(?=[\d.~+/-]{0,23}[a-z])[\w.~+/-]{8,}|[\w.~+/-]{24,})"
)
_AUTHORIZATION = re.compile(
    rb"""authorization["']?[ \t]*+[:=,\r\n]\s*+b?["']?(?:basic|bearer|token|api-?key)[ \t]++"""
    rb"(?!(?:authentication|credentials?|required|header|scheme|tokens?)\b)([\w.~+/=-]{6,})"
)

_AWS_KEY_ID = re.compile(rb"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])")
_AWS_SECRET = re.compile(rb"(?<![A-Za-z0-9/+])[A-Za-z0-9/+]{40}(?![A-Za-z0-9/+=])")
_WEBHOOK_SECRET = re.compile(rb"whsec_([A-Za-z0-9+/]{24,})")
# A JWT with the header of ours, which the scanner's own rule finds only in some surroundings.
_GRANT_TOKEN = re.compile(rb"eyJhbGciOiJFUzI1NiIsImtpZCI6I[\w-]{59}LCJ0eXAiOiJKV1QifQ\.eyJ")
# In Terraform's state or plan, up to the next resource.
_GENERATED_PASSWORD = re.compile(
    rb'"type": ?"random_password"(?:(?!"type":|"result":).){0,2000}+"result": ?"([^"]++)', re.DOTALL
)
_IDENTIFIER = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}")
_CREDENTIAL_LABEL = re.compile(rb"key|token|secret|pass|pwd|auth|cred|://", re.IGNORECASE)
_ESCAPE = re.compile(rb"""\\(?<!\\\\)\\*+(?:u((?!000)[0-9a-fA-F]{4})|(["'/])|[nrt]|x00|u000\w)""")
_COLOUR_CODE = re.compile(COLOUR_CODE.encode())
_NULS = re.compile(b"\0+")
# About 256 KiB, and on to the end of a word, so that no escape is cut in two.
_PIECE = re.compile(rb".{1,262144}\S{0,4096}", re.DOTALL)


class Secret(NamedTuple):
    """What may be said of a credential. Lines count from 1."""

    kind: str
    line: int


@cache
def scanner() -> Scanner:
    """Compiling the rules takes seconds the first time, so servers call this as they start."""
    return Scanner()


def find_secret(data: bytes) -> Secret | None:
    return _search_short(data) if len(data) <= _SHORT else _search(data)


def line_ends(data: bytes) -> int:
    return _plain(data).count(b"\n")


def secret_refusal(what: str, kind: str, where: str) -> SecretDetected:
    return SecretDetected(
        f"{what} holds a secret ({kind}){where}. Secrets are never stored: "
        "pass its name and look it up where it is used."
    )


@time_limit()
def _search(data: bytes) -> Secret | None:
    for text in _variants(data):
        check_time()
        for kind, offset in _credentials(text):
            return Secret(kind, text.count(b"\n", 0, offset) + 1)
    return None


# Answers, terms and names recur, and a scan has a fixed cost that dwarfs such a text's own.
_SHORT = 256
_search_short = lru_cache(maxsize=1024)(_search)


def _variants(data: bytes) -> Iterator[bytes]:
    """`data` without what hides a credential from a pattern: NULs and backslash escapes.

    In each variant LF ends a line of `data`, and CR stands for any other break.
    """
    if b"\0" in data:
        # A NUL either pads a UTF-16 letter or parts two strings. The scanner takes a text with
        # many NULs, or with a byte order mark, for UTF-16 throughout.
        data = data.lstrip(b"\xff\xfe")
        yield (text := _plain(data.replace(b"\0", b"")))
        yield _replace(_NULS, b"\r", _plain(data))
    else:
        yield (text := _plain(data))
    if b"\\" in text:
        yield _replace(_COLOUR_CODE, b"", _replace(_ESCAPE, _unescape, text))


def _plain(data: bytes) -> bytes:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _replace(_COLOUR_CODE, b"", data) if b"\x1b" in data else data


def _replace(
    pattern: re.Pattern[bytes], new: bytes | Callable[[re.Match[bytes]], bytes], data: bytes
) -> bytes:
    """In pieces, since `sub` holds some 200 bytes of memory for each match until it ends."""
    return b"".join(pattern.sub(new, piece[0]) for piece in _PIECE.finditer(data))


def _unescape(match: re.Match[bytes]) -> bytes:
    return chr(int(match[1], 16)).encode(errors="replace") if match[1] else match[2] or b"\r"


def _credentials(text: bytes) -> Iterator[tuple[str, int]]:
    """The kind of each, and where it is."""
    if token := _GRANT_TOKEN.search(text):
        yield "grant-token", token.start()
    for finding in scanner().scan(text):
        if finding.visible and not _is_false_positive(finding, text):
            kind = re.split("[./]", re.sub(r"\.\d+$", "", finding.rule_id))[-1]
            yield kind, finding.location["start_offset"]
    # The scanner wants the secret half labelled. The ID alone is public.
    if _AWS_KEY_ID.search(text):
        for half in _AWS_SECRET.finditer(text):
            if half[0] not in (half[0].lower(), half[0].upper()):
                yield "aws-access-key", half.start()
    lowered = text.lower()
    if not _ANY_LABEL.search(lowered):
        return
    for kind, pattern, searched in (
        ("webhook-secret", _WEBHOOK_SECRET, text),
        ("terraform-random-password", _GENERATED_PASSWORD, text),
        ("bearer-token", _BEARER, lowered),
        ("authorization-header", _AUTHORIZATION, lowered),
    ):
        for match in pattern.finditer(searched):
            if not is_placeholder(match[1][:LONGEST].decode(errors="replace")):
                yield kind, match.start(1)
    if (offset := find_entry(text, lowered)) is not None:
        yield "named by its key", offset


def _is_false_positive(finding: Finding, text: bytes) -> bool:
    """Some rules take a template in a URL, or any SHA or UUID near a vendor's name."""
    if finding.rule_id.endswith("credential-uri") and is_placeholder(finding.secret):
        return True
    if not _IDENTIFIER.fullmatch(finding.secret.lower()):
        return False
    start = finding.location["start_offset"]
    return not _CREDENTIAL_LABEL.search(text, max(0, start - 60), start)
