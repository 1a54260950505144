from argparse import ArgumentParser
from typing import Any

from portal.management import base
from portal.outbox import destinations
from workflows.registry import get_workflow


class Command(base.Command):
    help = "Post a workflow's gates to a Slack or Teams channel."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("workflow")
        parser.add_argument("url", help="the channel's webhook address, or an Apprise URL")

    def handle(self, *args: Any, workflow: str, url: str, **options: Any) -> None:
        channel = destinations.add_channel(get_workflow(workflow), url, actor=self.actor)
        self.stdout.write(f"Added {channel} to {workflow}. Its members will see gates' titles.")
