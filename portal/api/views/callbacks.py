"""What other systems send to a run."""

from django.db.models import QuerySet
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.runs import send_callback
from portal.api import inputs, serializers

from .base import RunView


class Send(RunView):
    operation = "sendCallback", "Send a run a callback"
    body_class = inputs.NewCallback
    serializer_class = serializers.AcceptedSerializer
    found_with = ("callback", "view")
    statuses = [202]
    refusals = {
        400: "`invalid_answer`, `invalid_input`, `unretainable` or `secret_detected`.",
        403: "`forbidden`",
        409: "`already_final`, or `conflict`: it is an outside run, or has too many early ones.",
    }

    def post(self, request: Request, workflow: str, runId: str, name: str) -> Response:
        """Needs `callback`, and not `view`. One that comes before its wait is kept for it."""
        run, body = self.get_object(), self.read_body()
        key = body.idempotency_key or ""
        _, is_new = send_callback(run, name, body.data, actor=self.actor, key=key)
        return self.reply({"replayed": not is_new}, 202)


class CallbackList(RunView, ListAPIView):
    operation = "listCallbacks", "List the callbacks that a run has received, oldest first"
    query_class = inputs.CallbackFilters
    serializer_class = serializers.CallbackSerializer

    def get_queryset(self) -> QuerySet:
        found = self.get_object().callbacks.order_by("id")
        return found.filter(state__in=self.query.status) if self.query.status else found
