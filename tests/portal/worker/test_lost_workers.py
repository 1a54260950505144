"""A real Celery worker on PostgreSQL that is killed, or is not there."""

import re

import httpx
import psycopg
import pytest

from tests.support import needs
from tests.support.installation.driving import Installation
from tests.support.installation.seed import PASSWORD
from tests.support.processes import scratch_database, wait_for


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    """Only the web process runs. `reviewer` also manages."""
    settings = {"CELERY_BROKER_URL": needs.redis_url(), "COUNTERSIGN_LEASE_SECONDS": "5"}
    with (
        scratch_database(needs.postgresql_url()) as url,
        Installation(tmp_path_factory.mktemp("site"), DATABASE_URL=url, **settings) as site,
    ):
        site.manage("migrate")
        site.seed()
        site.manage("permit", "reviewer", "manage", "--all")
        site.web()
        yield site


@pytest.fixture
def site(web):
    yield web
    for process in web.processes[1:]:
        web.kill(process)


@pytest.fixture(scope="module")
def stuck(web):
    """Reads the Stuck page."""
    with httpx.Client(base_url=web.url, timeout=90, trust_env=False) as browser:
        page = browser.get("/accounts/login/").text
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))
        browser.post("/accounts/login/", data=hidden | {"login": "reviewer", "password": PASSWORD})
        yield lambda: browser.get("/stuck").raise_for_status().text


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
