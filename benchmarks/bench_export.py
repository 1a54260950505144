"""Times exporting the audit and verifying the export, on PostgreSQL. See docs/performance.md.

    python benchmarks/bench_export.py postgresql://postgres@127.0.0.1:5432/postgres

It makes a database of its own, and fills it by taking real runs through a gate. Each command is
a new process, so its time includes starting Python, and its memory is that process's peak.
"""

import argparse
import json
import logging
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import django

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.processes import scratch_database  # noqa: E402


def fill(world, entries):
    from django.db import connection

    from approvals.models import AuditEntry
    from tests.support.runs import scenes

    refund = world.define(scenes.refund)
    while (missing := entries - AuditEntry.objects.count()) > 0:
        for _ in range(min(1_000, missing // 10 + 1)):
            world.approve(world.start(refund, amount=10), comment="Checked against the order.")
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")
    return AuditEntry.objects.count()


def measure(arguments, output):
    """Its time, peak memory and progress. `getrusage` would count this process's memory too."""
    with output.open("wb") as out, tempfile.TemporaryFile() as errors:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen([sys.executable, *arguments], stdout=out, stderr=errors)
        while process.poll() is None:
            with suppress(OSError, TypeError):  # It has just ended.
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        errors.seek(0)
        said = errors.read().decode()
    if process.returncode:
        raise RuntimeError(said)
    return f"{seconds:6.1f} s, {peak >> 10:3} MiB, {len(said.splitlines()):2} lines of progress"


def compare(sizes, folder):
    from approvals.signing import jwks
    from tests.support.world import World

    world, keys, summary = World(), folder / "jwks.json", folder / "summary"
    keys.write_text(json.dumps(jwks()))
    for size in sorted(sizes):
        entries = fill(world, size)
        for format in ("csv", "jsonl"):
            file = folder / f"audit.{format}"
            export = measure([ROOT / "manage.py", "export_audit", "--format", format], file)
            verify = measure(["-m", "countersign_client.verify", file, "--keys", keys], summary)
            if f"holds {entries:,} entries" not in summary.read_text():
                raise RuntimeError(summary.read_text())
            print(f"{entries:,} entries as {format}, {file.stat().st_size >> 20} MiB")
            print(f"  export {export}\n  verify {verify}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="a PostgreSQL URL, as a role that can create databases")
    parser.add_argument("--entries", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    with scratch_database(options.server) as url, tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DATABASE_URL=url,
            SECRET_KEY=secrets.token_hex(32),
            DJANGO_SETTINGS_MODULE="portal.settings",
            CELERY_BROKER_URL="",
            COUNTERSIGN_WORKFLOWS="",
            COUNTERSIGN_DATA_DIR=folder,
            PYTHONPATH=str(ROOT / "client/src"),
        )
        django.setup()
        logging.disable(logging.INFO)
        from django.core.management import call_command

        call_command("migrate", verbosity=0)
        compare(options.entries, Path(folder))


if __name__ == "__main__":
    main()
