"""The OpenAPI document, and the page that shows it."""

from functools import cache
from inspect import cleandoc
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from drf_spectacular import extensions, openapi
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse

from workflows.validation.values import Json, encode

from .exceptions import CONTENT_TYPE
from .inputs import Page
from .serializers import CallSerializer, Connectors, ProblemSerializer

_SUCCESSES = {200: "Done.", 201: "Created.", 202: "Accepted."}
_ALWAYS = {
    401: "`unauthenticated`",
    404: "`not_found`: missing, or you may not view it.",
    429: "`throttled`. See `Retry-After`.",
    503: "`unavailable`: the database cannot be reached. `busy`: the run is locked, and nothing "
    "was changed. See `Retry-After`.",
}
_WITH_A_QUERY = {400: "`invalid_request`"}
_WITH_A_BODY = {
    400: "`invalid_json` or `invalid_request`",
    411: "`length_required`",
    413: "`too_large`",
    415: "`unsupported_media_type`",
}


class AutoSchema(openapi.AutoSchema):
    """Describes a view by the attributes of `views.base.BaseView`, and tags it by its module."""

    view: Any

    def get_operation_id(self) -> str:
        return self.view.operation[0]

    def get_summary(self) -> str:
        return self.view.operation[1]

    def get_description(self) -> str:  # type: ignore[override]
        return cleandoc(getattr(self.view, self.method.lower()).__doc__ or self.view.description)

    def get_tags(self) -> list[str]:
        return [self.view.__module__.rpartition(".")[2].replace("_", " ").capitalize()]

    def get_paginated_name(self, serializer_name: str) -> str:
        return f"{serializer_name}Page"

    def get_request_serializer(self) -> Any:
        return self.view.body_class

    def get_override_parameters(self) -> list[Any]:
        if self.method != "GET" or not self.view.query_class:
            return []
        fields = self.view.query_class.model_json_schema()["properties"].items()
        return [  # In a query, null is absence.
            OpenApiParameter(name, f.get("anyOf", [f])[0], description=f.pop("description", ""))
            for name, f in sorted(fields, key=lambda item: item[0] in Page.model_fields)
        ]

    def get_response_serializers(self) -> Any:
        view = self.view
        if self.method == "GET":
            statuses, errors = [200], _ALWAYS | (_WITH_A_QUERY if view.query_class else {})
            errors |= view.refusals_of_get
        else:
            statuses, errors = view.statuses, _ALWAYS | _WITH_A_BODY
            for status, codes in view.refusals.items():
                errors[status] = f"{errors[status]}; also {codes}" if status in errors else codes
        responses = {
            (status, view.media_type): OpenApiResponse(
                view.get_serializer_class() if view.serializer_class else bytes, _SUCCESSES[status]
            )
            for status in statuses
        }
        for status, description in sorted(errors.items()):
            responses[status, CONTENT_TYPE] = OpenApiResponse(ProblemSerializer, description)
        return responses


class BearerScheme(extensions.OpenApiAuthenticationExtension):
    target_class = "portal.api.authentication.BearerToken"
    name = "token"
    priority = 1  # Ahead of the extension for knox's own header.

    def get_security_definition(self, auto_schema: object) -> Json:
        return {"type": "http", "scheme": "bearer"}


class ConnectorsScheme(extensions.OpenApiSerializerFieldExtension):
    target_class = Connectors

    def map_serializer_field(self, auto_schema: openapi.AutoSchema, direction: Any) -> Json:
        call = auto_schema.resolve_serializer(CallSerializer, direction).ref
        return {"type": "array", "items": {"anyOf": [{"type": "string"}, call]}}


@cache
def _document() -> str:
    return encode(SchemaGenerator().get_schema(public=True))


@csrf_exempt
@require_safe
def document(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_document(), "application/json")


@csrf_exempt
@require_safe
def docs(request: HttpRequest) -> HttpResponse:
    return render(request, "api/docs.html")
