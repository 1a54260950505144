"""Finding credentials in what is about to be stored. Nothing here uses the network.

The scanner knows the formats that vendors issue. The rules here add credentials that only a label
gives away. Each runs in time linear in the text.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from kingfisher_sdk import Finding, Scanner

# Whole key names, compared without case or separators: `secret_name` is not among them.
SECRET_KEYS = frozenset(
    {
        "accesstoken",
        "adminpassword",
        "apikey",
        "apisecret",
        "apitoken",
        "authtoken",
        "awssecretaccesskey",
        "awssessiontoken",
        "bearertoken",
        "clientsecret",
        "databasepassword",
        "dbpassword",
        "newpassword",
        "passphrase",
        "passwd",
        "password",
        "privatekey",
        "refreshtoken",
        "secret",
        "secretaccesskey",
        "secretkey",
        "sessiontoken",
        "signingsecret",
        "webhooksecret",
        "xapikey",
        "xauthtoken",
    }
)
_SECRET_ENDINGS = tuple(SECRET_KEYS)
_PLACEHOLDER = re.compile(
    r"""[*•●x.…\s-]*+ | (?:\\u2022|\\u25cf)++
    | [\w-]{0,8}[*•●]{3,}+\w{0,4}
    | [\[(]?(?:redacted|masked|hidden|filtered|withheld|sensitive(?:\ value)?)[\])]?
    | \(known\ after\ apply\) | true | false | null | none | string | your[_-][a-z_-]++
    | <[^<>]*+> | \$?\{\{?[^{}]*+\}\}? | (?-i:\$[A-Z_]++)""",
    re.IGNORECASE | re.VERBOSE,
)

# These six read lower-cased text.
# A token mixes letters and digits or is long, unlike "bearer bonds" and "pay the bearer 10000000".
_BEARER = re.compile(
    rb"bearer[ \t]++((?=[\w.~+/-]{0,23}\d)(?=[\d.~+/-]{0,23}[a-z])[\w.~+/-]{8,}|[\w.~+/-]{24,})"
)
_AUTHORIZATION = re.compile(
    rb"""authorization["']?[ \t]*+[:=,\n]\s*+b?["']?(?:basic|bearer|token|api-?key)[ \t]++"""
    rb"(?!(?:authentication|credentials?|required|header|scheme|tokens?)\b)([\w.~+/=-]{6,})"
)
_NAME_HINT = re.compile(rb"pass|secret|key|token")
_QUOTED_ENTRY = re.compile(rb"""["']([\w .-]{6,30}+)["']\s*+:\s*+(?:"([^"\n]*+)"|'([^'\n]*+)')""")
_PARAMETER = re.compile(rb"""[?&;]([\w-]{6,30}+)=([^\s&;"']++)""")
# A whole unindented line with no call, comma or path in it, which leaves most source code alone.
_ENV_LINE = re.compile(
    rb"""^(?:\xef\xbb\xbf)?(?:export )?(\w++)="""
    rb"""(?:"(?![$/])([^"\n]*+)"|'(?!/)([^'\n]*+)'|(?![$/])([^\s"'(\[,]++))[ \t\r]*+(?:#|$)""",
    re.MULTILINE,
)

_AWS_KEY_ID = re.compile(rb"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])")
_AWS_SECRET = re.compile(rb"(?<![A-Za-z0-9/+])[A-Za-z0-9/+]{40}(?![A-Za-z0-9/+=])")
_WEBHOOK_SECRET = re.compile(rb"whsec_([A-Za-z0-9+/]{24,})")
_IDENTIFIER = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}")
_CREDENTIAL_LABEL = re.compile(rb"key|token|secret|pass|pwd|auth|cred|://", re.IGNORECASE)
_ESCAPE = re.compile(rb"""\\(?<!\\\\)\\*+(?:u((?!0000)[0-9a-fA-F]{4})|(["'/])|[nrt]|x00|u0000)""")


@cache
def scanner() -> Scanner:
    """Compiling the rules takes seconds the first time, so servers call this as they start."""
    return Scanner()


def is_secret_entry(key: str, value: str) -> bool:
    """Whether an object's key says that the text under it is a credential."""
    return _bare(key) in SECRET_KEYS and not _PLACEHOLDER.fullmatch(value)


def find_secret(data: bytes) -> str | None:
    """The kind of the first credential in `data`, never the credential itself."""
    return _search_short(data) if len(data) <= _SHORT else _search(data)


def _search(data: bytes) -> str | None:
    for text in _readings(data):
        if kind := _issued(text) or _labelled(text.lower()):
            return kind
    return None


# Answers, terms and names recur, and a scan has a fixed cost that dwarfs such a text's own.
_SHORT = 256
_search_short = lru_cache(maxsize=1024)(_search)


def _readings(data: bytes) -> Iterator[bytes]:
    """`data`, then without what hides a credential from a pattern: NULs and backslash escapes."""
    yield data
    if b"\0" in data:
        # A NUL either parts two strings or pads a UTF-16 letter. The scanner takes a text with
        # many NULs, or with a byte order mark, for UTF-16 throughout.
        data = data.lstrip(b"\xff\xfe")
        yield data.replace(b"\0", b"\n")
        yield (data := data.replace(b"\0", b""))
    if b"\\" in data:
        yield _ESCAPE.sub(_unescape, data)


def _unescape(match: re.Match[bytes]) -> bytes:
    return chr(int(match[1], 16)).encode(errors="replace") if match[1] else match[2] or b"\n"


def _issued(text: bytes) -> str | None:
    for finding in scanner().scan(text):
        if finding.visible and not _is_identifier(finding, text):
            return re.split("[./]", re.sub(r"\.\d+$", "", finding.rule_id))[-1]
    # The scanner wants the secret half labelled. The ID alone is public.
    if _AWS_KEY_ID.search(text) and any(
        half[0] not in (half[0].lower(), half[0].upper()) for half in _AWS_SECRET.finditer(text)
    ):
        return "aws-access-key"
    return "webhook-secret" if _captures_secret(_WEBHOOK_SECRET, text) else None


def _is_identifier(finding: Finding, text: bytes) -> bool:
    """Some rules take any SHA or UUID near a vendor's name, as in "netlify deploy: <commit>"."""
    if not _IDENTIFIER.fullmatch(finding.secret.lower()):
        return False
    start = finding.location["start_offset"]
    return not _CREDENTIAL_LABEL.search(text, max(0, start - 60), start)


def _labelled(text: bytes) -> str | None:
    if _captures_secret(_BEARER, text):
        return "bearer-token"
    if _captures_secret(_AUTHORIZATION, text):
        return "authorization-header"
    if _NAME_HINT.search(text) and (
        any(is_secret_entry(*entry) for entry in _entries(_QUOTED_ENTRY, text))
        or any(is_secret_entry(*entry) for entry in _entries(_PARAMETER, text))
        or any(
            _bare(name).endswith(_SECRET_ENDINGS) and not _PLACEHOLDER.fullmatch(value)
            for name, value in _entries(_ENV_LINE, text)
        )
    ):
        return "named-credential"
    return None


def _captures_secret(pattern: re.Pattern[bytes], text: bytes) -> bool:
    return any(not _PLACEHOLDER.fullmatch(match[1].decode()) for match in pattern.finditer(text))


def _entries(pattern: re.Pattern[bytes], text: bytes) -> Iterator[tuple[str, str]]:
    for match in pattern.finditer(text):
        value = match[match.lastindex or 0].decode(errors="replace")
        yield match[1].decode(), value.upper()  # Only $UPPER_CASE reads as a variable.


def _bare(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "").replace(" ", "").replace(".", "")
