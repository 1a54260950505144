"""A passkey in software, which answers as a browser and its authenticator would."""

import hashlib
import json
import secrets
from functools import cache

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from fido2.cose import CoseKey
from fido2.utils import websafe_decode, websafe_encode
from fido2.webauthn import (
    Aaguid,
    AttestationObject,
    AttestedCredentialData,
    AuthenticatorData,
    CollectedClientData,
)

from approvals.gates.decisions import ask_for_passkey, decide
from approvals.passkeys import challenges, enrolment, proofs, site

ES256, EDDSA, RS256 = -7, -8, -257
PRESENT, VERIFIED, ATTESTED = 0x01, 0x04, 0x40
KEY_RULE = {"name": "key", "when": "call.arguments.amount > 100", "passkey": True}

_KEYS = {
    ES256: (lambda: ec.generate_private_key(ec.SECP256R1()), [ec.ECDSA(hashes.SHA256())]),
    EDDSA: (ed25519.Ed25519PrivateKey.generate, []),
    RS256: (
        cache(lambda: rsa.generate_private_key(65537, 2048)),
        [padding.PKCS1v15(), hashes.SHA256()],
    ),
}


class Device:
    """One that `counts` raises its counter at each use, as a security key does."""

    def __init__(self, algorithm=ES256, counts=False):
        make, self._scheme = _KEYS[algorithm]
        self.algorithm, self.key, self.id = algorithm, make(), secrets.token_bytes(16)
        self.counts, self.count = counts, 0

    def create(self, asked, flags=PRESENT | VERIFIED, **client):
        options = asked["publicKey"]
        cose = CoseKey.for_alg(self.algorithm).from_cryptography_key(self.key.public_key())
        credential = AttestedCredentialData.create(Aaguid.NONE, self.id, cose)
        data = self._data(options["rp"]["id"], flags | ATTESTED, credential)
        return self._reply(
            asked,
            clientDataJSON=_client_data("webauthn.create", options, **client),
            attestationObject=AttestationObject.create("none", data, {}),
        )

    def get(self, asked, flags=PRESENT | VERIFIED, rp_id=None, **client):
        options = asked["publicKey"]
        self.count += self.counts
        data = self._data(rp_id or options["rpId"], flags)
        said = _client_data("webauthn.get", options, **client)
        signature = self.key.sign(data + said.hash, *self._scheme)
        return self._reply(asked, clientDataJSON=said, authenticatorData=data, signature=signature)

    def enrol(self, account, name="Laptop", *, with_=None):
        """`with_` is a device that the account already has."""
        self.account = account
        proof = with_.prove(challenges.ADDING) if with_ else ""
        made = self.create(enrolment.ask_for_new(account, name))
        self.passkey = enrolment.add_passkey(account, name, made, proof=proof)
        return self

    def prove(self, statement):
        return self.get(proofs.ask(self.account, statement))

    def sign(self, gate, answer=None, **faults):
        given = {} if answer is None else {"answer": answer}
        asked, _ = ask_for_passkey(gate, actor=self.account, **given)
        return self.get(asked, **faults)

    def approve(self, gate, answer=None, **options):
        """Returns the gate's status."""
        options |= {} if answer is None else {"answer": answer}
        proof = options.pop("proof", None) or self.sign(gate, answer)
        return decide(gate, actor=self.account, approve=True, passkey=proof, **options).status

    def _data(self, rp_id, flags, credential=b""):
        rp_hash = hashlib.sha256(rp_id.encode()).digest()
        return AuthenticatorData.create(rp_hash, flags, self.count, credential)

    def _reply(self, asked, **parts):
        id = websafe_encode(self.id)
        response = {name: websafe_encode(part) for name, part in parts.items()}
        credential = {"id": id, "rawId": id, "type": "public-key", "response": response}
        return json.dumps({"nonce": asked["nonce"], "credential": credential})


def _client_data(kind, options, origin=None, cross_origin=False):
    challenge = websafe_decode(options["challenge"])
    return CollectedClientData.create(kind, challenge, origin or site.origin(), cross_origin)
