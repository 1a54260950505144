"""Row access for the paths that every run takes.

Building a query through the ORM costs several times what running it does, so these paths use
statements that are written once and, on PostgreSQL, prepared. Everything else uses the ORM. Both
share Django's connection and transaction, and raise Django's errors.
"""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState

from .fields import JSONText
from .models import Event, Run, Suspension, Workflow
from .values import encode

M = TypeVar("M", bound=models.Model)
Convert = Callable[[Any], Any]


# Statements.


def lock_run(pk: int) -> Run:
    """The run, locked until the transaction ends. Its large values load only if they are read."""
    name = "(SELECT name FROM workflows_workflow WHERE id = workflow_id)"
    reader = _reader(Run, ("input", "result", "starters"))
    lock = " FOR NO KEY UPDATE" if _is_postgresql() else ""  # SQLite has one writer anyway.
    found = query(f"SELECT {reader.columns}, {name} FROM workflows_run WHERE id = %s{lock}", [pk])
    if not found:
        raise Run.DoesNotExist
    run: Run = reader.build(found[0])
    row = (run.workflow_id, found[0][-1], run.is_outside)
    run._state.fields_cache["workflow"] = _reader(Workflow, ()).build(row)
    return run


def insert_run(run: Run) -> bool:
    """Insert `run` and set its primary key. False if its workflow has that run ID already."""
    writer = _inserter(Run)
    statement = f"{writer.statement} ON CONFLICT (workflow_id, run_id) DO NOTHING RETURNING id"
    found = query(statement, writer.values(run))
    if found:
        run.pk = found[0][0]
        _mark_stored(run)
    return bool(found)


def workflow_named(name: str) -> Workflow | None:
    return first(select(Workflow, "name = %s", [name]))


def journal_rows(run_pk: int) -> list[tuple[int, str, str, str, str]]:
    return query(
        f"SELECT seq, type, position, step_path, data FROM {Event._meta.db_table} "
        "WHERE run_id = %s ORDER BY seq",
        [run_pk],
    )


def suspension(suspension_id: str) -> Suspension:
    without = ("request", "response_schema", "connectors", "review")
    return select(Suspension, "id = %s", [suspension_id], without=without)[0]


def supersede(suspension_id: str) -> None:
    execute("UPDATE workflows_suspension SET superseded = TRUE WHERE id = %s", [suspension_id])


# Rows as model instances.


def select(
    model: type[M], where: str, values: Sequence[object], *, without: tuple[str, ...] = ()
) -> list[M]:
    reader = _reader(model, without)
    statement = f"SELECT {reader.columns} FROM {model._meta.db_table} WHERE {where}"
    return [reader.build(row) for row in query(statement, values)]


def first(rows: list[M]) -> M | None:
    return rows[0] if rows else None


def insert(row: models.Model) -> None:
    """Insert `row`. A primary key that the database generates is not read back."""
    writer = _inserter(type(row))
    execute(writer.statement, writer.values(row))
    _mark_stored(row)


def update(row: models.Model, *attributes: str) -> None:
    writer = _updater(type(row), attributes)
    execute(writer.statement, writer.values(row))


def uuid_value(value: UUID) -> object:
    return value if _is_postgresql() else value.hex


def query(statement: str, values: Sequence[object]) -> list[Any]:
    return _run(statement, values, fetch=True)


def execute(statement: str, values: Sequence[object]) -> None:
    _run(statement, values, fetch=False)


def _run(statement: str, values: Sequence[object], *, fetch: bool) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    if not _is_postgresql():
        with database.cursor() as cursor:
            cursor.execute(statement, values)  # type: ignore[arg-type]
            return cursor.fetchall() if fetch else []
    database.validate_no_broken_transaction()
    database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors, psycopg.Cursor(database.connection) as prepared:
        prepared.execute(statement, values)
        return prepared.fetchall() if fetch else []


@cache
def _is_postgresql() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def _mark_stored(row: models.Model) -> None:
    row._state.adding = False
    row._state.db = DEFAULT_DB_ALIAS


def _converters(field: models.Field) -> tuple[Convert | None, Convert | None]:
    """How a field's value goes to the database and comes back, where the driver cannot do it."""
    if isinstance(field, JSONText):
        return encode, json.loads
    if _is_postgresql():
        return None, None
    if isinstance(field, models.ForeignKey):
        field = field.target_field
    if isinstance(field, models.UUIDField):
        return (lambda value: value and value.hex), (lambda value: value and UUID(value))
    if isinstance(field, models.DateTimeField):
        return _to_sqlite_time, (lambda value: value and value.replace(tzinfo=UTC))
    return None, None


def _to_sqlite_time(value: datetime | None) -> str | None:
    return str(value.astimezone(UTC).replace(tzinfo=None)) if value else None


class _Reader:
    def __init__(self, model: type[models.Model], without: tuple[str, ...]) -> None:
        fields = [field for field in model._meta.concrete_fields if field.name not in without]
        self.model = model
        self.columns = ", ".join(f'"{field.column}"' for field in fields)
        self.names = [field.attname for field in fields]
        self.converters = [(f.attname, load) for f in fields if (load := _converters(f)[1])]

    def build(self, row: Sequence[object]) -> Any:
        instance = self.model.__new__(self.model)
        state = instance.__dict__
        state.update(zip(self.names, row, strict=False))
        for name, load in self.converters:
            state[name] = load(state[name])
        instance._state = ModelState()
        _mark_stored(instance)
        return instance


class _Writer:
    def __init__(self, statement: str, fields: Sequence[models.Field]) -> None:
        self.statement = statement
        self.fields = [(field.attname, _converters(field)[0]) for field in fields]

    def values(self, row: models.Model) -> list[object]:
        state = row.__dict__
        return [dump(state[name]) if dump else state[name] for name, dump in self.fields]


_reader = cache(_Reader)


@cache
def _inserter(model: type[models.Model]) -> _Writer:
    fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    marks = ", ".join(["%s"] * len(fields))
    return _Writer(f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({marks})", fields)


@cache
def _updater(model: type[models.Model], attributes: tuple[str, ...]) -> _Writer:
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields = [by_name[name] for name in attributes]
    settings = ", ".join(f'"{field.column}" = %s' for field in fields)
    statement = f"UPDATE {model._meta.db_table} SET {settings} WHERE id = %s"
    return _Writer(statement, [*fields, by_name["id"]])
