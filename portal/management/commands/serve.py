from argparse import ArgumentParser

from django.conf import settings
from django.core.management import CommandError

from approvals.passkeys import site
from portal.management import base
from portal.settings import environment
from portal.worker import embedded

from .web import listen


class Command(base.Command):
    help = "Migrate, then run the web server, a worker and beat together."
    always_migrates = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument(
            "--concurrency",
            type=int,
            default=settings.CELERY_WORKER_CONCURRENCY,
            help="How many runs to execute at once (default: %(default)s).",
        )

    def handle(self, port: int, concurrency: int, **_: object) -> None:
        if concurrency < 1:
            raise CommandError(f"--concurrency must be at least 1, not {concurrency}.")
        server = listen("127.0.0.1", port)
        address = f"http://127.0.0.1:{server.port}"
        if not environment.text("COUNTERSIGN_BASE_URL"):
            settings.COUNTERSIGN_BASE_URL = address
        elif address != settings.COUNTERSIGN_BASE_URL:
            self._say(f"Listening on {address}/")
        self.prepare()
        server.stop_on_signals()
        with embedded.background_work(concurrency, server.close_sockets):
            self._say(f"Countersign is at {site.origin()}/ (Ctrl-C stops it)")
            server.run()
            self._say("Stopping once the steps under way have finished. Ctrl-C again stops now.")
        self._say("Stopped.")

    def prepare(self) -> None:
        """The demo adds its samples here."""

    def _say(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()
