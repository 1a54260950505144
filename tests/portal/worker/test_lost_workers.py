"""A real Celery worker on PostgreSQL that is full, frozen or killed, or is not there."""

import os
import re
import signal

import httpx
import psycopg
import pytest

from tests.portal.monitoring.conftest import TOKEN, WITH_TOKEN, gauges
from tests.support import needs
from tests.support.installation.driving import Installation
from tests.support.installation.seed import PASSWORD
from tests.support.processes import scratch_database, wait_for
from tests.support.web.pages import words


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    """Only the web process runs. `reviewer` also manages, and is staff."""
    settings = {"CELERY_BROKER_URL": needs.redis_url(), "COUNTERSIGN_LEASE_SECONDS": "5"}
    settings["COUNTERSIGN_METRICS_TOKEN"] = TOKEN
    with (
        scratch_database(needs.postgresql_url()) as url,
        Installation(tmp_path_factory.mktemp("site"), DATABASE_URL=url, **settings) as site,
    ):
        site.manage("migrate")
        site.seed()
        site.manage("permit", "reviewer", "manage", "--all")
        with psycopg.connect(url) as database:
            database.execute("UPDATE approvals_account SET is_staff = (username = 'reviewer')")
        site.web()
        yield site


@pytest.fixture
def site(web):
    yield web
    for process in web.processes[1:]:
        web.kill(process)


@pytest.fixture(scope="module")
def read(web):
    """Reads a page's text."""
    with httpx.Client(base_url=web.url, timeout=90, trust_env=False) as browser:
        page = browser.get("/accounts/login/").text
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))
        browser.post("/accounts/login/", data=hidden | {"login": "reviewer", "password": PASSWORD})
        yield lambda path: words(browser.get(path).raise_for_status())


@pytest.fixture
def stuck(read):
    return lambda: read("/stuck")


def test_a_worker_that_is_killed_in_a_call_leaves_it_to_be_settled(site, stuck):
    site.beat()
    worker = site.worker("--concurrency=1")
    site.start("transfer", "killed", name="killed")
    site.approve(site.gate("killed"))
    wait_for(lambda: "began killed" in site.effects(), "the call to begin")
    site.kill(worker)
    site.release("killed")  # A second call would not hang.
    site.worker("--concurrency=1")
    site.reach("transfer", "killed", "stalled")
    assert "Outcome unknown" in stuck()

    run, settlement = "/workflows/transfer/runs/killed", {"outcome": "done", "comment": "Seen."}
    assert site.call("reviewer", f"{run}/settle", settlement).status_code == 400
    site.call("reviewer", f"{run}/settle", settlement | {"result": "seen"}).raise_for_status()
    site.reach("transfer", "killed", "completed")
    assert (site.read(run)["result"], site.steps_of("killed")) == ("seen", ["began"])
    assert "Nothing is stuck" in stuck()
    site.manage("verify_audit")


def test_no_worker_alive_is_on_stuck_until_one_starts(site, stuck):
    site.beat()
    worker = site.worker("--concurrency=1")
    site.hold("abandoned")
    site.kill(worker)
    site.start("payment", "untaken", order="untaken")
    assert "Nothing is stuck" in stuck()
    with psycopg.connect(site.environment["DATABASE_URL"]) as database:  # Two minutes pass.
        ago = "- interval '2 minutes'"
        database.execute(f"UPDATE workflows_run SET updated_at = updated_at {ago}")
        database.execute(f"UPDATE workflows_run SET due_at = due_at {ago}")
        database.execute(f"UPDATE approvals_sweep SET finished_at = finished_at {ago}")
        database.execute(f"UPDATE workflows_worker SET seen_at = seen_at {ago}")
    told = stuck()
    assert "No worker alive" in told
    assert "It is ready to go on, but no worker is alive." in told
    assert "The worker that had it has stopped" in told

    site.release("abandoned")
    site.worker("--concurrency=1")
    site.pay("untaken")
    site.reach("held", "abandoned", "completed")
    assert "Nothing is stuck" in stuck()


def test_operators_can_tell_a_full_worker_from_a_frozen_and_a_dead_one(site, read):
    def probe(path="/readyz?workers"):
        return site.http.get(site.url + path, headers=WITH_TOKEN)

    def reach(line):
        wait_for(lambda: line in probe().text, line)
        assert site.http.get(f"{site.url}/readyz").status_code == 200
        return probe().status_code, gauges(probe("/metrics").text)

    worker = site.worker("--concurrency=1")
    assert reach(f':{worker.pid}": working')[0] == 200
    site.hold("hung")
    site.start("payment", "queued", order="queued")
    with psycopg.connect(site.environment["DATABASE_URL"]) as database:  # Two minutes pass.
        database.execute("UPDATE workflows_run SET updated_at = updated_at - interval '2 minutes'")

    reach('step "hold" of "held": 1')
    status, found = reach("workers: full")
    assert (status, found["workers", "full"], found["runs_waiting_for_slot",]) == (503, 1, 1)
    assert found["work_under_way", "held", "hold", "step"] == 1
    for path in ("/stuck", "/admin/"):
        assert "The slots are held by the step hold of held (1)." in read(path)
        assert "No worker" not in read(path)
    (body,) = site.read("/workflows/held/runs/hung")["underWay"]
    assert body["name"] == "hold" and body["worker"].endswith(f":{worker.pid}")

    os.killpg(worker.pid, signal.SIGSTOP)
    assert reach("workers: frozen")[0] == 503
    assert "processes are frozen" in read("/stuck")

    site.kill(worker)
    status, found = reach("workers: dead")
    assert (status, found["workers", "full"], found["worker_slots",]) == (503, 0, 0)
    assert "no worker is alive" in read("/stuck")
    assert "No worker is alive" in read("/admin/")

    site.release("hung")
    site.beat(), site.worker()
    site.pay("queued")
    site.reach("held", "hung", "completed")
    assert reach("workers: working")[0] == 200
