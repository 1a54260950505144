from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from portal import serving
from portal.management import base
from portal.settings import environment
from portal.startup import warm_up


class Command(base.Command):
    help = "Migrate, then run the web server, a worker and beat in this one process."
    always_migrates = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        warm_up()
        try:
            server = serving.listen(port)
        except (OSError, ValueError, OverflowError) as error:
            raise CommandError(
                f"Port {port} cannot be used: {error}. Try another --port."
            ) from None
        address = f"http://127.0.0.1:{server.effective_port}"
        if not environment.text("COUNTERSIGN_BASE_URL"):
            settings.COUNTERSIGN_BASE_URL = address
        self.prepare()
        self.stdout.write(f"Countersign is at {address}/ (Ctrl-C stops it)")
        self.stdout.flush()
        serving.run(server)
        self.stdout.write("Stopped.")

    def prepare(self) -> None:
        """The demo adds its samples here."""
