from django.core.management import CommandParser

from approvals.signing import rotation
from portal.management import base


class Command(base.Command):
    help = "Sign receipts, exports and grant tokens with a new key. Earlier keys stay published."

    def add_arguments(self, parser: CommandParser) -> None:
        way = parser.add_mutually_exclusive_group()
        way.add_argument(
            "--prepare",
            action="store_true",
            help="Only publish the next key, so that receivers can learn it before it signs.",
        )
        way.add_argument(
            "--leaked",
            action="append",
            nargs="?",
            const=rotation.CURRENT,
            type=str.strip,
            metavar="KID",
            help="Also stop publishing the key that is replaced or, as --leaked=KID, that one.",
        )
        way.add_argument(
            "--lost",
            action="store_true",
            help="Discard every key, because the SECRET_KEY that encrypts them is lost for good.",
        )

    def handle(self, prepare: bool, leaked: list[str] | None, lost: bool, **_: object) -> None:
        if prepare:
            self.stdout.write(
                f"Published, and not yet signing: {rotation.prepare(actor=self.actor)}"
            )
            self.stdout.write("Once receivers have it, run this again without --prepare.")
            return
        if lost:
            keys = rotation.replace_lost(actor=self.actor)
        else:
            keys = rotation.rotate(actor=self.actor, leaked=leaked or ())
        self.stdout.write(f"Now signing with: {keys.current['kid']}")
        self.stdout.write(f"Earlier keys that are still published: {len(keys.earlier):,}.")
        self.stdout.write("A receiver that reads its key from a file needs `public_keys --pem`.")
