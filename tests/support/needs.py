"""The real parts that some tests need. Without one, a test skips and says what it lacks."""

import os
import shutil

import pytest


def setting(name, what):
    return os.environ.get(name) or pytest.skip(f"needs {what}: set {name}")


def postgresql_url():
    """A server on which the tests may create databases."""
    return os.environ.get("TEST_DATABASE_URL") or setting("TEST_POSTGRESQL_URL", "PostgreSQL")


def redis_url():
    return setting("TEST_REDIS_URL", "Redis")


def rabbitmq_url():
    return setting("TEST_RABBITMQ_URL", "RabbitMQ")


def program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    pytest.skip(f"needs {names[0]} on PATH")
