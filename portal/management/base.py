"""What Countersign's commands share."""

import getpass
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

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
        return f"command line ({getpass.getuser()})"

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            self._prepare_database()
        except OperationalError as error:
            raise CommandError(
                f"The database cannot be reached. Check DATABASE_URL. {error}"
            ) from None
        try:
            return super().execute(*args, **options)
        except CountersignError as error:
            raise CommandError(str(error)) from None

    def _prepare_database(self) -> None:
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            is_shared = settings.DATABASES["default"]["ENGINE"].endswith("postgresql")
            if self.read_only or (is_shared and not self.always_migrates):
                raise CommandError("The database is not up to date. Run the migrate command first.")
            call_command("migrate", verbosity=0, skip_checks=True)
        if not self.read_only:
            store_workflows()
