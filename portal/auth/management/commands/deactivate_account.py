from argparse import ArgumentParser

from approvals.access import get_account
from approvals.accounts.deactivation import deactivate_account
from portal.auth.management.too_few_reviewers import list_stranded
from portal.management import base


class Command(base.Command):
    help = "Shut an account out, and list the open gates and questions left with too few people."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--reason", default="", help="kept in the audit")

    def handle(self, name: str, reason: str, **_: object) -> None:
        account = get_account(name, repr(name))
        stranded = deactivate_account(account, actor=self.actor, reason=reason)
        self.stdout.write(
            f"{account} is deactivated: sessions and tokens are ended, claims freed, "
            "and votes on open gates voided."
        )
        list_stranded(self.stdout, stranded)
        if not stranded:
            self.stdout.write("No gate is left stranded.")
