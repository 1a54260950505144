"""Signing receipts, exports and grant tokens."""

import jwt

from workflows.validation.values import Json

from . import keyring

TOKEN_TYPE = "JWT"  # Several stock checkers refuse any other.
_TOKEN_CLAIMS = frozenset({"aud", "sub", "exp"})


def sign(payload: dict[str, Json], typ: str, keys: keyring.Keys | None = None) -> str:
    """A compact JWS under the current key. Raises `CannotDecrypt`.

    The first call stores a new key, so commit before the signature leaves the process.
    """
    if typ != TOKEN_TYPE and not _TOKEN_CLAIMS.isdisjoint(payload):
        raise ValueError(f"A {typ} with aud, sub or exp could be taken for a grant token.")
    keys = keys or keyring.load()
    headers = {"typ": typ, "kid": keys.current["kid"]}
    return jwt.encode(payload, keys.signer, keyring.ALGORITHM, headers)


def jwks() -> dict[str, list[keyring.Jwk]]:
    """The public keys, with the current one first."""
    return {"keys": keyring.load().published()}
