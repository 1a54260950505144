"""A stopped process loses its locks, whatever it was doing. Nobody else is disconnected."""

import os
import sys
from contextlib import ExitStack

import psycopg
import pytest

from tests.support import needs
from tests.support.installation.driving import Installation
from tests.support.installation.services import pgbouncer
from tests.support.processes import scratch_database, wait_for

RUN = "SELECT id FROM workflows_run FOR NO KEY UPDATE SKIP LOCKED"
ACCOUNTS = "SELECT id FROM approvals_accountschain FOR UPDATE SKIP LOCKED"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One run that waits at a gate, and a sweep that goes through a pooler."""
    folder = tmp_path_factory.mktemp("frozen")
    with ExitStack() as stack:
        direct = stack.enter_context(scratch_database(needs.postgresql_url()))
        pooled = stack.enter_context(pgbouncer(folder, direct, 6))
        site = stack.enter_context(
            Installation(folder / "site", DATABASE_URL=pooled, COUNTERSIGN_LEASE_SECONDS="4")
        )
        site.serve()
        site.seed()
        site.start("payment", "open", order="open")
        site.reach("payment", "open", "suspended")
        site.urls = {"direct": direct, "pooled": pooled}
        site.sql = stack.enter_context(psycopg.connect(direct, autocommit=True)).execute
        # So that PostgreSQL's own timeout frees none of the processes that start from here on.
        site.environment["COUNTERSIGN_LEASE_SECONDS"] = "3600"
        yield site


def frozen(site, moment, route="direct"):
    site.environment["DATABASE_URL"] = site.urls[route]
    [pk] = site.sql("SELECT id FROM workflows_run").fetchone()
    process = site.spawn(sys.executable, "-m", "tests.workflows.store.freezing", moment, str(pk))
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), process.log.read_text()
    return process


@pytest.mark.parametrize(
    ("moment", "route", "rows"),
    [
        ("idle", "direct", RUN),
        ("midway_through_a_pipeline", "direct", RUN),
        ("not_reading", "pooled", RUN),
        ("changing_accounts", "direct", ACCOUNTS),
    ],
    ids=["idle", "pipeline", "result", "accounts"],
)
def test_a_frozen_process_loses_its_lock_and_a_bystander_keeps_its_own(site, moment, route, rows):
    with psycopg.connect(site.urls["direct"]) as bystander:
        bystander.execute("SELECT FROM auth_group FOR UPDATE")
        process = frozen(site, moment, route)
        try:
            assert not site.sql(rows).fetchall()
            wait_for(lambda: site.sql(rows).fetchall(), "the lock to be freed", seconds=20)
        finally:
            site.kill(process)
        assert bystander.execute("SELECT 1").fetchone() == (1,)


def test_a_claim_holds_no_lock_while_its_journal_is_sent(site):
    site.sql("UPDATE workflows_run SET version = 99, status = 'pending'")
    site.sql("""UPDATE workflows_event SET data = '"' || repeat('x', 10000000) || '"'""")
    process = frozen(site, "claiming")
    sending = (
        "SELECT backend_xid FROM pg_stat_activity "
        "WHERE datname = current_database() AND wait_event = 'ClientWrite'"
    )
    assert wait_for(lambda: site.sql(sending).fetchall(), "the journal to be sent") == [(None,)]
    assert site.sql("SELECT lease_token FROM workflows_run FOR UPDATE").fetchall() == [("frozen",)]
    site.kill(process)
