"""The keys under which the audit and the journal are sealed. They never enter the database."""

import hmac
from functools import cache
from itertools import combinations
from typing import NamedTuple

from django.conf import settings


class Key(NamedTuple):
    id: str
    keyed: hmac.HMAC  # Copying it costs a fraction of keying another, and keeps the GIL.

    def sign(self, text: str) -> str:
        signature = self.keyed.copy()
        signature.update(text.encode(errors="surrogatepass"))
        return signature.hexdigest()


@cache
def key_from(secret_key: str) -> Key:
    secret = hmac.digest(secret_key.encode(), b"countersign audit", "sha256")
    return Key(hmac.digest(secret, b"id", "sha256").hex()[:16], hmac.new(secret, None, "sha256"))


def secret_keys() -> list[str]:
    """The current key, then the retired ones."""
    listed = settings.COUNTERSIGN_RETIRED_KEYS
    # The list was split at commas, and a key may hold one.
    retired = [",".join(listed[a:b]) for a, b in combinations(range(len(listed) + 1), 2)]
    return [settings.SECRET_KEY, *retired]


def known_keys() -> dict[str, Key]:
    """The current key and the retired ones, by ID."""
    return {key.id: key for key in map(key_from, secret_keys())}
