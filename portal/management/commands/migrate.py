from typing import Any

from django.core.management.base import CommandParser
from django.core.management.commands import migrate
from django.db.models.signals import pre_migrate

from portal.auth.receivers import require_known_key
from portal.ops.database import migrating


class Command(migrate.Command):
    help = "Bring the database up to date. Safe to run from several machines at once."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--new-key",
            action="store_true",
            help="the earlier SECRET_KEY is lost: encrypt secrets and seal runs with this one",
        )

    def execute(self, *args: Any, **options: Any) -> str | None:
        if options["new_key"]:
            pre_migrate.disconnect(require_known_key)
        with migrating():
            return super().execute(*args, **options)
