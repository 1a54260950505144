"""What a passkey signs: the digest of a statement and a nonce that is good for one use.

Auditors recompute it from a receipt, so its form is public: docs/reference/passkeys.md.
"""

import secrets
from datetime import timedelta

from django.core import signing
from django.utils import timezone

from approvals.audit import trail
from approvals.errors import PasskeyRefused
from approvals.models import Account, Approval, UsedNonce
from workflows.validation.values import Json, digest

LIFETIME = timedelta(minutes=10)

Statement = dict[str, Json]

ADDING: Statement = {"action": "add a passkey"}
REGISTERING: Statement = {"action": "register"}
REMOVING: Statement = {"action": "remove a passkey"}
NAMING_A_STAND_IN: Statement = {"action": "name a stand-in"}


def approving(approval: Approval, answer: Json) -> Statement:
    return {
        "approvalId": str(approval.pk),
        "decision": "approve",
        "shown": trail.shown(approval),
        "answer": digest(answer),
    }


def challenge(statement: Statement, nonce: str) -> bytes:
    return bytes.fromhex(digest({**statement, "nonce": nonce}))


def new_nonce(account: Account) -> str:
    """Signed and dated, so that asking for one stores nothing."""
    return _signer(account).sign(secrets.token_hex(16))


def use_nonce(account: Account, nonce: str) -> None:
    """In the caller's transaction, so a refused action uses none up."""
    try:
        _signer(account).unsign(nonce, max_age=LIFETIME)
    except signing.SignatureExpired:
        raise PasskeyRefused("The passkey's signature has expired. Try again.") from None
    except signing.BadSignature:
        raise PasskeyRefused("This server did not ask you for that signature. Try again.") from None
    if not UsedNonce.objects.get_or_create(nonce=nonce, defaults={"account": account})[1]:
        raise PasskeyRefused("That passkey signature has been used already. Try again.")
    # With room to spare, since servers' clocks differ.
    UsedNonce.objects.filter(account=account, at__lt=timezone.now() - 6 * LIFETIME).delete()


def _signer(account: Account) -> signing.TimestampSigner:
    return signing.TimestampSigner(salt=f"countersign passkey of {account.pk}")
