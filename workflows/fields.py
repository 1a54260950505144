import json
from typing import Any

from django.db import connection, models
from django.db.models.functions import Left
from django.db.models.lookups import Exact

from workflows.validation.values import Json, encode


def begins(field: str, prefix: str) -> models.Q:
    """`startswith` is the quicker, but on SQLite it ignores case."""
    if connection.vendor == "postgresql":
        return models.Q((f"{field}__startswith", prefix))
    return models.Q(Exact(Left(field, len(prefix)), prefix))


class JSONText(models.Field):
    """JSON kept as text, because `jsonb` reorders keys and rewrites numbers. None is `null`."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Json) -> str:
        return encode(value)

    def from_db_value(self, value: str | None, *_: object) -> Json:
        return None if value is None else json.loads(value)

    def value_to_string(self, obj: models.Model) -> str:
        return encode(self.value_from_object(obj))

    def to_python(self, value: Any) -> Json:
        """Undo `value_to_string`, for `loaddata`."""
        return json.loads(value) if isinstance(value, str) else value
