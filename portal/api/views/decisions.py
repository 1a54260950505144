"""Deciding gates, claiming them, and handing them to a colleague."""

from rest_framework.request import Request
from rest_framework.response import Response

from approvals.access import get_account
from approvals.errors import AnswerDiffers
from approvals.gates import assignment, decisions
from approvals.models import Account, Approval
from portal.api import inputs, parsers, serializers
from portal.api.exceptions import one_code_for_answers, problem_for
from workflows import limits
from workflows.store import lock_limits
from workflows.validation.values import Json, error_text

from .base import ActionView, ApprovalView

_LEAST_WAIT_SECONDS = 0.005


@one_code_for_answers()
def _decide(approval: Approval, body: inputs.Decision, actor: Account) -> Approval:
    comment = body.comment or ""
    other = None if body.stands_for is None else get_account(body.stands_for, "The name in `for`")
    if body.decision == "request_changes":
        return decisions.request_changes(approval, actor=actor, comment=comment, stands_for=other)
    try:
        return decisions.decide(
            approval,
            actor=actor,
            approve=body.decision == "approve",
            answer=body.answer if "answer" in body.model_fields_set else decisions.ABSENT,
            comment=comment,
            amend=bool(body.amend),
            stands_for=other,
        )
    except AnswerDiffers as error:
        raise AnswerDiffers(f'{error} To change it, send "amend": true.') from None


class Decide(ApprovalView):
    operation = "decide", "Approve, reject or request changes"
    body_class = inputs.Decision
    refusals = {
        400: "`invalid_answer`, `invalid_input`, `unknown_name` or `secret_detected`.",
        403: "`self_decision`, `not_eligible` or `passkey_required`",
        409: "`already_closed`, `blocked`, `already_voted`, `answer_differs` or `not_revisable`",
    }

    def post(self, request: Request, id: str) -> Response:
        """Needs `review`, or `govern` for a proposal.

        It checks closed, blocked, the person, then the answer. An approval that a rule wants a
        passkey for is refused: it is given on the gate's page.
        """
        return self.reply(_decide(self.get_object(), self.read_body(), self.actor))


class DecideBatch(ApprovalView):
    operation = "decideBatch", "Decide many"
    body_class = inputs.Batch
    serializer_class = serializers.OutcomesSerializer

    def post(self, request: Request) -> Response:
        """Each item commits or fails alone, so read every outcome."""
        results = []
        outage = None  # Once the database is gone, trying each item left would take minutes.
        wait = lock_limits.REQUEST_WAIT_SECONDS
        for item in self.read_body().items:
            with lock_limits.waiting_at_most(wait):
                outcome = outage or self._attempt(item)
            if outcome.get("code") == "busy":
                wait = _LEAST_WAIT_SECONDS  # Other runs may be free, but the time is spent.
            elif outcome["status"] == 503:
                outage = outcome
            given = item.get("id") if isinstance(item, dict) else None
            id = error_text(given)[: limits.NAME_CHARACTERS] if isinstance(given, str) else None
            results.append(outcome | {"id": id})
        return self.reply({"results": results})

    def _attempt(self, item: Json) -> dict[str, Json]:
        try:
            body = parsers.validate(item, inputs.BatchItem, "The item")
            approval = _decide(self.get_approval(body.id), body, self.actor)
        except Exception as error:
            return {"ok": False, **vars(problem_for(error))}
        return {"ok": True, "status": 200, "approval_status": approval.status}


class Assignment(ApprovalView, ActionView):
    refusals = {
        403: "`self_decision`, `not_eligible` or `forbidden`",
        409: "`already_closed`, `blocked` or `already_claimed`",
    }


claim = Assignment.as_view(
    perform=assignment.claim,
    operation=("claim", "Claim a gate"),
    description="Tells colleagues that you are looking at it. They can still decide it.",
)
release = Assignment.as_view(
    perform=assignment.release,
    operation=("release", "Give a claim up"),
    description="With `manage`, it frees another person's claim too.",
)


class Delegate(ApprovalView):
    operation = "delegate", "Hand a gate to a colleague"
    body_class = inputs.Delegation
    refusals = Assignment.refusals | {400: "`unknown_name`."}

    def post(self, request: Request, id: str) -> Response:
        """Both of you must be able to decide it."""
        approval = self.get_object()
        colleague = get_account(self.read_body().to, "The name in `to`")
        return self.reply(assignment.delegate(approval, actor=self.actor, to=colleague))
