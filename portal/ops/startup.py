"""Getting a process ready before it takes work, or stopping it with a line that says why not.

This is imported before Django is set up, so models are imported where they are used.
"""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from portal.monitoring import logs

from .package_clashes import refuse_clashes

logger = logging.getLogger(__name__)


@contextmanager
def exit_on_bad_settings() -> Iterator[None]:
    try:
        yield
    except ImproperlyConfigured as error:
        sys.exit(f"Countersign cannot start: {' '.join(str(error).split())}")


def read_settings() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    with exit_on_bad_settings():
        refuse_clashes()
        settings.INSTALLED_APPS  # noqa: B018


def load() -> None:
    """Set Django up, which imports the workflows."""
    sys.path.append(os.getcwd())  # COUNTERSIGN_WORKFLOWS may name modules in this folder.
    read_settings()
    with exit_on_bad_settings():
        django.setup()
    logs.log_warnings_and_thread_errors()


def load_separate_process() -> None:
    """Start a web, worker or beat process, which needs a broker and a migrated database."""
    load()
    from . import database

    with exit_on_bad_settings():
        require_broker()
        database.require_current()
    check_stored_data()
    connection.close()  # The process may fork, and a connection cannot be shared.


def require_broker() -> None:
    if settings.COUNTERSIGN_EMBEDDED:
        raise ImproperlyConfigured(
            "CELERY_BROKER_URL must name Redis or RabbitMQ when web, worker and beat are separate "
            "processes. To run all three in one with no broker, use the serve command."
        )


def check_stored_data() -> None:
    from approvals.audit.chains import has_latest_key
    from approvals.encryption import CannotDecrypt
    from approvals.signing import keyring

    from . import restores

    if not has_latest_key():  # Only a warning: an installation that has lost its key must start.
        logger.warning(
            "SECRET_KEY is not the key that signed the latest audit entry. Give every process the "
            "same key, and list earlier ones in COUNTERSIGN_RETIRED_KEYS."
        )
    else:
        try:
            keyring.load()  # Made now, it is in every backup, and no call waits to store it.
        except CannotDecrypt as error:
            logger.warning("%s", str(error))
    restores.watch()


def warm_up() -> None:
    """Do the slow first-time work now, so that no run or page waits for it."""
    from workflows.runtime import registry
    from workflows.schemas import validation
    from workflows.validation import values

    values.validate_for_storage("warm up", "The secret scanner")
    validation.validate_schema({"type": "object"})
    for versions in registry.definitions.values():
        for definition in versions.values():
            definition.parameters  # noqa: B018
    gc.freeze()  # What is loaded by now lasts, so the collector need not keep walking it.
