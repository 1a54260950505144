import copy
import gc
import itertools
import os
import time
from types import SimpleNamespace

import pytest
import time_machine
from django.db.backends.postgresql.operations import DatabaseOperations
from django.utils import timezone

from approvals.restores import detection
from tests.support import effects, needs, sampling, tables
from tests.support.processes import Site, scratch_database
from tests.support.world import World
from workflows.runtime import registry

pytest_plugins = ["tests.support.selection"]

# Playwright keeps an event loop running on the test's thread, which Django takes for async code.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"


def pytest_configure(config):
    sampling.configure(config.option.fast)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI provides every real part, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[2]}"
    return report


def pytest_collection_finish():
    """Workflows that one test module imports are not there for the others to find."""
    registry.definitions.clear()
    gc.freeze()  # Or each full collection walks all that was imported.
    gc.set_threshold(20_000)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown():
    """Flushing the database stores the workflows then known, which the next test would find."""
    registry.definitions.clear()


@pytest.fixture(autouse=True)
def own_workflows():
    """Workflows that a test defines end with it."""
    before = {name: dict(versions) for name, versions in registry.definitions.items()}
    yield
    registry.definitions.clear()
    registry.definitions.update(before)


@pytest.fixture(autouse=True)
def no_restore(request):
    """SQLite's marker must keep no ID or audit entry that was rolled back: that is a restore."""
    marker, mark = detection._marker(), request.node.get_closest_marker("django_db")
    before = marker.read_bytes() if marker.exists() else None
    yield
    commits = {"transactional_db", "live_server"} & {*request.fixturenames}
    if marker.exists():
        # The flush after a test that commits stamps the database anew.
        if before and not (commits or (mark and mark.kwargs.get("transaction"))):
            marker.write_bytes(before)
        os.truncate(marker, detection._ID_LENGTH)


@pytest.fixture(scope="session", autouse=True)
def flush_by_deleting():
    """PostgreSQL's TRUNCATE syncs a new file for each table and index, which takes a second."""

    def sql_flush(self, style, names, **_):
        return [f"DELETE FROM {self.quote_name(name)}" for name in names]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DatabaseOperations, "sql_flush", sql_flush)
        yield


@pytest.fixture(scope="session")
def cast(django_db_setup, django_db_blocker):
    """The cast and its rows. Copying them is many times quicker than making them again."""
    with django_db_blocker.unblock(), tables.undone():
        before = tables.records()
        made = World(), tables.records(tables.changed_since(before))
    yield made
    gc.collect()  # Closes the connections of ended threads, so that the database can be dropped.


@pytest.fixture
def world(db, cast):
    """The cast. Add `transactional_db` or `live_server` where other threads must see the rows."""
    world, rows = cast
    tables.put_back(rows)
    return copy.deepcopy(world)


@pytest.fixture
def log():
    """What the steps and connectors of `tests.support.effects` did, in order."""
    effects.log.clear()
    return effects.log


@pytest.fixture
def clock(monkeypatch):
    """`clock.shift(seconds)` moves the time that Django reads, which otherwise stands still."""
    ticks = itertools.count(step=1_000)  # Approvals' IDs still sort in the order of filing.
    rising = SimpleNamespace(time_ns=lambda: time.time_ns() + next(ticks))
    monkeypatch.setattr("approvals.models.gates.time", rising)
    with time_machine.travel(timezone.now(), tick=False) as traveller:
        yield traveller


@pytest.fixture(scope="module")
def browser():
    """Not for the session: its event loop would be left running under other modules' tests."""
    path = needs.program("chromium", "chromium-browser", "google-chrome")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context()
    context.set_default_timeout(60_000)
    yield context.new_page()
    context.close()


@pytest.fixture
def site(tmp_path):
    """An installation on SQLite with no broker. Nothing is running yet."""
    with Site(tmp_path / "site") as site:
        yield site


@pytest.fixture
def postgresql_site(tmp_path):
    """An installation on a new PostgreSQL database and Redis. Nothing is running yet."""
    broker = needs.redis_url()
    with (
        scratch_database(needs.postgresql_url()) as url,
        Site(tmp_path / "site", DATABASE_URL=url, CELERY_BROKER_URL=broker) as site,
    ):
        yield site
