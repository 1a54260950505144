import hashlib
from base64 import urlsafe_b64decode

from django.db import models
from django.utils import timezone

from .people import Account


class Passkey(models.Model):
    """A WebAuthn credential. It is accepted only as the audit has it: see `passkeys.vouching`."""

    account = models.ForeignKey(Account, models.PROTECT, related_name="passkeys")
    name = models.TextField()
    credential_id = models.TextField(unique=True, help_text="In base64url.")
    public_key = models.TextField(help_text="A DER SubjectPublicKeyInfo, in base64url.")
    algorithm = models.IntegerField(help_text="Its COSE number.")
    rp_id = models.TextField(help_text="The only host name on which it works.")
    sign_count = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @property
    def der(self) -> bytes:
        return urlsafe_b64decode(f"{self.public_key}==")

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.der).hexdigest()


class UsedNonce(models.Model):
    """A challenge that has been answered. It is kept until it would have expired anyway."""

    # The key makes the second of two racing uses fail.
    nonce = models.TextField(primary_key=True)
    account = models.ForeignKey(Account, models.PROTECT, related_name="+")
    at = models.DateTimeField(default=timezone.now)
