from argparse import ArgumentParser

from approvals.audit.resealing import reseal
from portal.management import base


class Command(base.Command):
    help = (
        "Accept the policies in force and the list of runs as they now are, and seal both with "
        "the current SECRET_KEY. Run verify_audit first."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--reason", required=True, help="why, for the audit")

    def handle(self, reason: str, **_: object) -> None:
        reseal(actor=self.actor, reason=reason)
        self.stdout.write("The policies in force and the tally of runs are sealed as they now are.")
