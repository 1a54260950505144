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

Columns = tuple[str, ...]


def new(model: type[M], **values: object) -> M:
    """`model(**values)` by attribute name, at a fraction of the cost."""
    row = model.__new__(model)
    constants, factories = _defaults(model)
    row.__dict__.update(constants, **values, _state=ModelState())
    for name, make in factories:
        if name not in values:
            row.__dict__[name] = make()
    return row


def copy(row: M, *, without: Columns) -> M:
    """A shallow one, which shares the related rows that `row` has loaded."""
    twin = row.__new__(type(row))
    twin.__dict__.update(row.__dict__)
    for name in without:
        twin.__dict__.pop(name, None)
    return twin


def insert(row: models.Model) -> None:
    """Insert `row`. A primary key that the database generates is not read back."""
    statement, names = _insert_statement(type(row), row.__dict__.get("id") is not None)
    execute(statement, values_of(row, names))
    mark_stored(row)


def insert_unless_present(row: models.Model, unique_columns: str) -> bool:
    """Insert `row` and set its primary key. False if it would repeat `unique_columns`."""
    statement, names = _insert_statement(type(row))
    statement += f" ON CONFLICT ({unique_columns}) DO NOTHING RETURNING id"
    if found := query(statement, values_of(row, names)):
        row.pk = found[0][0]
        mark_stored(row)
    return bool(found)


def update(row: models.Model, *columns: str) -> None:
    execute(_update_statement(type(row), columns), values_of(row, (*columns, "id")))


def values_of(row: models.Model, names: Columns) -> list[object]:
    values = [*map(row.__dict__.__getitem__, names)]
    for place in _json_places(type(row), names):
        values[place] = encode(values[place])
    return values


@cache
def _json_places(model: type[models.Model], names: Columns) -> list[int]:
    field = model._meta.get_field
    return [place for place, name in enumerate(names) if isinstance(field(name), JSONText)]


@cache
def _insert_statement(model: type[models.Model], with_pk: bool = False) -> tuple[str, Columns]:
    meta = model._meta
    names = tuple(
        field.attname for field in meta.concrete_fields if with_pk or field is not meta.auto_field
    )
    columns, marks = ", ".join(f'"{name}"' for name in names), ", ".join(["%s"] * len(names))
    return f"INSERT INTO {meta.db_table} ({columns}) VALUES ({marks})", names


@cache
def _update_statement(model: type[models.Model], columns: Columns) -> str:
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
