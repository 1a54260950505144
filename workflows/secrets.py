"""Finding credentials in what is about to be stored. Nothing here uses the network."""

import re
from functools import cache

from kingfisher_sdk import Scanner

# Whole key names, compared without case or separators: `secret_name` is not among them.
SECRET_KEYS = frozenset(
    {
        "accesstoken",
        "apikey",
        "apisecret",
        "apitoken",
        "authtoken",
        "awssecretaccesskey",
        "bearertoken",
        "clientsecret",
        "passphrase",
        "passwd",
        "password",
        "privatekey",
        "refreshtoken",
        "secret",
        "secretaccesskey",
        "secretkey",
        "sessiontoken",
        "xapikey",
    }
)
_SEPARATORS = str.maketrans("", "", "-_ .")
_PLACEHOLDER = re.compile(r"[*•xX\s]*|\[?redacted\]?|<[^<>]*>|\$\{[^{}]*\}", re.IGNORECASE)
# A token has a digit or is long, which "bearer bonds" and "Bearer authentication" are not.
_BEARER = re.compile(
    rb"\bbearer[ \t]+(?:(?=[\w.~+/-]{0,23}\d)[\w.~+/-]{8}|[\w.~+/-]{24})", re.IGNORECASE
)


@cache
def scanner() -> Scanner:
    """Compiling the rules takes seconds the first time, so servers call this as they start."""
    return Scanner(redact=True)


def is_secret_entry(key: str, value: str) -> bool:
    """Whether an object's key says that the text under it is a credential."""
    return key.lower().translate(_SEPARATORS) in SECRET_KEYS and not _PLACEHOLDER.fullmatch(value)


def find_secret(data: bytes) -> str | None:
    """The kind of the first credential in `data`, never the credential itself."""
    if _BEARER.search(data):
        return "bearer-token"
    for finding in scanner().scan(data):
        if finding.visible:
            return str(finding.rule_id).rpartition(".")[2]
    return None
