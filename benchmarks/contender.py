"""An engine in a process of its own, on a database of its own, waiting to be measured."""

import argparse
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import harness
import psycopg
from psycopg import sql

HERE = Path(__file__).resolve().parent
WARM_UP_RUNS = 40

# Each one's script and arguments.
_OURS = {
    "inline": ["bench_countersign.py", "inline"],
    "Celery": ["bench_countersign.py", "celery"],
    "inline, 50 rules": ["bench_countersign.py", "inline", "--rules", "50"],
    "Celery, 50 rules": ["bench_countersign.py", "celery", "--rules", "50"],
    "two workers": ["bench_countersign.py", "celery", "--workers", "2"],
    "HTTP": ["bench_countersign.py", "http"],
    "earlier": ["bench_countersign.py", "celery"],
    "bare commits": ["bench_floor.py"],
}
PEERS = {
    "DBOS sync": ["bench_dbos.py", "sync"],
    "DBOS async": ["bench_dbos.py", "async"],
    "LangGraph": ["bench_langgraph.py"],
}


@contextmanager
def scratch_database(server_url: str) -> Iterator[str]:
    name = f"bench_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        for setting in ("fsync", "synchronous_commit"):
            if admin.execute("SELECT current_setting(%s)", [setting]).fetchone() != ("on",):
                raise SystemExit(f"PostgreSQL's {setting} must be on.")
        admin.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(sql.Identifier(name)))


class Contender:
    """It lasts until `stack` closes."""

    def __init__(self, name: str, options: argparse.Namespace, stack: ExitStack) -> None:
        self.name, self._timeout = name, options.timeout
        script, *arguments = (_OURS | PEERS)[name]
        python = options.peers_python if name in PEERS else sys.executable
        self._command = [python, HERE / script, *arguments]
        checkout = options.earlier if name == "earlier" else options.checkout
        self._folder = stack.enter_context(tempfile.TemporaryDirectory())
        (effect_log := Path(self._folder, "effects")).touch()
        self._environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(HERE), str(checkout)]),
            harness.DATABASE: stack.enter_context(scratch_database(options.database_url)),
            harness.EFFECT_LOG: str(effect_log),
        }
        self._start()
        stack.callback(self._stop)

    def _start(self) -> None:
        ours, theirs = os.pipe()
        self._process = subprocess.Popen(
            self._command,
            cwd=self._folder,
            env=self._environment | {harness.REPLIES: str(theirs)},
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            pass_fds=[theirs],
            start_new_session=True,
        )
        os.close(theirs)
        self._replies = os.fdopen(ours)

    def _stop(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._replies.close()

    def warm_up(self) -> None:
        self.measure("cycles", WARM_UP_RUNS)

    def measure(self, name: str, size: int, *arguments: str) -> dict[str, float]:
        if name == "cold_resume":
            [run_id] = harness.new_ids(1)
            self.measure("park_long_run", size, run_id)
            self._stop()
            self._start()
            return self.measure("resume", size, run_id)
        assert self._process.stdin
        os.write(self._process.stdin.fileno(), f"{json.dumps([name, size, *arguments])}\n".encode())
        if not select.select([self._replies], [], [], self._timeout)[0]:
            raise SystemExit(f"{self.name}: {name} took more than {self._timeout} s.")
        if not (reply := self._replies.readline()):
            raise SystemExit(f"{self.name}: {name} failed.")
        figures: dict[str, float] = json.loads(reply)
        return figures
