"""Django's record of a transaction on PostgreSQL whose BEGIN and COMMIT the caller sends."""

from typing import Any

from django.db import Error
from django.db.transaction import atomic

_BLOCK = atomic()


class Outermost:
    """It leaves Django's connection as an outermost `atomic()` would, however the block ends.

    psycopg stays in autocommit. Switching that off and on is most of what `atomic()` costs.
    """

    def __init__(self, database: Any) -> None:
        self._database = database

    def __enter__(self) -> None:
        database = self._database
        database.validate_thread_sharing()
        if not (database.connection and database.health_check_done):
            database.close_if_health_check_failed()
            database.ensure_connection()
        database.in_atomic_block = database.commit_on_exit = True
        database.autocommit = database.needs_rollback = False
        database.atomic_blocks.append(_BLOCK)

    def __exit__(self, error: object, *_: object) -> None:
        database = self._database
        database.atomic_blocks.pop()
        database.in_atomic_block = database.needs_rollback = False
        database.autocommit = True
        if database.closed_in_transaction:
            database.connection = None
        elif error:
            try:
                database.rollback()
            except Error:
                database.close()
        elif database.run_on_commit:
            database.run_and_clear_commit_hooks()
