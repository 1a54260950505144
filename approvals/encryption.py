"""Encrypting what must be read back, so that a copy of the database alone gives none of it away."""

import hmac
from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from workflows.errors import CountersignError
from workflows.keys import secret_keys


class CannotDecrypt(CountersignError):
    code = "cannot_decrypt"

    def __init__(self, what: str = "A stored secret") -> None:
        super().__init__(
            f"{what} was encrypted with a key that this server lacks, or was altered. "
            "Add the earlier SECRET_KEY to COUNTERSIGN_RETIRED_KEYS."
        )


def encrypt(plain: bytes) -> str:
    """Under the current key. The same bytes give different text each time."""
    return _cipher(settings.SECRET_KEY).encrypt(plain).decode()


def decrypt(encrypted: str) -> bytes:
    """Under the current key or a retired one, or raise `CannotDecrypt`."""
    try:
        return MultiFernet(map(_cipher, secret_keys())).decrypt(encrypted.encode())
    except InvalidToken:
        raise CannotDecrypt from None


def _cipher(secret_key: str) -> Fernet:
    key = hmac.digest(secret_key.encode(), b"countersign encryption", "sha256")
    return Fernet(urlsafe_b64encode(key))
