"""The first release stored secrets readably. Migrating leaves no trace of them, and loses none."""

import json
import re
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import psycopg
import pytest

from tests.support import needs
from tests.support.processes import scratch_database

from .support import FOLDER, Sample

# Deleted, it leaves more free pages than the migrations use again.
LONG = "samplesession " * 100_000
MORE = """
INSERT INTO django_session VALUES ('samplesessionid', 'samplesessiondata', '2100-01-01');
INSERT INTO portal_cacheentry VALUES ('samplecachekey', '', '2100-01-01');
INSERT INTO socialaccount_socialaccount
  (provider, uid, last_login, date_joined, extra_data, user_id)
  SELECT 'sso', 'uid', '2020-01-01 00:00:00', '2020-01-01 00:00:00',
    '{"access_token": "sampleprovidertoken"}', id
  FROM approvals_account WHERE username = 'second';
INSERT INTO portal_destination (kind, url, secret, created_at, claim_token, workflow_id)
  SELECT 'chat', 'slack://samplechannel/' || name, '', '2020-01-01 00:00:00', '', id
  FROM workflows_workflow;
DELETE FROM portal_destination WHERE url = 'slack://samplechannel/deploy';
UPDATE portal_delivery SET error =
  'RemoteProtocolError: illegal status line: bytearray(b''POST /sampleechoedpath HTTP/1.1'')';
"""
# The planner keeps samples only of a column that has several values.
SAMPLED = """
INSERT INTO django_session VALUES ('samplesessionid2', 'samplesessiondata2', '2100-01-01');
INSERT INTO portal_cacheentry VALUES ('samplecachekey2', '', '2100-01-01');
ANALYZE;
"""
DELETED = f"""
INSERT INTO django_session VALUES ('gone', '{LONG}', '2100-01-01');
DELETE FROM django_session WHERE session_key = 'gone';
"""
ONLY_REPORTED = """
DELETE FROM portal_delivery;
DELETE FROM portal_destination;
DELETE FROM mfa_authenticator;
UPDATE workflows_run SET version = NULL;
"""
ADDED = ("samplesession", "samplecachekey", "sampleprovidertoken", "samplechannel", "sampleechoed")
READ = """
import json
from allauth.mfa.models import Authenticator
from allauth.mfa.utils import decrypt
from portal.models import Destination

totp = decrypt(Authenticator.objects.get(type="totp").data["secret"])
print(json.dumps([totp, *(f"{one} {one.url} {one.secret}" for one in Destination.objects.all())]))
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path):
    """A stored installation that has not been migrated."""
    dump = FOLDER / "format_1" / f"{request.param}.sql"
    known = json.loads(dump.with_suffix(".json").read_text())
    with ExitStack() as stack:
        if request.param == "postgresql":
            url = stack.enter_context(scratch_database(needs.postgresql_url()))
            site = stack.enter_context(Sample(tmp_path, DATABASE_URL=url))
            site.run(needs.program("psql"), "-v", "ON_ERROR_STOP=1", "-f", str(dump), url)
            with psycopg.connect(url) as database:
                database.execute(MORE + SAMPLED)
            statistics = (needs.program("psql"), "-Atc", "SELECT * FROM pg_stats", url)
            dump_it = (needs.program("pg_dump"), url)
            site.copy = lambda: (site.run(*dump_it) + site.run(*statistics)).encode()
        else:
            site = stack.enter_context(Sample(tmp_path))
            (data := tmp_path / "data").mkdir()
            (data / "db.sqlite3.lock").touch()  # As every release leaves where it ran.
            # It stays open, as after a crash, so that the write-ahead log is not deleted.
            database = stack.enter_context(closing(sqlite3.connect(data / "db.sqlite3")))
            database.executescript("PRAGMA journal_mode=WAL; PRAGMA secure_delete=OFF;")
            database.executescript(dump.read_text() + MORE + DELETED)
            # In another process: closing the file in this one would drop the connection's locks.
            site.copy = lambda: subprocess.check_output(["cat", *data.glob("db.sqlite3*")])
        site.known, site.seed = known, re.search(r'"seed": "(\w+)"', dump.read_text())[1]
        yield site


def test_secrets_are_encrypted_only_with_the_right_key_and_leave_no_trace(site):
    totp, webhook = site.known["totp"], site.known["webhook"]
    secrets = [totp, site.seed, webhook["url"], webhook["secret"], *ADDED]

    def readable():
        copy = site.copy()
        return [secret for secret in secrets if secret.encode() in copy]

    key, site.environment["SECRET_KEY"] = site.environment["SECRET_KEY"], "wrong-" + "k" * 50
    refused = site.manage("migrate", check=False)
    assert (refused.returncode, "Nothing was changed" in refused.stderr) == (1, True)
    assert "COUNTERSIGN_RETIRED_KEYS" in refused.stderr
    assert readable() == secrets

    site.environment["SECRET_KEY"] = key
    site.manage("migrate")
    assert readable() == []
    read, *destinations = json.loads(site.manage("shell", "-v0", "-c", READ).stdout)
    assert read == totp
    host = webhook["url"].split("/")[2]
    assert destinations[0] == f"webhook 1 ({host}) {webhook['url']} {webhook['secret']}"
    assert any(one.endswith("(slack) slack://samplechannel/payment ") for one in destinations)

    site.serve()
    lapsed, working = (site.known["tokens"][name] for name in ("second", "reviewer"))
    assert [site.api(token).get("/runs").status_code for token in (lapsed, working)] == [401, 200]


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_another_key_is_refused_with_no_secret_and_no_native_run(site):
    """It would still seal the list of policies, and then no gate could be decided."""
    with closing(sqlite3.connect(site.folder / "data" / "db.sqlite3")) as database:
        database.executescript(ONLY_REPORTED)
    site.environment["SECRET_KEY"] = "wrong-" + "k" * 50
    assert "Nothing was changed" in site.manage("migrate", check=False).stderr


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_an_installation_that_lost_its_key_can_still_be_upgraded(site):
    site.environment["SECRET_KEY"] = "new-" + "k" * 50
    assert "migrate --new-key" in site.manage("list_destinations", check=False).stderr
    site.manage("migrate", "--new-key")
    assert json.loads(site.manage("shell", "-v0", "-c", READ).stdout)[0] == site.known["totp"]
