from argparse import ArgumentParser

from approvals.access import get_account
from approvals.passkeys.enrolment import reset_passkeys
from portal.management import base


class Command(base.Command):
    help = "Remove all of a person's passkeys, for one who has lost them. It ends their sessions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("names", nargs="+", metavar="name")
        parser.add_argument("--reason", default="", help="kept in the audit")

    def handle(self, names: list[str], reason: str, **_: object) -> None:
        for account in [get_account(name, repr(name)) for name in names]:
            if reset_passkeys(account, actor=self.actor, reason=reason):
                said = "has no passkey now, and is signed out. They can sign in and add one."
            else:
                said = "has no passkey, so nothing was changed."
            self.stdout.write(f"{account} {said}")
