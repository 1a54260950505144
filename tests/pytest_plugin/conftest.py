"""Countersign is not installed where its own tests run, so no entry point provides these."""

import pytest

from pytest_countersign import _countersign_database, countersign  # noqa: F401
from tests.support.installation.wheels import source, wheel  # noqa: F401
from workflows.sdk import workflow


@pytest.fixture
def define():
    """Register a function as a workflow under its own name."""
    return lambda function: workflow(function.__name__.strip("<>"))(function)
