"""Making, inserting and updating model instances without the ORM's cost. Only for the hot path.

Each column has the name of its attribute.
"""

from collections.abc import Callable
from functools import cache

from django.db import models
from django.db.models.base import ModelState

from workflows.db.mapping import M, mark_stored
from workflows.db.transactions import execute, query
from workflows.fields import JSONText
from workflows.validation.values import encode


def new(model: type[M], **values: object) -> M:
    """`model(**values)` by attribute name, at a fraction of the cost."""
    row = model.__new__(model)
    constants, factories = _defaults(model)
    row.__dict__.update(constants, **values, _state=ModelState())
    for name, make in factories:
        if name not in values:
            row.__dict__[name] = make()
    return row


def insert(row: models.Model) -> None:
    """Insert `row`. A primary key that the database generates is not read back."""
    statement, names = _insert_statement(type(row), row.__dict__.get("id") is not None)
    execute(statement, _values(row, names))
    mark_stored(row)


def insert_unless_present(row: models.Model, unique_columns: str) -> bool:
    """Insert `row` and set its primary key. False if it would repeat `unique_columns`."""
    statement, names = _insert_statement(type(row))
    statement += f" ON CONFLICT ({unique_columns}) DO NOTHING RETURNING id"
    if found := query(statement, _values(row, names)):
        row.pk = found[0][0]
        mark_stored(row)
    return bool(found)


def update(row: models.Model, *columns: str) -> None:
    execute(_update_statement(type(row), columns), _values(row, [*columns, "id"]))


def _values(row: models.Model, names: list[str]) -> list[object]:
    state, as_json = row.__dict__, _json_columns(type(row))
    return [encode(state[name]) if name in as_json else state[name] for name in names]


@cache
def _json_columns(model: type[models.Model]) -> set[str]:
    return {field.attname for field in model._meta.concrete_fields if isinstance(field, JSONText)}


@cache
def _insert_statement(model: type[models.Model], with_pk: bool = False) -> tuple[str, list[str]]:
    meta = model._meta
    names = [
        field.attname for field in meta.concrete_fields if with_pk or field is not meta.auto_field
    ]
    columns, marks = ", ".join(f'"{name}"' for name in names), ", ".join(["%s"] * len(names))
    return f"INSERT INTO {meta.db_table} ({columns}) VALUES ({marks})", names


@cache
def _update_statement(model: type[models.Model], columns: tuple[str, ...]) -> str:
    settings = ", ".join(f'"{column}" = %s' for column in columns)
    return f"UPDATE {model._meta.db_table} SET {settings} WHERE id = %s"


@cache
def _defaults(
    model: type[models.Model],
) -> tuple[dict[str, object], list[tuple[str, Callable[[], object]]]]:
    fields = model._meta.concrete_fields
    made = [field for field in fields if field.has_default() and callable(field.default)]
    constants = {field.attname: field.get_default() for field in fields if field not in made}
    return constants, [(field.attname, field.default) for field in made]
