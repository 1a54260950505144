from argparse import ArgumentParser
from typing import Any

from approvals import accounts
from approvals.access import PERMISSIONS
from portal.management import base
from workflows.models import Workflow
from workflows.registry import get_workflow


class Command(base.Command):
    help = "Give an account or a group permissions on workflows."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="an account or a group")
        parser.add_argument("permissions", nargs="+", type=str.lower, choices=PERMISSIONS)
        where = parser.add_mutually_exclusive_group(required=True)
        where.add_argument("--workflow")
        where.add_argument("--all", action="store_true", help="every workflow now known")

    def handle(self, *args: Any, **options: Any) -> None:
        holder = accounts.get_holder(options["name"])
        workflows = (
            list(Workflow.objects.all()) if options["all"] else [get_workflow(options["workflow"])]
        )
        accounts.permit(holder, options["permissions"], workflows, actor=self.actor)
        names = (
            ", ".join(workflow.name for workflow in workflows) or "no workflow: none is known yet"
        )
        self.stdout.write(f"{holder} has {', '.join(options['permissions'])} on {names}.")
