"""What every API view shares: its body and query, and lookups that hide what may not be viewed."""

from contextlib import suppress
from functools import cached_property
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any, cast
from uuid import UUID

from django.db.models import QuerySet
from django.http import FileResponse
from pydantic import BaseModel
from rest_framework.generics import GenericAPIView
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.access import Access, Permission, access_of
from approvals.models import Account, Approval
from portal.api import inputs, parsers
from portal.api.exceptions import not_found
from portal.api.serializers import ApprovalSerializer, SummarySerializer
from workflows.errors import UnknownWorkflow
from workflows.models import Run, Workflow, WorkspaceFile
from workflows.runtime.registry import get_workflow
from workflows.store import files

BYTES = "application/octet-stream"


def download(file: WorkspaceFile | None) -> FileResponse:
    if file is None:
        raise not_found("file")
    content, name = BytesIO(files.content(file)), PurePosixPath(file.path).name
    return FileResponse(content, as_attachment=True, filename=name, content_type=BYTES)


class BaseView(GenericAPIView):
    """A view looks its object up first, so that a 404 comes before any fault in what was sent."""

    http_method_names = ["get", "head", "post", "put"]
    default_response_headers = {"Cache-Control": "no-store"}

    query_class: type[BaseModel] | None = None  # Of a GET.
    body_class: type[BaseModel] = inputs.Empty
    takes_uploads = False  # If so, `portal.web` lets a larger body through to it.

    # For the OpenAPI document.
    operation = "", ""  # Its ID, which generated clients name their method after, and its summary.
    description = ""  # If the method has no docstring.
    statuses = [200]  # Of a POST or PUT that succeeds.
    refusals: dict[int, str] = {}  # Its own error codes.
    refusals_of_get: dict[int, str] = {}
    media_type = "application/json"

    @property
    def actor(self) -> Account:
        return cast(Account, self.request.user)

    @cached_property
    def access(self) -> Access:
        return access_of(self.actor)

    @cached_property
    def query(self) -> Any:
        return parsers.read_query(self.request, self.query_class or inputs.Query)

    def read_body(self) -> Any:
        return parsers.validate(parsers.read_json(self.request), self.body_class, "The body")

    def filtered(self, found: QuerySet, workflows: QuerySet[Workflow]) -> QuerySet:
        """Approvals or questions, newest first, that fit the query. They are of `workflows`."""
        if self.query.status:
            found = found.filter(status__in=self.query.status)
        if self.query.workflow:
            workflows = workflows.filter(name=self.query.workflow)
            found = found.filter(workflow__in=workflows)
        if self.query.run_id:  # Naming the workflows lets this use the index on run IDs.
            runs = Run.objects.filter(workflow__in=workflows, run_id=self.query.run_id)
            found = found.filter(run__in=runs)
        return found.order_by("-id")

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Each route has one format, whatever `Accept` asks for."""
        return JSONRenderer(), JSONRenderer.media_type

    def reply(self, instance: object, status: int = 200) -> Response:
        return Response(self.get_serializer(instance).data, status)

    def one_page(self, rows: object) -> Response:
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)


class ActionView(BaseView):
    """Calls `perform` on the object, with the fields of the body as its keyword arguments."""

    perform: Any = None

    def post(self, request: Request, **path: str) -> Response:
        subject = self.get_object()
        given = {name: value for name, value in self.read_body() if value is not None}
        return self.reply(self.perform(subject, actor=self.actor, **given))


class RunView(BaseView):
    serializer_class: Any = SummarySerializer
    found_with: tuple[Permission, ...] = ("view",)  # To anyone who has none of these, it is a 404.

    def get_workflow(self) -> Workflow:
        with suppress(UnknownWorkflow):
            workflow = get_workflow(self.kwargs["workflow"])
            if any(self.access.may(permission, workflow.pk) for permission in self.found_with):
                return workflow
        raise not_found("workflow")

    def get_object(self) -> Run:
        workflow = self.get_workflow()
        for permission in self.found_with:
            if run := self.access.find_run(workflow, self.kwargs["runId"], permission):
                return run
        raise not_found("run")


class ApprovalView(BaseView):
    serializer_class: Any = ApprovalSerializer

    def get_object(self) -> Approval:
        return self.get_approval(self.kwargs["id"])

    def get_approval(self, id: str) -> Approval:
        with suppress(ValueError):
            if approval := self.access.find_approval(UUID(id.strip())):
                return approval
        raise not_found("approval")
