"""What migrations work out about stored gates: whom they bar and why, and who approved them."""

import json
import sqlite3
from contextlib import ExitStack, closing

import psycopg
import pytest

from tests.support import needs
from tests.support.processes import scratch_database

from .support import FOLDER, Sample

REASONS = {
    "requester": "requester",
    "author@example.com": "excluded",
    "starter": "starter",
    "zoë": "on_behalf_of",
    "second": "advancer",
    "third": "former_alias",
    "octocat": "reported",
    "mystery": "unknown",
}
PACKED = "\n".join(["", *sorted(REASONS), ""])
RUN = "(SELECT id FROM workflows_run WHERE run_id = 'parked')"
# The stored gates bar only their requester, so one is given a name of each kind. `lifted` is a
# starter whom the column does not hold.
MORE_BARS = f"""
UPDATE workflows_run SET started_by = 'Starter', on_behalf_of = 'ZOË',
       starters = '["Starter", "Octocat", "third", "lifted"]' WHERE id = {RUN};
UPDATE workflows_suspension SET advanced_by = '["second", "requester"]' WHERE run_id = {RUN};
UPDATE approvals_approval SET barred = '{PACKED}',
       review = '{{"exclude": ["Author@example.com", "requester"]}}' WHERE run_id = {RUN};
UPDATE approvals_auditentry SET kind = 'bar_kept', detail = '{{"on": "Third"}}'
 WHERE kind = 'filed' AND run_id = {RUN};
"""
BARS = """
SELECT r.run_id, b.name, b.reason FROM approvals_approval a
  JOIN workflows_run r ON r.id = a.run_id LEFT JOIN approvals_bar b ON b.approval_id = a.id
"""
# No stored approver is in a group.
MEMBERSHIP = """
UPDATE auth_group SET name = 'Finance';
UPDATE approvals_account_groups SET account_id = (SELECT id FROM approvals_account
 WHERE username = 'reviewer');
"""
APPROVERS = """
SELECT r.run_id, a.approvers FROM approvals_approval a JOIN workflows_run r ON r.id = a.run_id
 WHERE a.approvers <> '[]'
"""


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database(request, tmp_path_factory):
    vendor, tmp_path = request.param, tmp_path_factory.mktemp("migrated")
    dump = FOLDER / f"format_1/{vendor}.sql"
    with ExitStack() as stack:
        if vendor == "postgresql":
            url = stack.enter_context(scratch_database(needs.postgresql_url()))
            site = stack.enter_context(Sample(tmp_path, DATABASE_URL=url))
            site.run(needs.program("psql"), "-v", "ON_ERROR_STOP=1", "-f", dump, url)
            database = stack.enter_context(psycopg.connect(url, autocommit=True))
            database.execute(MORE_BARS + MEMBERSHIP)
        else:
            site = stack.enter_context(Sample(tmp_path))
            (tmp_path / "data").mkdir()
            database = stack.enter_context(closing(sqlite3.connect(tmp_path / "data/db.sqlite3")))
            database.executescript(dump.read_text() + MORE_BARS + MEMBERSHIP)
        site.manage("migrate")
        yield database


def test_stored_gates_bar_exactly_whom_they_did(database):
    found = database.execute(BARS).fetchall()
    assert {name: reason for run, name, reason in found if run == "parked"} == REASONS
    assert [bar[1:] for bar in found if bar[0] != "parked"] == [("requester", "requester")] * 9


def test_approvals_that_can_still_lead_to_a_call_name_their_approvers(database):
    found = {run: json.loads(text) for run, text in database.execute(APPROVERS).fetchall()}
    approvers = [{"name": "reviewer", "groups": ["finance"]}]
    assert found == dict.fromkeys(["outside", "unknown", "regions"], approvers)
