"""Moving an installation from SQLite to PostgreSQL, row for row.

`dumpdata` will not do: it cuts times to milliseconds, and the audit's hashes cover microseconds.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.recorder import MigrationRecorder
from django.db.utils import load_backend

from approvals.audit.chains import has_latest_key
from approvals.models import Account, AuditEntry
from approvals.restores import detection, holds
from portal.settings.database import MOVED_SUFFIX, SQLITE
from workflows.errors import CountersignError
from workflows.models import Installation, Run, Worker

_SOURCE = "sqlite_source"
_ROWS_AT_ONCE = 20  # A row may hold a file of 10 MiB.


class CannotMove(CountersignError):
    """Neither database has changed."""


def move_from_sqlite(path: Path) -> tuple[int, Path]:
    """Copy all or nothing, check the copy, and retire the file. Returns rows and its new name."""
    if connection.vendor != "postgresql":
        raise CannotMove("Set DATABASE_URL to the PostgreSQL database that is to take the data.")
    if not path.is_file():
        raise CannotMove(f"There is no file {path}. Give the path of db.sqlite3.")
    retired = path.with_name(path.name + MOVED_SUFFIX)
    if retired.exists():
        raise CannotMove(f"{retired} is left from an earlier move. Put it somewhere else first.")

    tables = [m for m in apps.get_models(include_auto_created=True) if not m._meta.proxy]
    with _open_exclusively(path) as source:
        _require_same_installation(source)
        with transaction.atomic():
            _truncate(tables)
            # Every worker has stopped, and the row of one that was killed would look alive.
            rows = sum(_copy(model) for model in tables if model is not Worker)
            _set_sequences(source, tables)
            if not holds.is_copy(_SOURCE):  # A backup stays one, and is noticed here.
                Installation.objects.update(stamp=detection.renew())
        # Two live copies of an open gate could each be approved, and each make the call.
        path.rename(retired)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    return rows, retired


@contextmanager
def _open_exclusively(path: Path) -> Iterator[BaseDatabaseWrapper]:
    described = {DEFAULT_DB_ALIAS: {"ENGINE": SQLITE, "NAME": path, "OPTIONS": {"timeout": 1}}}
    options = connections.configure_settings(described)[DEFAULT_DB_ALIAS]
    source = connections[_SOURCE] = load_backend(SQLITE).DatabaseWrapper(options, _SOURCE)
    try:
        try:
            with source.cursor() as cursor:
                # Leaving WAL mode folds the log into the file, and fails if anyone has it open.
                cursor.execute("PRAGMA locking_mode=EXCLUSIVE")
                cursor.execute("PRAGMA journal_mode=DELETE")
                cursor.execute("BEGIN EXCLUSIVE")
        except DatabaseError as error:
            raise CannotMove(
                f"{path} cannot be moved: {error}. Stop every process that uses it first."
            ) from None
        yield source
    finally:
        source.close()
        del connections[_SOURCE]


def _require_same_installation(source: BaseDatabaseWrapper) -> None:
    applied = [set(MigrationRecorder(db).applied_migrations()) for db in (source, connection)]
    if applied[0] != applied[1]:
        raise CannotMove(
            "The SQLite file is not a database of this version of Countersign. "
            "Run the migrate command on it first, with DATABASE_URL unset."
        )
    if not has_latest_key(_SOURCE):
        raise CannotMove(
            "SECRET_KEY is not the key that signed this audit. Use the one that the installation "
            "has had so far: if it was generated, it is in the file secret_key."
        )


def _truncate(tables: list[type[models.Model]]) -> None:
    """Migrating made rows, such as permissions, whose IDs may differ from the source's."""
    names = ", ".join(connection.ops.quote_name(model._meta.db_table) for model in tables)
    with connection.cursor() as cursor:
        cursor.execute(f"LOCK TABLE {names}")
        if any(model.objects.exists() for model in (Account, Run, AuditEntry)):
            raise CannotMove("The PostgreSQL database already has accounts or runs. Use a new one.")
        cursor.execute(f"TRUNCATE {names}")


def _copy(model: type[models.Model]) -> int:
    fields = model._meta.concrete_fields
    table = model._meta.db_table
    columns = ", ".join(f'"{field.column}"' for field in fields)
    count = 0
    with connection.cursor() as cursor, cursor.copy(f'COPY "{table}" ({columns}) FROM STDIN') as to:
        for row in _rows(model, _SOURCE):
            pairs = zip(fields, row, strict=True)
            to.write_row([field.get_db_prep_save(value, connection) for field, value in pairs])
            count += 1
    if _checksum(model, _SOURCE) != _checksum(model, DEFAULT_DB_ALIAS):
        raise CannotMove(f"The table {table} did not read back the same, so nothing was moved.")
    return count


def _rows(model: type[models.Model], alias: str) -> Iterator[tuple[Any, ...]]:
    names = [field.attname for field in model._meta.concrete_fields]
    rows = model._base_manager.using(alias).order_by().values_list(*names)
    return rows.iterator(_ROWS_AT_ONCE)


def _checksum(model: type[models.Model], alias: str) -> int:
    """A sum, since the two databases put text keys in different orders."""
    fields = model._meta.concrete_fields
    total = 0
    for row in _rows(model, alias):
        digest = hashlib.sha256()
        for field, value in zip(fields, row, strict=True):
            if isinstance(field, models.JSONField):  # jsonb reorders keys.
                value = json.dumps(value, sort_keys=True)
            digest.update(value if isinstance(value, bytes) else ascii(str(value)).encode())
        total += int.from_bytes(digest.digest())
    return total


def _set_sequences(source: BaseDatabaseWrapper, tables: list[type[models.Model]]) -> None:
    """From the last ID ever used, so that a deleted row's is not given out again."""
    with source.cursor() as cursor:
        cursor.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0")
        last = dict(cursor.fetchall())
    with connection.cursor() as cursor:
        for model in tables:
            table, field = model._meta.db_table, model._meta.auto_field
            if field and table in last:
                cursor.execute(
                    "SELECT setval(pg_get_serial_sequence(%s, %s), %s)",
                    [table, field.column, last[table]],
                )
