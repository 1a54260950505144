import io
import sys
from argparse import ArgumentParser
from typing import Any

from approvals.audit.export import Scope
from approvals.audit.formats import FORMATS
from approvals.audit.signed_export import SignedExport
from portal.management import base
from portal.web.periods import period, read_option
from workflows.runtime.registry import get_workflow

PROGRESS_EVERY = 5_000


class Command(base.Command):
    help = "Write the audit, its chain heads and a signature to standard output. Dates are in UTC."
    read_only = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--from", metavar="DATE", help="the first day to include")
        parser.add_argument("--to", metavar="DATE", help="the last day to include")
        parser.add_argument(
            "--workflow",
            action="append",
            default=[],
            help="only this one's runs, and no account changes; may be given more than once",
        )
        parser.add_argument("--format", type=str.lower, choices=list(FORMATS), default="csv")

    def handle(self, **options: Any) -> None:
        start, end = period(read_option(options, "from"), read_option(options, "to"))
        workflows = [get_workflow(name.strip()) for name in options["workflow"]]
        export = SignedExport(Scope(None, start, end, workflows), options["format"])
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")

        total, told = export.scope.count() if options["verbosity"] else 0, 0
        for chunk in export:
            self.stdout.write(chunk, ending="")
            if total and (done := export.written["entry"]) // PROGRESS_EVERY > told:
                told = done // PROGRESS_EVERY
                self._progress(f"Exported {done:,} of {max(done, total):,} entries.")
        if told:
            self._progress(f"Exported and signed {export.written['entry']:,} entries.", "\n")
        if export.problems:
            self.stderr.write(
                f"Records that failed their check: {export.problems:,}. The file marks them, and "
                "countersign-verify will refuse it. Run verify_audit."
            )

    def _progress(self, text: str, ending: str = "\r") -> None:
        """A terminal keeps one line, and a log gets each."""
        if self.stderr.isatty():
            self.stderr.write(f"{text}\x1b[K", style_func=str, ending=ending)
        else:
            self.stderr.write(text)
