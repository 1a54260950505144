"""Reading model instances without building an ORM query each time."""

from collections.abc import Callable, Sequence
from datetime import UTC
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, models
from django.db.models.base import ModelState

from workflows.fields import JSONText
from workflows.validation.values import decode

from .transactions import IS_POSTGRESQL, Read

M = TypeVar("M", bound=models.Model)


def reading(
    model: type[M], where: str, values: Sequence[object], *, without: tuple[str, ...] = ()
) -> Read[list[M]]:
    reader = reader_for(model, without)
    return Read(f"{reader.select} WHERE {where}", values, reader.build_each)


def all_but(model: type[models.Model], *names: str) -> tuple[str, ...]:
    """A `without` that leaves the primary key and `names`. Any other field then costs a query."""
    meta = model._meta
    kept = {meta.pk, *map(meta.get_field, names)}
    return tuple(field.name for field in meta.concrete_fields if field not in kept)


def first(rows: list[M]) -> M | None:
    return rows[0] if rows else None


def mark_stored(row: models.Model) -> None:
    row._state.adding = False
    row._state.db = DEFAULT_DB_ALIAS


def _loader(field: models.Field) -> Callable[[Any], Any] | None:
    """How a column becomes the field's value, where the driver cannot do it."""
    if isinstance(field, JSONText):
        return decode
    if IS_POSTGRESQL:
        return None
    if isinstance(field, models.ForeignKey):
        field = field.target_field
    if isinstance(field, models.UUIDField):
        return lambda value: value and UUID(value)
    if isinstance(field, models.DateTimeField):
        return lambda value: value and value.replace(tzinfo=UTC)
    return None


class Reader:
    def __init__(self, model: type[models.Model], without: tuple[str, ...]) -> None:
        fields = [field for field in model._meta.concrete_fields if field.name not in without]
        self.model = model
        self.columns = ", ".join(f'"{field.column}"' for field in fields)
        self.select = f"SELECT {self.columns} FROM {model._meta.db_table}"
        self.names = [field.attname for field in fields]
        self.loaders = [(f.attname, load) for f in fields if (load := _loader(f))]

    def build(self, row: Sequence[object]) -> Any:
        instance = self.model.__new__(self.model)
        state = instance.__dict__
        state.update(zip(self.names, row, strict=False))
        for name, load in self.loaders:
            state[name] = load(state[name])
        instance._state = ModelState()
        mark_stored(instance)
        return instance

    def build_each(self, rows: list[Any]) -> list[Any]:
        return [*map(self.build, rows)]


reader_for = cache(Reader)
