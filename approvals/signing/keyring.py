"""The server's ES256 keys, made on first use.

They are encrypted together, the public ones too. So someone who can only write to the database
cannot add a key of their own, or bring a leaked one back beside the current one.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Self

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt import PyJWK
from jwt.algorithms import ECAlgorithm
from jwt.utils import base64url_encode

from approvals import encryption
from approvals.models import Keyring
from workflows.errors import KeyMissing, Tampered
from workflows.keys import secret_keys

ALGORITHM = "ES256"
NAME = "The signing key"
# Other encrypted values hold what users typed. None of those can pass for a keyring.
_LABEL = b"\0countersign keyring\0"

Jwk = dict[str, str]


class Unreadable(Tampered):
    """A native run stalls, as it does for any key that is missing."""

    code = KeyMissing.code


@dataclass(frozen=True)
class Keys:
    """`upcoming` is published and signs nothing yet. `earlier` are public keys, newest first."""

    current: Jwk
    upcoming: Jwk | None
    earlier: list[Jwk]
    version: int = 0  # How many audited changes have led to these.

    @cached_property
    def signer(self) -> PyJWK:
        return PyJWK(self.current)

    def published(self) -> list[Jwk]:
        return [public_part(key) for key in (self.current, self.upcoming, *self.earlier) if key]

    def encrypt(self) -> str:
        return encryption.encrypt(_LABEL + json.dumps(asdict(self)).encode())

    @classmethod
    def new(cls) -> Self:
        return cls(new_key(), None, [])


def new_key() -> Jwk:
    key = ECAlgorithm.to_jwk(ec.generate_private_key(ec.SECP256R1()), as_dict=True)
    # Its ID is its thumbprint (RFC 7638), so no other key can have the same.
    members = json.dumps({m: key[m] for m in ("crv", "kty", "x", "y")}, separators=(",", ":"))
    thumbprint = base64url_encode(hashlib.sha256(members.encode()).digest()).decode()
    return {**key, "kid": thumbprint, "use": "sig", "alg": ALGORITHM}


def public_part(key: Jwk) -> Jwk:
    return {member: key[member] for member in ("kty", "crv", "x", "y", "kid", "use", "alg")}


def public_pem(key: Jwk) -> str:
    public = PyJWK(public_part(key)).key
    pem: bytes = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return pem.decode()


def load() -> Keys:
    """Read at each use, so that every process obeys a rotation at once."""
    try:
        row = Keyring.objects.get(pk=1)
    except Keyring.DoesNotExist:
        row, _ = Keyring.objects.get_or_create(pk=1, defaults={"encrypted": Keys.new().encrypt()})
    return decrypt(row.encrypted)


def require_readable(rows: Iterable[tuple[str]]) -> None:
    """Before a grant is spent, since a call that then failed to get its token would be lost."""
    try:
        for (encrypted,) in rows:
            decrypt(str(encrypted))  # SQLite's columns take anything.
    except encryption.CannotDecrypt as error:
        raise Unreadable(f"{error} If it is lost, run rotate_signing_key --lost.") from None


def is_readable() -> bool:
    try:
        require_readable(Keyring.objects.filter(pk=1).values_list("encrypted"))
    except Unreadable:
        return False
    return True


def decrypt(encrypted: str) -> Keys:
    return _decrypt(encrypted, *secret_keys())


@lru_cache(maxsize=1)
def _decrypt(encrypted: str, *_under: str) -> Keys:
    """Every spend asks. It is worked out again when the row or the secret keys change."""
    try:
        plain = encryption.decrypt(encrypted)
    except encryption.CannotDecrypt:
        plain = b""
    if not plain.startswith(_LABEL):
        raise encryption.CannotDecrypt(NAME)
    return Keys(**json.loads(plain.removeprefix(_LABEL)))
