"""Driving a real installation of the workflows in hanging_flows.py, with a short lease."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psycopg

from tests.support.processes import wait_for

from .driving import Installation

LEASE_SECONDS = 4


class Hanging(Installation):
    def __init__(self, folder, **environment):
        flows = "tests.support.installation.hanging_flows"
        lease = str(LEASE_SECONDS)
        super().__init__(
            folder, COUNTERSIGN_WORKFLOWS=flows, COUNTERSIGN_LEASE_SECONDS=lease, **environment
        )

    def query(self, statement):
        url = self.environment.get("DATABASE_URL")
        database = psycopg.connect(url) if url else sqlite3.connect(self.folder / "data/db.sqlite3")
        with closing(database):
            return database.execute(statement).fetchall()

    def reported(self, column):
        ((value,),) = self.query(f"SELECT {column} FROM workflows_worker")
        return json.loads(value) if column in ("work", "processes") else value

    def connections(self):
        """How many the worker has to PostgreSQL."""
        own = "datname = current_database() AND application_name = 'worker'"
        is_postgresql = "DATABASE_URL" in self.environment
        return is_postgresql and len(self.query(f"SELECT 1 FROM pg_stat_activity WHERE {own}"))

    def states(self):
        return {process["pid"]: process["state"] for process in self.reported("processes")}

    def pids(self, name):
        """The process of each time that a body of this name, or of this name's group, began."""
        began = [line.split()[1:] for line in self.effects() if line.startswith("began ")]
        return [int(pid) for each, pid in began if name in (each, each.partition("-")[0])]

    def hang(self, name, how="wait"):
        self.start("hanging", name, name=name, how=how)
        return wait_for(lambda: self.pids(name), f"{name} to begin")[0]

    def begin_call(self, name):
        self.start("calling", name, name=name)
        self.approve(self.gate(name)).raise_for_status()
        return wait_for(lambda: self.pids(name), f"{name} to begin")[0]

    def finish(self, name, workflow="hanging"):
        self.release(name)
        self.reach(workflow, name, "completed")

    def works(self, name):
        """A timer fires, and an approved payment is made."""
        self.start("timed", f"timer-{name}")
        self.start("payment", f"pay-{name}", order=f"pay-{name}")
        self.pay(f"pay-{name}")
        self.reach("timed", f"timer-{name}", "completed")


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()  # Z: ended, and not yet reaped.
    return False
