from collections.abc import Iterator
from typing import TypeAlias

from allauth.mfa.models import Authenticator
from django.core.management import CommandError
from django.db import transaction

from approvals.encryption import CannotDecrypt, decrypt, encrypt
from approvals.models import Keyring
from portal.management import base
from portal.models import Destination

Row: TypeAlias = Destination | Authenticator | Keyring


class Command(base.Command):
    help = "Encrypt each stored secret with the current SECRET_KEY, so no retired key opens it."

    def handle(self, **_: object) -> None:
        done, unreadable = 0, {}
        with transaction.atomic():
            for name, row in _rows_with_secrets():
                try:
                    _reencrypt(row)
                    done += 1
                except CannotDecrypt:
                    unreadable[name] = True
        self.stdout.write(f"Encrypted with the current key: {done:,}.")
        if unreadable:
            raise CommandError(
                f"This server lacks the key to: {'; '.join(unreadable)}. They are left as they "
                "were. Add the earlier SECRET_KEY to COUNTERSIGN_RETIRED_KEYS and run this again."
            )


def _rows_with_secrets() -> Iterator[tuple[str, Row]]:
    """Locked, so that a recovery code spent meanwhile stays spent."""
    for row in Destination.objects.exclude(kind=Destination.Kind.MAIL).select_for_update():
        yield str(row), row
    for factor in Authenticator.objects.select_for_update().prefetch_related("user"):
        yield f"the two-factor of {factor.user}", factor
    for keys in Keyring.objects.select_for_update():
        yield str(keys), keys


def _reencrypt(row: Row) -> None:
    if isinstance(row, Destination):
        row.encrypted_url = encrypt(decrypt(row.encrypted_url))
        row.encrypted_secret = row.encrypted_secret and encrypt(decrypt(row.encrypted_secret))
    elif isinstance(row, Keyring):
        row.encrypted = encrypt(decrypt(row.encrypted))
    else:
        for name in row.data.keys() & {"secret", "seed"}:
            row.data[name] = encrypt(decrypt(row.data[name]))
    row.save()
