import threading

import pytest
from django.db import connection, connections

from tests.support.processes import wait_for
from workflows.connections import step_pool as pooling
from workflows.connections.steps import limit_connections
from workflows.runtime.bodies import borrowers


@pytest.fixture
def step_pool(transactional_db, settings, monkeypatch):
    """As in a worker's runner, with four places. The test's own connection is not among them."""
    connection.ensure_connection()
    settings.COUNTERSIGN_STEP_CONNECTIONS = 4
    monkeypatch.setattr(pooling, "MOMENT_SECONDS", 0.1)
    monkeypatch.setattr(connections, "create_connection", connections.create_connection)
    limit_connections(borrowers.current)
    yield
    monkeypatch.setattr(pooling, "MOMENT_SECONDS", 0)
    wait_for(
        lambda: all(thread.name != "step connections" for thread in threading.enumerate()),
        "every place to be free",
        seconds=10,
    )
