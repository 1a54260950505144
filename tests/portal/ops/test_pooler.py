"""PgBouncer in transaction mode, where a server connection is ours for one transaction only."""

import sys
from contextlib import contextmanager

import psycopg
import pytest

from portal.web.server import THREADS
from tests.support import needs
from tests.support.installation.driving import Installation
from tests.support.installation.services import pgbouncer
from tests.support.processes import ROOT, scratch_database
from tests.upgrade.support import FOLDER, Sample

from .test_restores import approved_with_no_worker, execute

SESSION_STATE = """
SELECT name FROM pg_prepared_statements
UNION SELECT name FROM pg_cursors WHERE is_holdable
UNION SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
    AND name NOT IN ('application_name', 'client_encoding', 'TimeZone')  -- PgBouncer minds these.
UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""
# What recovery or a promoted replica leaves: the same tables, under a stamp that does not match.
NEW_TIMELINE = "UPDATE workflows_installation SET stamp = stamp || '0'"
TWO_CLAIMS = f"""
import os, psycopg
from django.db import connection
from portal.ops import restores
from workflows.connections.engine_pool import pool
from workflows.runtime.executor import execute

run_pk = Run.objects.get().pk
restores.watch()
connection.close()
pool.open()
execute(0)
psycopg.connect(os.environ["DATABASE_URL"], autocommit=True).execute({NEW_TIMELINE!r})
execute(run_pk)
"""


@contextmanager
def pooled(folder, pool_size):
    with (
        scratch_database(needs.postgresql_url()) as database,
        pgbouncer(folder, database, pool_size) as url,
        Installation(folder / "site", DATABASE_URL=url) as site,
    ):
        yield site


def left_on_the_server(site, pool_size):
    with psycopg.connect(site.environment["DATABASE_URL"], autocommit=True) as client:
        return {name for _ in range(pool_size) for (name,) in client.execute(SESSION_STATE)}


@pytest.mark.parametrize("pool_size", [1, 3])
def test_runs_go_through_a_pooler_and_leave_nothing_on_its_connections(tmp_path, pool_size):
    with pooled(tmp_path, pool_size) as site:
        site.serve()
        site.seed()
        orders = [f"order-{n}" for n in range(6)]
        for order in orders:
            site.start("payment", order, order=order)
        for order in orders:
            site.pay(order)
        assert "No findings" in site.manage("verify_audit").stdout
        assert "order-5" in site.manage("export_audit").stdout
        assert left_on_the_server(site, pool_size) == set()


def test_a_web_process_notices_a_restore_behind_a_pooler(tmp_path):
    with pooled(tmp_path, 3) as site:
        site.environment["COUNTERSIGN_RECONCILE_SECONDS"] = "3600"  # A sweep would notice too.
        site.serve()
        site.seed()
        site.start("payment", "open", order="open")
        site.gate("open")
        assert {site.call("reviewer", "/runs").status_code for _ in range(2 * THREADS)} == {200}
        execute(site.environment["DATABASE_URL"], NEW_TIMELINE)
        assert site.call("reviewer", "/runs").status_code == 401
        assert "payment open" in site.manage("after_restore").stdout


def test_a_worker_notices_a_restore_behind_a_pooler(tmp_path):
    with pooled(tmp_path, 3) as site:
        site.manage("migrate")
        approved_with_no_worker(site)
        site.manage("shell", "-c", TWO_CLAIMS)
        assert site.effects() == ["prepared open"]
        assert 'held: pay {"order":"open"}' in site.manage("after_restore").stdout


def test_processes_that_migrate_together_through_a_pooler_take_turns(tmp_path):
    with pooled(tmp_path, 2) as site:
        racers = [site.spawn(sys.executable, str(ROOT / "manage.py"), "migrate") for _ in range(3)]
        assert [racer.wait(180) for racer in racers] == [0, 0, 0]
        assert sum("Applying" in racer.log.read_text() for racer in racers) == 1
        assert left_on_the_server(site, 2) == set()


def test_a_stored_installation_is_upgraded_through_a_pooler(tmp_path):
    with (
        scratch_database(needs.postgresql_url()) as database,
        pgbouncer(tmp_path, database, 1) as url,
        Sample(tmp_path / "site", DATABASE_URL=url) as site,
    ):
        dump = str(FOLDER / "format_1/postgresql.sql")
        site.run(needs.program("psql"), "-v", "ON_ERROR_STOP=1", "-f", dump, database)
        site.manage("migrate")
        assert "No findings" in site.manage("verify_audit").stdout
        assert left_on_the_server(site, 1) == set()


def test_a_direct_connection_keeps_its_prepared_statements_and_settings(postgresql_site):
    code = (
        "from workflows.db.transactions import query; "
        f"print(*sorted(name for (name,) in query({SESSION_STATE!r}, ())))"
    )
    postgresql_site.manage("migrate")
    state = postgresql_site.manage("shell", "--no-imports", "-c", code).stdout.split()
    assert state == ["countersign_0", "jit", "plan_cache_mode"]
