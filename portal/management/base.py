"""What Countersign's commands share."""

import getpass
import os
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import OperationalError, connection

from portal.ops import database
from workflows.errors import CountersignError
from workflows.registry import store_workflows


class Command(BaseCommand):
    """Starts from an up-to-date database, and turns a refusal into a message and exit code 1."""

    requires_system_checks = []
    # A command that promises to write nothing does not migrate either.
    read_only = False
    always_migrates = False

    @property
    def actor(self) -> str:
        """Who the audit says acted."""
        try:
            return f"command line ({getpass.getuser()})"
        except (KeyError, OSError):  # A container may run as a user that has no name.
            return f"command line (uid {os.getuid()})"

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            self._prepare_database()
            return super().execute(*args, **options)
        except CountersignError as error:
            raise CommandError(str(error)) from None
        except OperationalError as error:
            raise CommandError(f"The database failed: {' '.join(str(error).split())}") from None

    def _prepare_database(self) -> None:
        # Others may be using PostgreSQL, so its migration is the operator's decision.
        if self.read_only or not (self.always_migrates or connection.vendor == "sqlite"):
            database.require_current()
        else:
            database.migrate()
        if not self.read_only:
            store_workflows()
