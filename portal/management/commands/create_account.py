from argparse import ArgumentParser
from typing import Any

from approvals import accounts
from portal.management import base


class Command(base.Command):
    help = "Create an account for a person or, with --service, for an automation."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--email", default="")
        parser.add_argument("--group", action="append", default=[], help="created if missing")
        parser.add_argument(
            "--service", action="store_true", help="an automation: it never decides"
        )
        parser.add_argument("--superuser", action="store_true")
        parser.add_argument("--token", action="store_true", help="print an API token, last")

    def handle(self, *args: Any, **options: Any) -> None:
        account = accounts.create_account(
            options["name"],
            actor=self.actor,
            email=options["email"],
            groups=options["group"],
            service=options["service"],
            superuser=options["superuser"],
        )
        self.stdout.write(f"Created {account}.")
        if options["token"]:
            self.stdout.write(accounts.issue_token(account, actor=self.actor))
