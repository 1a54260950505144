from django.db import models


class Keyring(models.Model):
    """One row: every signing key, encrypted as a whole. See `approvals.signing.keyring`."""

    encrypted = models.TextField()

    def __str__(self) -> str:
        return "the signing keys"
