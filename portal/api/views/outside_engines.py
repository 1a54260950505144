"""What an outside engine calls: it reports its runs, and redeems what their gates grant."""

from rest_framework.request import Request
from rest_framework.response import Response

from approvals.outside_engines.redeeming import redeem
from approvals.outside_engines.reports import report
from portal.api import inputs, parsers, serializers

from .base import ApprovalView, RunView


class Report(RunView):
    operation = "reportRun", "Report an outside run's summary"
    body_class = inputs.Report
    serializer_class = serializers.ReportedSerializer
    refusals = {
        400: "`invalid_input`, which names the field.",
        403: "`forbidden`",
        409: "`conflict`: the workflow is native.",
    }

    def put(self, request: Request, workflow: str, runId: str) -> Response:
        """Needs `report`. Safe to repeat. A gate whose content is refused is filed as blocked."""
        found, summary = self.get_workflow(), parsers.read_json(request)
        approvals = report(found, runId, summary, actor=self.actor)
        return self.reply({"approvals": approvals})


class Redeem(ApprovalView):
    operation = "redeem", "Spend a grant, just before its side effect"
    body_class = inputs.Redemption
    serializer_class = serializers.RedeemedSerializer
    refusals = {
        403: "`grant_denied` or `forbidden`",
        409: "`call_held`, after a restore, or `cannot_decrypt`: the server lacks its signing key.",
    }

    def post(self, request: Request, id: str) -> Response:
        """Needs `report`. After `replayed: true`, make the call only if it is idempotent."""
        approval, body = self.get_object(), self.read_body()
        body.resume_count = body.resume_count or 0
        return self.reply(redeem(approval, actor=self.actor, **dict(body)))
