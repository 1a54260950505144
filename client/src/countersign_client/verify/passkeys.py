"""Checking a vote's WebAuthn assertion, and whether its key is one that the auditor holds."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from fido2.cose import ES256, RS256, CoseKey, EdDSA
from fido2.utils import websafe_decode
from fido2.webauthn import AuthenticatorData, CollectedClientData

from ..records import Json
from . import files
from .digests import digest
from .report import MISREAD, NotVerified, Report, count

_ALGORITHMS: dict[int, type[CoseKey]] = {each.ALGORITHM: each for each in (ES256, EdDSA, RS256)}
_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----[^-]+-----END PUBLIC KEY-----")


class Passkeys:
    """Takes each approving vote of a file. `held` pairs a username with a file of their keys."""

    def __init__(self, held: Iterable[tuple[str, str]]) -> None:
        self._held: dict[str, set[str]] = defaultdict(set)
        for name, path in held:
            self._held[_folded(name)] |= _fingerprints_in(path)
        self._signed: Counter[str] = Counter()
        self._unsigned: Counter[str] = Counter()

    @property
    def are_held(self) -> bool:
        return bool(self._held)

    @property
    def were_used(self) -> bool:
        return self._signed.total() > 0

    def note_unsigned(self, voter: str) -> None:
        if (name := _folded(voter)) in self._held:
            self._unsigned[name] += 1

    def check(self, voter: str, assertion: Json, gate: str, shown: Json, answer: str) -> str:
        """Returns the fingerprint of the key that signed. `shown` and `answer` are digests."""
        vote = f"The passkey signature of {voter} on the gate {gate}"
        covered = {"approvalId": gate, "decision": "approve", "shown": shown, "answer": answer}
        try:
            key = serialization.load_der_public_key(websafe_decode(assertion["publicKey"]))
            fault = _fault(assertion, key, covered)
        except InvalidSignature:
            fault = "is not valid"
        except (*MISREAD, UnsupportedAlgorithm):
            fault = "is malformed"
        if fault:
            raise NotVerified(f"{vote} {fault}.")
        name, fingerprint = _folded(voter), _fingerprint(key)
        if name in self._held and fingerprint not in self._held[name]:
            raise NotVerified(
                f"{vote} was made with the key {fingerprint}, which is not one that you gave for "
                "them. Ask them whether it is theirs."
            )
        self._signed[name] += 1
        return fingerprint

    def conclude(self, report: Report, covering: str) -> None:
        """Raises if someone whose key was given signed nothing, which a mistyped name also is."""
        for name in self._held:
            if not self._signed[name]:
                raise NotVerified(f"It holds no approval that {name} signed with a passkey.")
            approvals = count(self._signed[name], "approval")
            report.proved.append(
                f"A passkey that you hold for {name} signed {approvals}, covering {covering}. "
                "The server cannot have forged that."
            )
            if unsigned := self._unsigned[name]:
                report.not_proved.append(
                    f"That {name} made {count(unsigned, 'other approval')} here, beyond the "
                    "server's word: no passkey was used."
                )
        if others := sum(n for name, n in self._signed.items() if name not in self._held):
            report.proved.append(
                f"The passkey signature on {count(others, 'approval')} is valid for the public "
                f"key beside it, and covers {covering}."
            )
            report.not_proved.append(
                "Whose passkey that is. To check, get the person's public key from them, and "
                "pass --passkey USERNAME=FILE."
            )
        if self._signed:
            report.not_proved.append(
                "What the screen showed when a passkey was used. A passkey signs what the server "
                "asks it to."
            )


def _fault(assertion: Json, key: PublicKeyTypes, covered: dict[str, Json]) -> str:
    client = CollectedClientData(websafe_decode(assertion["clientDataJSON"]))
    device = AuthenticatorData(websafe_decode(assertion["authenticatorData"]))
    signer = _ALGORITHMS[assertion["algorithm"]].from_cryptography_key(key)
    signer.verify(device + client.hash, websafe_decode(assertion["signature"]))
    if client.type != CollectedClientData.TYPE.GET:
        return "is not an assertion"
    if client.challenge.hex() != digest(covered | {"nonce": assertion["nonce"]}):
        return "was made for another gate, other content or another answer"
    site = hashlib.sha256(assertion["rpId"].encode()).digest()
    if (client.origin, device.rp_id_hash) != (assertion["origin"], site):
        return "was made on another site than it states"
    if not (device.is_user_present() and device.is_user_verified()):
        return "was made without the person's PIN, fingerprint or face"
    return ""


def _fingerprints_in(path: str) -> set[str]:
    try:
        blocks = _PEM.findall(files.key_file(path))
        found = {_fingerprint(serialization.load_pem_public_key(b.encode())) for b in blocks}
    except (ValueError, UnsupportedAlgorithm):
        found = set()
    if not found:
        raise NotVerified(
            f"{path} is not a PEM public key, or is damaged. "
            "A person downloads theirs from their account page."
        )
    return found


def _fingerprint(key: PublicKeyTypes) -> str:
    """As the account page shows it."""
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return hashlib.sha256(key.public_bytes(serialization.Encoding.DER, form)).hexdigest()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()
