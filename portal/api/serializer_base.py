"""The base classes and fields that `serializers.py` is written with."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

from drf_spectacular.utils import extend_schema_field
from pydantic.alias_generators import to_camel
from rest_framework.fields import CharField, DateTimeField, Field, SkipField
from rest_framework.serializers import ListSerializer, Serializer

from approvals.times import rfc3339
from workflows.validation.values import Json


class CamelCaseSerializer(Serializer):
    # Fields are declared in snake_case and sent in camelCase. DRF would copy them for each reply,
    # which takes longer than writing it. These are shared, so none may use `context`.
    @property
    def fields(self) -> Any:
        return _bound_fields(type(self))


@cache
def _bound_fields(serializer_class: type[Serializer]) -> dict[str, Field]:
    serializer = serializer_class()
    fields = serializer.get_fields()
    for name, field in fields.items():
        field.bind(name, serializer)
        name = name.removesuffix("_")  # Where it is one of Python's keywords.
        field.field_name = field.label = to_camel(name) if "_" in name else name
        if field.read_only:  # Some generated clients drop such a field when they print a reply.
            field.read_only, field.required = False, True
    return fields


class PreloadingListSerializer(ListSerializer):
    child: "PreloadingSerializer"

    def to_representation(self, data: Any) -> list[Json]:
        return super().to_representation(self.child.preload(list(data)))


class PreloadingSerializer(CamelCaseSerializer):
    preload: Callable[[list[Any]], list[Any]]  # Reads what all the rows need, before any is shown.

    class Meta:
        list_serializer_class = PreloadingListSerializer

    def to_representation(self, instance: Any) -> Json:
        return super().to_representation(instance if self.parent else self.preload([instance])[0])


class Value(Field):
    """JSON that is sent untouched. `hint` is its type in the OpenAPI document."""

    def __init__(self, hint: Any = Any, **options: Any) -> None:
        super().__init__(**options)
        extend_schema_field(hint)(self)  # type: ignore[type-var]

    def to_representation(self, value: Json) -> Json:
        return value


class OptionalText(CharField):
    """Null where the column is empty, or its row is absent."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


class TextIfAny(CharField):
    """Left out where there is none."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)

    def get_attribute(self, instance: Any) -> Any:
        if text := super().get_attribute(instance):
            return text
        raise SkipField


class Time(DateTimeField):
    def to_representation(self, value: datetime) -> Any:
        return rfc3339(value)
