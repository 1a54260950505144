"""What a release stored opens whole in this code, and its work goes on to the end."""

import json
import sqlite3
from contextlib import ExitStack, closing

import pytest
from countersign_client.verify.cli import main as verify

from tests.support import needs
from tests.support.processes import scratch_database, wait_for
from tests.support.receivers import http_server
from tests.support.web.accounts import code_for

from .support import DEPLOY, FOLDER, PASSWORD, Sample

DUMPS = sorted(FOLDER.glob("format_*/*.sql"))


@pytest.fixture(scope="module", params=DUMPS, ids=lambda dump: f"{dump.parent.name}-{dump.stem}")
def site(request, tmp_path_factory):
    """A stored installation, migrated and serving."""
    dump, folder = request.param, tmp_path_factory.mktemp("upgraded")
    known = json.loads(dump.with_suffix(".json").read_text())
    with ExitStack() as stack:
        receiver = stack.enter_context(http_server())
        statements = dump.read_text().replace(known["webhook"]["url"], receiver.url)
        settings = {}
        if dump.stem == "postgresql":
            settings["DATABASE_URL"] = stack.enter_context(scratch_database(needs.postgresql_url()))
        site = stack.enter_context(Sample(folder, tokens=known["tokens"], **settings))
        if settings:
            (folder / "dump.sql").write_text(statements)
            psql = needs.program("psql")
            site.run(psql, "-v", "ON_ERROR_STOP=1", "-f", "dump.sql", settings["DATABASE_URL"])
        else:
            (folder / "data").mkdir()
            (folder / "data" / "db.sqlite3.lock").touch()  # As every release leaves where it ran.
            with closing(sqlite3.connect(folder / "data" / "db.sqlite3")) as database:
                database.executescript(statements)
        site.manage("migrate")
        site.serve()
        site.known, site.receiver = known, receiver
        site.exports = sorted(dump.parent.glob(f"{dump.stem}-export.*"))
        site.replies = {path: site.seen(path) for path in known["replies"]}
        yield site


def as_far_as(new, old):
    """`new` without the keys that `old` lacks, since replies may gain fields."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: as_far_as(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(as_far_as, new, old))
    return new


def sign_in(page, site, login, code=None):
    page.context.clear_cookies()
    page.goto(f"{site.url}/accounts/")
    page.fill("[name=login]", login)
    page.fill("[name=password]", PASSWORD)
    with page.expect_navigation():
        page.press("[name=password]", "Enter")
    if code:
        page.fill("[name=code]", code())
        with page.expect_navigation():
            page.press("[name=code]", "Enter")
    return page.url == f"{site.url}/accounts/"


def test_every_record_reads_as_it_did(site):
    assert as_far_as(site.replies, site.known["replies"]) == site.known["replies"]


def test_stored_calls_are_indexed_as_new_ones_are(site):
    script = """
from approvals.gates.call_keys import exact_keys, key_given, key_of
from approvals.gates.terms import Call, calls_of
from approvals.models import Approval, Grant
grants = Grant.objects.exclude(digest="")
assert grants
for grant in grants:
    workflow, call = grant.approval.workflow_id, Call(grant.connector, {}, grant.from_whole_answer)
    given = key_given(workflow, call, grant.arguments)
    assert grant.call_key == (given or key_of(workflow, grant.connector, grant.digest))
for gate in Approval.objects.filter(status="pending"):
    keys = [gate.call_key, *gate.further_calls.values_list("call_key", flat=True)]
    assert keys == (exact_keys(gate.workflow_id, calls_of(gate.connectors)) or [None])
