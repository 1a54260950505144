"""The `countersign` pytest fixture: see docs/how-to/test-a-workflow.md.

Pytest loads this in every project that has Countersign installed. So it is no part of `portal`,
a name that the project may use too, and it imports neither Django nor the engine until asked to.
"""

import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pytest

from . import bootstrap

if TYPE_CHECKING:
    from .database import Database
    from .harness import Countersign

_HARNESS = pytest.StashKey["Countersign"]()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest or a test module imports its workflows long before any fixture runs."""
    sys.meta_path.insert(0, finder := bootstrap.OnSdkImport())
    early_config.add_cleanup(lambda: sys.meta_path.remove(finder))


@pytest.hookimpl(hookwrapper=True)  # The newer `wrapper` would stop an older pytest from starting.
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """A failed test shows where each of its runs stands."""
    report = (yield).get_result()
    if report.failed and (harness := item.stash.get(_HARNESS, None)):
        with suppress(Exception):  # The test may have broken the database, or ended with it.
            report.sections.append(("Countersign's runs", harness.describe()))


@pytest.fixture(scope="session")
def _countersign_database(request: pytest.FixtureRequest) -> Iterator["Database"]:
    bootstrap.set_up_django()
    from .database import Database

    with Database(request) as database:
        yield database


@pytest.fixture
def countersign(
    request: pytest.FixtureRequest, _countersign_database: "Database"
) -> Iterator["Countersign"]:
    """Runs workflows on Countersign's real engine, with no settings, server or broker."""
    from .harness import Countersign

    with _countersign_database.for_test(request), Countersign() as harness:
        request.node.stash[_HARNESS] = harness
        yield harness
        del request.node.stash[_HARNESS]
