import json

from django.core.management import CommandError, CommandParser

from approvals.signing import jwks, keyring
from portal.management import base


class Command(base.Command):
    help = "Print the keys that verify receipts, exports and grant tokens, as a JWK set."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--pem",
            nargs="?",
            const="current",
            choices=["current", "next"],
            type=str.lower,
            help="Print one key as PEM: the current one, or the next that has been prepared.",
        )

    def handle(self, pem: str | None, **_: object) -> None:
        if not pem:
            self.stdout.write(json.dumps(jwks(), indent=2))
            return
        keys = keyring.load()
        if not (key := keys.current if pem == "current" else keys.upcoming):
            raise CommandError("There is no next key. Run rotate_signing_key --prepare first.")
        self.stdout.write(keyring.public_pem(key))
