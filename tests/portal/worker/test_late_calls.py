"""Real workers whose calls outlast a freeze or a crash of the database, and an operator."""

import os
import signal
import time
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from tests.support.installation.driving import Installation
from tests.support.installation.servers import PostgreSQL, Redis
from tests.support.processes import wait_for

LEASE_SECONDS = 2
NOT_SEEN = {"outcome": "failed", "comment": "The bank shows nothing."}


class Bank(Installation):
    def begin(self, run_id, name):
        self.start("transfer", run_id, name=name)
        self.approve(self.gate(run_id)).raise_for_status()

    def calls(self, name):
        return self.effects().count(f"began {name}")

    def act(self, run_id, action, body):
        return self.call("reviewer", f"/workflows/transfer/runs/{run_id}/{action}", body)

    def audited(self, run_id):
        entries = self.read(f"/workflows/transfer/runs/{run_id}/audit")["results"]
        return [entry["kind"] for entry in entries]

    def is_ready(self):
        return self.http.get(f"{self.url}/readyz?workers").status_code == 200

    @contextmanager
    def frozen_during(self, name):
        """The worker begins the call and is frozen. Another takes its place meanwhile."""
        self.begin(name, name)
        wait_for(lambda: self.calls(name), "the call to begin")
        os.killpg(self.first.pid, signal.SIGSTOP)
        other = self.worker()
        try:
            self.reach("transfer", name, "stalled")
            yield
        finally:
            self.kill(other)
            os.killpg(self.first.pid, signal.SIGCONT)


def outlast_a_lease():
    """The length of the fault is what is being tested."""
    time.sleep(2 * LEASE_SECONDS)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        database, broker = stack.enter_context(PostgreSQL()), stack.enter_context(Redis())
        settings = {"DATABASE_URL": database.url, "CELERY_BROKER_URL": broker.url}
        settings["COUNTERSIGN_LEASE_SECONDS"] = str(LEASE_SECONDS)
        site = stack.enter_context(Bank(tmp_path_factory.mktemp("site"), **settings))
        site.manage("migrate")
        site.seed()
        site.manage("permit", "reviewer", "manage", "--all")
        site.database, site.first = database, site.worker()
        site.beat()
        site.serve("web")
        yield site
        site.manage("verify_audit")


def test_a_frozen_workers_call_cannot_be_settled_as_failed_and_settles_itself(site):
    with site.frozen_during("frozen"):
        refusal = site.act("frozen", "settle", NOT_SEEN)
        assert refusal.status_code == 409 and "may still be running" in refusal.text
        site.release("frozen")
    site.reach("transfer", "frozen", "completed")
    assert site.read("/workflows/transfer/runs/frozen")["result"] == "wired"
    assert site.calls("frozen") == 1


def test_a_worker_that_was_cut_off_contradicts_the_operator_and_the_repeat_is_held(site):
    with site.frozen_during("cut-off"):
        site.database.stop()  # Soon nothing shows that the frozen worker is alive.
        site.database.start()
        wait_for(lambda: site.act("cut-off", "settle", NOT_SEEN).status_code == 200, "settling")
        site.release("cut-off")
    wait_for(lambda: "call_contradicted" in site.audited("cut-off"), "the worker's report")
    site.begin("again", "cut-off")
    site.reach("transfer", "again", "stalled")
    assert site.calls("cut-off") == 1
    site.act("cut-off", "acknowledge", {"comment": "It was paid."}).raise_for_status()


def test_a_call_keeps_its_lease_while_the_database_refuses_new_connections(site):
    with psycopg.connect(site.database.url, autocommit=True) as database:
        # Its supervisor has connected again since the last test's crash.
        reported = "SELECT FROM workflows_worker WHERE seen_at > %s"
        now = database.execute("SELECT now()").fetchone()
        wait_for(lambda: database.execute(reported, now).rowcount, "the worker's report")
    site.begin("refusing", "refusing")
    wait_for(lambda: site.calls("refusing"), "the call to begin")
    server = site.database.url.removesuffix("/postgres")
    with psycopg.connect(f"{server}/template1", autocommit=True) as admin:
        admin.execute("ALTER DATABASE postgres ALLOW_CONNECTIONS false")
        outlast_a_lease()
        site.release("refusing")
        admin.execute("ALTER DATABASE postgres ALLOW_CONNECTIONS true")
    site.reach("transfer", "refusing", "completed")
    assert not {"run_stalled", "call_ended_late"} & set(site.audited("refusing"))


def test_a_result_outwaits_a_crash_of_the_database_that_is_longer_than_a_lease(site):
    site.begin("outage", "outage")
    wait_for(lambda: site.calls("outage"), "the call to begin")
    site.database.stop()
    site.release("outage")
    outlast_a_lease()
    site.database.start()
    wait_for(site.is_ready, "the site")
    site.reach("transfer", "outage", "completed")
    assert site.calls("outage") == 1
