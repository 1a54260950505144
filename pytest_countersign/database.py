"""A database for the fixture's tests, so that they never reach the one that settings name."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any
from unittest import mock

import pytest
from django.db import DEFAULT_DB_ALIAS, connections, transaction

# With one of these, or its marker, pytest-django provides a database and cleans it.
_PYTEST_DJANGO = {"db", "transactional_db", "live_server"}


class Database(ExitStack):
    """Made when a test first needs it. Each process has its own, and destroys it at its end."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        super().__init__()
        has_blocker = request.config.pluginmanager.has_plugin("django")
        self._blocker = request.getfixturevalue("django_db_blocker") if has_blocker else None
        self._connection: Any = None

    @contextmanager
    def for_test(self, request: pytest.FixtureRequest) -> Iterator[None]:
        """What the test writes is rolled back."""
        asked = _PYTEST_DJANGO.intersection(request.fixturenames)
        if self._blocker and (asked or request.node.get_closest_marker("django_db")):
            request.getfixturevalue("db")
            # If the test runs commit hooks, its rollback must not look like a restore to the next.
            with mock.patch("approvals.restores.detection.note_entry"):
                yield
            return
        self._connection = self._connection or self._create()
        with self._as_default(self._connection), transaction.atomic():
            yield
            transaction.set_rollback(True)

    def _create(self) -> Any:
        named = connections[DEFAULT_DB_ALIAS]
        own: Any = type(named)(deepcopy(named.settings_dict))
        name = f"test_countersign_{secrets.token_hex(4)}"
        if own.vendor == "sqlite":
            name = f"{self.enter_context(tempfile.TemporaryDirectory())}/{name}"
            own.settings_dict["OPTIONS"]["init_command"] = "PRAGMA synchronous=OFF"
        own.settings_dict["TEST"]["NAME"] = name
        with self._as_default(own):
            own.creation.create_test_db(verbosity=0, serialize=False)
        self.callback(self._destroy, own)
        return own

    def _destroy(self, own: Any) -> None:
        with self._as_default(own):
            own.creation.destroy_test_db(verbosity=0)

    @contextmanager
    def _as_default(self, own: Any) -> Iterator[None]:
        """A step's threads make connections of their own, from the settings."""
        with ExitStack() as undo:
            if self._blocker:
                undo.enter_context(self._blocker.unblock())
            undo.callback(connections.__setitem__, DEFAULT_DB_ALIAS, connections[DEFAULT_DB_ALIAS])
            connections[DEFAULT_DB_ALIAS] = own
            undo.enter_context(mock.patch.dict(connections.settings, default=own.settings_dict))
            yield
