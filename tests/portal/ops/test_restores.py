"""Which histories of a database are noticed as a restore, with the real tools."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.support import needs
from tests.support.installation.backups import (
    BACK_UP_POSTGRESQL,
    BACK_UP_SQLITE,
    RESTORE_SQLITE,
    follow,
)
from tests.support.installation.driving import Installation
from tests.support.installation.servers import PostgreSQL
from tests.support.processes import scratch_database, wait_for

KILLED_WORKER = (
    "INSERT INTO workflows_worker "
    "(name, started_at, seen_at, slots, busy, waiting, processes, work) "
    "VALUES ('old:1', datetime(), datetime(), 1, 0, 0, '[]', '[]')"
)
KEY = "0123456789abcdef" * 4
TRUST = "COUNTERSIGN_TRUST_PHYSICAL_COPIES"
CONFIRM = ("after_restore", "confirm", "--all", "--keep-tokens")


def is_held(site):
    return "Accounts held: 2." in site.manage("after_restore").stdout


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as database:
        cursor = database.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def approved_with_no_worker(site):
    """Leaves the payment `open` one step from its call."""
    site.seed()
    server = site.serve()
    site.start("payment", "open", order="open")
    site.gate("open")
    site.kill(server)
    approve = (
        "from approvals.gates.decisions import decide; "
        "reviewer = Account.objects.get(username='reviewer'); "
        "decide(Approval.objects.get(), actor=reviewer, approve=True)"
    )
    site.manage("shell", "-c", approve)


@pytest.mark.parametrize("how", ["as documented", "over the same file"])
def test_a_payment_is_not_repeated_however_often_its_sqlite_backup_is_restored(tmp_path, how):
    needs.program("sqlite3")
    with Installation(tmp_path) as site:
        approved_with_no_worker(site)
        follow(site, BACK_UP_SQLITE)
        site.manage("reconcile")
        assert site.effects().count("paid open") == 1
        data = site.folder / "data"
        for _ in range(2):
            if how == "as documented":
                shutil.rmtree(data)
                follow(site, RESTORE_SQLITE)
            else:
                for log in data.glob("db.sqlite3-*"):
                    log.unlink()
                shutil.copyfile(site.folder / "backup/db.sqlite3", data / "db.sqlite3")
            site.manage("reconcile")
            assert site.effects().count("paid open") == 1
            assert 'held: pay {"order":"open"}' in site.manage("after_restore").stdout
        site.manage("verify_audit")


def test_looking_after_an_sqlite_database_or_moving_it_is_no_restore(tmp_path):
    with Installation(tmp_path) as site:
        site.seed()
        data = (site.folder / "data").rename(site.folder / "renamed")
        site.environment["COUNTERSIGN_DATA_DIR"] = str(data)
        with closing(sqlite3.connect(data / "db.sqlite3")) as database:
            database.executescript(f"{KILLED_WORKER}; VACUUM; ANALYZE")
        assert "No restore" in site.manage("after_restore").stdout
        with scratch_database(needs.postgresql_url()) as url:
            site.environment["SECRET_KEY"] = (data / "secret_key").read_text()
            site.environment["DATABASE_URL"] = url
            site.manage("move_from_sqlite", data / "db.sqlite3")
            count = "from workflows.models import Worker; print(Worker.objects.count())"
            assert site.manage("shell", "-c", count).stdout.split()[-1] == "0"
            execute(url, "VACUUM FULL")
            assert "No restore" in site.manage("after_restore").stdout


def test_a_backup_written_over_a_database_that_was_made_anew_is_a_restore(tmp_path):
    needs.program("sqlite3")
    with Installation(tmp_path) as site:
        site.seed()
        follow(site, BACK_UP_SQLITE)
        (tmp_path / "data/db.sqlite3").unlink()
        site.manage("migrate")
        shutil.copy(tmp_path / "backup/db.sqlite3", tmp_path / "data")
        assert is_held(site)


def test_a_copied_folder_can_be_trusted_and_a_backup_cannot(tmp_path):
    needs.program("sqlite3")
    with Installation(tmp_path) as site:
        site.seed()
        follow(site, BACK_UP_SQLITE)

        def use_a_copy(name):
            copy = shutil.copytree(site.environment["COUNTERSIGN_DATA_DIR"], tmp_path / name)
            site.environment["COUNTERSIGN_DATA_DIR"] = str(copy)

        use_a_copy("moved")
        site.environment[TRUST] = "true"
        site.manage("after_restore")
        site.environment[TRUST] = "false"
        assert "No restore" in site.manage("after_restore").stdout
        assert site.manage("export_audit").stdout.count("copy_trusted") == 1

        use_a_copy("copied")
        assert is_held(site)

        site.environment[TRUST] = "true"
        shutil.copy(tmp_path / "backup/db.sqlite3", tmp_path / "copied")
        assert is_held(site)


def test_a_backup_that_is_moved_to_postgresql_is_still_a_restore(tmp_path):
    needs.program("sqlite3")
    with Installation(tmp_path, SECRET_KEY=KEY) as site:
        site.seed()
        site.run("sqlite3", "data/db.sqlite3", ".backup copy.sqlite3")
        with scratch_database(needs.postgresql_url()) as url:
            site.environment["DATABASE_URL"] = url
            site.manage("move_from_sqlite", "copy.sqlite3")
            assert is_held(site)


def test_pg_restore_clean_under_running_processes_repeats_nothing(tmp_path):
    needs.program("pg_dump")
    with (
        scratch_database(needs.postgresql_url()) as url,
        Installation(tmp_path, DATABASE_URL=url) as site,
    ):
        site.manage("migrate")
        approved_with_no_worker(site)
        follow(site, BACK_UP_POSTGRESQL)
        # With one sweep at the start and no other, only each request's own statements can tell.
        site.environment["COUNTERSIGN_RECONCILE_SECONDS"] = "3600"
        site.serve()
        site.reach("payment", "open", "completed")
        site.manage("deactivate_account", "requester")
        for _ in range(2):
            site.run("pg_restore", "--clean", "-1", f"--dbname={url}", "countersign.dump")
            assert {site.call("requester", "/runs").status_code for _ in range(20)} == {401}
            site.manage("reconcile")
            assert site.effects().count("paid open") == 1
            assert is_held(site)
            site.manage(*CONFIRM)
            assert site.status("payment", "open") == "stalled"


def test_recovery_to_a_point_in_time_is_a_restore_and_a_crash_is_not(tmp_path):
    with PostgreSQL() as server, Installation(tmp_path, SECRET_KEY=KEY) as site:
        execute(server.url, "CREATE ROLE app LOGIN")  # With no privileges, as on a managed server.
        execute(server.url, "CREATE DATABASE app OWNER app")
        site.environment["DATABASE_URL"] = re.sub(r"\bpostgres\b", "app", server.url)
        site.manage("migrate")
        site.seed()
        server.stop()
        server.start()
        site.serve()
        assert site.call("reviewer", "/runs").status_code == 200

        def as_owner(*command):
            subprocess.run(command, check=True, **server.options)

        basebackup = Path(server.command[0]).resolve().with_name("pg_basebackup")
        as_owner(basebackup, "-d", server.url, "-D", "base", "--checkpoint=fast", "--no-sync")
        site.manage("deactivate_account", "reviewer")
        server.stop()
        as_owner("sh", "-c", "rm -r data && mv base data && touch data/recovery.signal")
        server.command += ["--restore_command=false", "--recovery_target=immediate"]
        server.command += ["--recovery_target_action=promote"]
        server.start()
        wait_for(lambda: not execute(server.url, "SELECT pg_is_in_recovery()"), "the promotion")

        refusal = site.call("reviewer", "/runs")  # The same process, on a new connection.
        assert refusal.status_code == 401 and "restored" in refusal.json()["detail"]
        site.manage(*CONFIRM)
        execute(server.url, "CHECKPOINT")
        assert not is_held(site)


def test_a_failover_can_be_trusted_and_pg_restore_cannot(tmp_path):
    needs.program("pg_dump")
    with (
        PostgreSQL() as server,
        Installation(tmp_path, DATABASE_URL=server.url, **{TRUST: "true"}) as site,
    ):
        site.manage("migrate")
        site.seed()
        site.serve()
        server.stop()
        Path(server.folder, "data/standby.signal").touch()
        server.start()
        assert execute(server.url, "SELECT pg_promote()")

        site.start("payment", "after", order="after")
        site.pay("after")
        assert site.manage("export_audit").stdout.count("copy_trusted") == 1
        follow(site, BACK_UP_POSTGRESQL)
        site.run("pg_restore", "--clean", "-1", f"--dbname={server.url}", "countersign.dump")
        assert is_held(site)