"""
    site.manage("shell", "-c", script)


def test_each_closed_gate_has_a_receipt_and_an_export_verifies(site):
    (keys := site.folder / "jwks.json").write_text(site.manage("public_keys").stdout)
    gates = [gate for gate in site.seen("/approvals")["results"] if gate["status"] != "pending"]
    assert gates
    files = [json.dumps(site.seen(f"/approvals/{gate['id']}/receipt")) for gate in gates]
    for text in (*files, site.manage("export_audit", "--format=jsonl").stdout):
        (file := site.folder / "evidence").write_text(text)
        assert verify([str(file), "--keys", str(keys)]) == 0


def test_the_newer_permissions_can_be_given(site):
    site.manage("permit", "ci", "callback", "--workflow", "payment")
    site.manage("permit", "second", "govern", "--workflow", "payment")


def test_tokens_allow_what_they_did(site):
    statuses = {name: site.call(name, "/runs").status_code for name in site.tokens}
    assert statuses == dict.fromkeys(site.tokens, 200) | {"leaver": 401}


def test_people_sign_in_as_they_did_and_can_open_every_page(site, page):
    assert sign_in(page, site, "second")
    assert not sign_in(page, site, "reviewer")
    assert not sign_in(page, site, "reviewer", lambda: site.known["spentCode"])
    assert sign_in(page, site, "reviewer", lambda: site.known["unspentCode"])
    assert sign_in(page, site, "reviewer@example.com", lambda: code_for(site.known["totp"]))

    records = site.seen("/runs")["results"] + site.seen("/approvals")["results"]
    for path in ("/", "/runs", "/stuck", *(record["url"] for record in records)):
        assert page.request.get(site.url + path, max_redirects=0).status == 200, path


def test_the_open_work_finishes_and_the_audit_still_verifies(site):
    heads = [f"--heads={export}" for export in site.exports]
    site.manage("verify_audit", *heads)
    site.manage("check_replay")

    parked = site.gate("parked")
    assert site.approve(parked, by="requester").json()["code"] == "self_decision"
    site.decide(parked, answer={"amount": 10})
    half = site.gate("half")
    assert site.decide(half, answer={"amount": 11})["status"] == "approved"
    for gate in site.open_gates("regions").values():
        site.decide(gate)
    settled = {"outcome": "done", "result": "receipt-17", "comment": "On the statement."}
    site.send("operator", "/workflows/payment/runs/unknown/settle", settled)
    (site.folder / "fixed").touch()
    site.send("operator", "/workflows/delayed/runs/failed/retry", {})

    for workflow, run_id, result in (
        ("payment", "parked", "receipt for parked"),
        ("payment", "half", "receipt for half"),
        ("payment", "unknown", "receipt-17"),
        ("rollout", "regions", {"eu": "eu", "us": "us", "ap": "ap"}),
        ("delayed", "failed", "woke"),
        ("delayed", "asleep", "woke"),
    ):
        site.reach(workflow, run_id, "completed")
        assert site.read(f"/workflows/{workflow}/runs/{run_id}")["result"] == result
    assert sorted(site.effects()) == [
        "applied Zoë's plan for eu to eu",
        "applied Zoë's plan for us to us",
        "paid half 11",
        "paid parked 10",
    ]

    redeem = f"/approvals/{site.gate('outside')['id']}/redeem"
    first, second, third = (
        site.call("ci", redeem, DEPLOY | {"idempotencyKey": key}).json()
        for key in ("first", "second", "third")
    )
    assert (first["replayed"], second["replayed"], third["code"]) == (True, False, "grant_denied")

    def decided():
        events = site.receiver.events(site.known["webhook"]["secret"])
        return {event["data"]["runId"] for event in events if event["type"] == "approval.decided"}

    wait_for(lambda: decided() >= {"parked", "half"}, "the webhook")

    site.manage("verify_audit", *heads)
    exported = site.manage("export_audit", "--format=jsonl").stdout.splitlines()
    entries = {(one["record"], one["hash"]): one for one in map(json.loads, exported)}
    for old in map(json.loads, site.exports[-1].read_text().splitlines()):
        if old["record"] == "entry":
            assert as_far_as(entries["entry", old["hash"]], old) == old
