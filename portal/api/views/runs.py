"""Starting, reading and operating runs."""

from django.db.models import QuerySet
from rest_framework.generics import ListAPIView, RetrieveAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from approvals import runs
from approvals.access import Access
from approvals.grants.settling import unsettled_calls
from portal.api import inputs, serializers
from workflows.models import Run, Suspension

from .base import ActionView, RunView


def _summaries(access: Access, statuses: list[str]) -> QuerySet[Run]:
    found = access.runs().select_related("workflow").defer("input")
    return found.filter(status__in=statuses) if statuses else found


class RunList(RunView, ListAPIView):
    operation = "listRuns", "List runs, newest first"
    query_class = inputs.RunFilters

    def get_queryset(self) -> QuerySet:
        found = _summaries(self.access, self.query.status).order_by("-id")
        if self.query.workflow:
            found = found.filter(workflow__name=self.query.workflow)
        if self.query.version is not None:
            found = found.filter(version=self.query.version)
        return found


class Start(RunView):
    operation = "startRun", "Start a run"
    body_class = inputs.Start
    takes_uploads = True
    statuses = [201, 200]
    refusals = {
        400: "`invalid_input`, `unknown_name`, `unretainable` or `secret_detected`.",
        403: "`forbidden`",
        409: "`conflict`: the run ID is taken, or the workflow is an outside one.",
    }

    def post(self, request: Request, workflow: str) -> Response:
        """Needs `start`. The same start again, with the same `runId`, answers 200."""
        found, body = self.get_workflow(), self.read_body()
        run, is_new = runs.start_run(found, actor=self.actor, **dict(body))
        return self.reply(run, 201 if is_new else 200)


class RunDetail(RunView, RetrieveAPIView):
    operation = "getRun", "Read a run's summary"


class ChildList(RunView, ListAPIView):
    operation = "listChildren", "List a run's child runs, oldest first"
    description = "Only those of workflows that you may view."
    query_class = inputs.ChildFilters

    def get_queryset(self) -> QuerySet:
        parent = self.get_object()
        return _summaries(self.access, self.query.status).filter(parent=parent).order_by("id")


class WaitList(RunView, ListAPIView):
    operation = "listWaits", "List the callbacks and child runs that a run is waiting for"
    serializer_class = serializers.WaitSerializer

    def get(self, request: Request, *args: str, **path: str) -> Response:
        """Oldest first, all on one page."""
        kinds = Suspension.Kind.CALLBACK, Suspension.Kind.CHILD
        waits = self.get_object().suspensions.filter(state=Suspension.State.OPEN, kind__in=kinds)
        return self.one_page(waits.defer("request").order_by("created_at", "step_key"))


class EventList(RunView, ListAPIView):
    operation = "listEvents", "Read a run's journal, oldest first"
    query_class = inputs.Page[inputs.Int64]
    serializer_class = serializers.EventSerializer

    def get_queryset(self) -> QuerySet:
        return self.get_object().events.order_by("seq")


class AuditList(RunView, ListAPIView):
    operation = "listAudit", "Read a run's audit chain, oldest first"
    query_class = inputs.Page[inputs.Int64]
    serializer_class = serializers.AuditEntrySerializer

    def get_queryset(self) -> QuerySet:
        return self.get_object().audit.order_by("seq")


class OfferedActions(RunView):
    operation = "listActions", "See what can be done to a run"
    serializer_class = serializers.ActionsSerializer

    def get(self, request: Request, **path: str) -> Response:
        """The same actions that the run's page and the admin console offer."""
        run = self.get_object()
        calls = unsettled_calls(run)
        return self.reply({"actions": runs.offered(self.access, run), "calls": calls})


class RunAction(RunView, ActionView):
    body_class = inputs.Reason
    refusals = {403: "`forbidden`", 409: "`already_final` or `conflict`"}


cancel = RunAction.as_view(
    perform=runs.cancel_run,
    operation=("cancelRun", "Cancel a run"),
    description="For its starter, or with `manage` (`govern` for a proposal's run). "
    "No connector call starts after this answers.",
)
resume = RunAction.as_view(
    perform=runs.resume_run,
    operation=("resumeRun", "Replay a run"),
    description="Needs `manage`. It carries no answer, ends no wait and allows no call.",
)
retry = RunAction.as_view(
    perform=runs.retry_run,
    operation=("retryRun", "Run a failed run again from its failed step"),
    description="Needs `manage`. Only the failed step, or failed idempotent call, is repeated.",
)
settle = RunAction.as_view(
    perform=runs.settle_run,
    body_class=inputs.Settlement,
    operation=("settleRun", "Say how a held call, or one with an unknown outcome, ended"),
    description="Needs `manage`. The call is never made again. `result` must fit its return type. "
    "`failed` is a 409 while the call may still be running in a worker that is alive.",
)
release = RunAction.as_view(
    perform=runs.release_run,
    body_class=inputs.Release,
    operation=("releaseRun", "Let a held call be made"),
    description="Needs `manage`. Releasing a call that was made since the backup makes it again.",
)
acknowledge = RunAction.as_view(
    perform=runs.acknowledge_run,
    body_class=inputs.Acknowledgement,
    operation=("acknowledgeRun", "Take a contradicted outcome off Stuck"),
    description="Needs `manage`. Calls with the same connector and arguments are no longer held.",
)
dismiss = RunAction.as_view(
    perform=runs.dismiss_run,
    operation=("dismissRun", "Take a failure or a denial off Stuck"),
    description="Needs `manage`. The run itself does not change.",
)
