from typing import Any

from django.core.management.commands import migrate

from portal.ops.database import turn_to_migrate


class Command(migrate.Command):
    help = "Bring the database up to date. Safe to run from several machines at once."

    def execute(self, *args: Any, **options: Any) -> str | None:
        with turn_to_migrate():
            return super().execute(*args, **options)
