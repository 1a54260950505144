"""The server's public keys, and checking a JWS against them."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import jwt
from jwt.utils import base64url_encode

from ..records import Json
from . import files
from .digests import digest
from .report import MISREAD, NotVerified, Report, short, when

ALGORITHM = "ES256"
FORMAT = 1
RECEIPT = "countersign-receipt+jws"
EXPORT = "countersign-export+jws"
_TYPES = {RECEIPT: "a receipt", EXPORT: "an export's signature", "JWT": "a token"}
_SIGNATURE_CHARACTERS = 86

Keys = dict[str, jwt.PyJWK]


class Signed(NamedTuple):
    payload: Json
    key_id: str

    def report(self, noun: str) -> Report:
        """What the signature alone comes to."""
        report = Report(f"this {noun} is exactly as it was signed.", self.payload)
        issuer, time = self.payload["iss"], when(self.payload["iat"])
        report.statements.append(f"Its address is {issuer}, and it signed this at {time}.")
        report.proved.append(f"The holder of the key {self.key_id} signed every statement above.")
        report.not_proved += [
            "That the key is your server's. That rests on where you got the keys file.",
            "That the statements are true, or their times. Whoever has the server's secret key "
            "and its database can sign anything.",
        ]
        return report


def read_keys(paths: Iterable[str]) -> Keys:
    """By thumbprint, worked out here, so that a key cannot borrow the ID of a trusted one."""
    keys: Keys = {}
    for path in paths:
        try:
            content = json.loads(files.key_file(path))
            listed = content.get("keys", [content])
            usable = [jwk for jwk in listed if (jwk["kty"], jwk.get("crv")) == ("EC", "P-256")]
            public = [{name: jwk[name] for name in ("crv", "kty", "x", "y")} for jwk in usable]
            keys |= {_thumbprint(jwk): jwt.PyJWK(jwk, ALGORITHM) for jwk in public}
        except (*MISREAD, jwt.PyJWTError):
            raise NotVerified(
                f"{path} is not a JSON Web Key Set, or is damaged. "
                "Save the server's /.well-known/jwks.json, and give that as --keys."
            ) from None
        if not usable:
            raise NotVerified(f"{path} holds no {ALGORITHM} key.")
    return keys


def check(jws: str, keys: Keys, expected_type: str) -> Signed:
    header = _header(jws)
    if (algorithm := header.get("alg")) != ALGORITHM:
        if str(algorithm).lower() == "none":
            raise NotVerified("It is not signed: its header says alg: none.")
        raise NotVerified(f"Its algorithm is {short(algorithm)}. Only {ALGORITHM} is accepted.")
    if (found := str(header.get("typ"))) != expected_type:
        kind = _TYPES.get(found, f"of the type {short(found)}")
        raise NotVerified(f"It is {kind}, not {_TYPES[expected_type]}.")
    if jws.count(".") < 2 or len(jws.rpartition(".")[2]) < _SIGNATURE_CHARACTERS:
        raise NotVerified("It is truncated: its signature is missing or incomplete.")
    if (key_id := header.get("kid")) not in keys:
        raise NotVerified(
            f"It names an unknown key, {short(key_id)}. Either the keys file is older than that "
            "key, or the key was withdrawn, or another server signed it."
        )
    try:
        payload = json.loads(jwt.PyJWS().decode(jws, keys[key_id], [ALGORITHM]))
    except jwt.PyJWTError:
        raise NotVerified("It was altered: its signature does not match its content.") from None
    if payload["format"] != FORMAT:
        raise NotVerified(
            f"It has format {short(payload['format'])}, and this verifier reads format {FORMAT}. "
            "Upgrade countersign-client."
        )
    return Signed(payload, key_id)


def _header(jws: str) -> dict[str, Json]:
    try:
        return jwt.get_unverified_header(f"{jws.partition('.')[0]}..")
    except jwt.PyJWTError:
        raise NotVerified("It is truncated or altered: its JWS header cannot be read.") from None


def _thumbprint(public: dict[str, str]) -> str:
    """RFC 7638."""
    return base64url_encode(bytes.fromhex(digest(public))).decode()
