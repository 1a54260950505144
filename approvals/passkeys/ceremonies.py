"""WebAuthn's two ceremonies, which Yubico's fido2 checks. Nothing here reads the database."""

import hashlib
import json
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from fido2.cose import ES256, RS256, CoseKey, EdDSA
from fido2.server import Fido2Server, reject_cross_origin
from fido2.utils import websafe_decode, websafe_encode
from fido2.webauthn import (
    Aaguid,
    AttestedCredentialData,
    AuthenticationResponse,
    CollectedClientData,
    PublicKeyCredentialRpEntity,
    PublicKeyCredentialUserEntity,
    RegistrationResponse,
    ResidentKeyRequirement,
    UserVerificationRequirement,
)

from approvals.errors import PasskeyRefused
from approvals.models import Account, Passkey
from workflows.validation.values import Json

from . import site

# A PIN or a fingerprint, and not only a touch.
_VERIFIED = UserVerificationRequirement.REQUIRED
_ALGORITHMS = (ES256.ALGORITHM, EdDSA.ALGORITHM, RS256.ALGORITHM)
_REPLY_CHARACTERS = 32_000
_CREDENTIAL_ID_BYTES = 1023  # WebAuthn's limit.
_LEAST_RSA_BITS = 2048
_PROMPT_MILLISECONDS = 300_000
# What fido2 raises as it parses nonsense.
_MALFORMED = (
    *(ValueError, TypeError, LookupError, AttributeError, AssertionError),
    *(OverflowError, RecursionError, struct.error),
)


class Reply(NamedTuple):
    """What a page sends back: the nonce that it was given, and the browser's credential."""

    nonce: str
    credential: Json

    @classmethod
    def parse(cls, text: str) -> Self:
        with _reading():
            if len(text) > _REPLY_CHARACTERS:
                raise ValueError
            reply = cls(**json.loads(text))
            if not (reply.nonce.isascii() and isinstance(reply.credential["rawId"], str)):
                raise ValueError
        return reply


def creation_options(account: Account, held: Iterable[Passkey], challenge: bytes) -> Json:
    # A device keeps one passkey for each handle, so accounts of two databases must not share one.
    handle = hashlib.sha256(f"{account.pk} {account.date_joined.timestamp()}".encode()).digest()
    name = account.username
    options, _ = _server().register_begin(
        PublicKeyCredentialUserEntity(id=handle, name=name, display_name=name),
        credentials=[*map(_credential, held)],
        resident_key_requirement=ResidentKeyRequirement.DISCOURAGED,
        user_verification=_VERIFIED,
        challenge=challenge,
    )
    return dict(options)["publicKey"]


def request_options(held: Iterable[Passkey], challenge: bytes) -> Json:
    options, _ = _server().authenticate_begin(
        [*map(_credential, held)], user_verification=_VERIFIED, challenge=challenge
    )
    return dict(options)["publicKey"]


def registered(reply: Reply, challenge: bytes) -> Passkey:
    """The new passkey, unsaved, and with neither account nor name."""
    with _reading():
        response: Any = RegistrationResponse.from_dict(reply.credential)
        client_data = response.response.client_data
    with _checking(client_data, challenge):
        data = _server().register_complete(_state(challenge), response)
    with _reading():
        credential = data.credential_data
        if not credential or not 0 < len(credential.credential_id) <= _CREDENTIAL_ID_BYTES:
            raise ValueError
        return Passkey(
            credential_id=websafe_encode(credential.credential_id),
            public_key=websafe_encode(_as_der(credential.public_key)),
            algorithm=credential.public_key.ALGORITHM,
            rp_id=site.rp_id(),
            sign_count=data.counter,
        )


def asserted(reply: Reply, passkey: Passkey, challenge: bytes) -> tuple[dict[str, Json], int]:
    """All that an auditor needs to check the signature again, and the passkey's count of uses."""
    with _reading():
        response: Any = AuthenticationResponse.from_dict(reply.credential)
        signed = response.response
    with _checking(signed.client_data, challenge):
        _server().authenticate_complete(_state(challenge), [_credential(passkey)], response)
    assertion = {
        "credentialId": passkey.credential_id,
        "publicKey": passkey.public_key,
        "algorithm": passkey.algorithm,
        "rpId": passkey.rp_id,
        "origin": site.origin(),
        "nonce": reply.nonce,
        "authenticatorData": websafe_encode(signed.authenticator_data),
        "clientDataJSON": websafe_encode(signed.client_data),
        "signature": websafe_encode(signed.signature),
    }
    return assertion, signed.authenticator_data.counter


def as_pem(passkey: Passkey) -> bytes:
    return serialization.load_der_public_key(passkey.der).public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def _server() -> Fido2Server:
    return Fido2Server(
        PublicKeyCredentialRpEntity(name="Countersign", id=site.rp_id()),
        verify_origin=lambda origin: origin == site.origin(),
        verify_top_origin=reject_cross_origin,
        allowed_algorithms=_ALGORITHMS,
        timeout=_PROMPT_MILLISECONDS,
    )


def _state(challenge: bytes) -> dict[str, Any]:
    """What fido2 would have had us keep between a ceremony's halves."""
    return {"challenge": websafe_encode(challenge), "user_verification": _VERIFIED}


def _credential(passkey: Passkey) -> AttestedCredentialData:
    key: Any = serialization.load_der_public_key(passkey.der)
    cose = CoseKey.for_alg(passkey.algorithm).from_cryptography_key(key)
    return AttestedCredentialData.create(Aaguid.NONE, websafe_decode(passkey.credential_id), cose)


def _as_der(cose: CoseKey) -> bytes:
    """COSE labels a key's parts with negative numbers: RFC 9053 and RFC 8230."""
    key: ec.EllipticCurvePublicKey | ed25519.Ed25519PublicKey | rsa.RSAPublicKey
    if cose.ALGORITHM == ES256.ALGORITHM:
        point = b"\x04" + cose[-2] + cose[-3]
        key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
    elif cose.ALGORITHM == EdDSA.ALGORITHM:
        key = ed25519.Ed25519PublicKey.from_public_bytes(cose[-2])
    else:
        key = rsa.RSAPublicNumbers(int.from_bytes(cose[-2]), int.from_bytes(cose[-1])).public_key()
        if key.key_size < _LEAST_RSA_BITS:
            raise PasskeyRefused("That device's key is too short. Use another device.")
    return key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _MALFORMED:
        raise PasskeyRefused("The passkey's reply cannot be read. Try again.") from None


@contextmanager
def _checking(client_data: CollectedClientData, challenge: bytes) -> Iterator[None]:
    """Puts fido2's refusal in words."""
    try:
        yield
    except (*_MALFORMED, InvalidSignature) as error:
        why = f"The passkey was refused. {error}"
        if client_data.origin != site.origin():
            why = f"Passkeys work only at {site.origin()}. Open this page there."
        elif client_data.challenge != challenge:
            why = "The passkey signed something else, such as another gate or answer. Try again."
        raise PasskeyRefused(why) from None
