"""Reading a workflow's policy, and proposing a change to it."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.policy import budgets, in_force, mistakes, proposals
from approvals.policy.rules import parse_rules
from portal.api import inputs, policy_serializers, serializers

from .base import RunView


class PolicyDetail(RunView):
    operation = "getPolicy", "Read the policy in force"
    body_class = inputs.NewPolicy
    statuses = [202]
    refusals = {
        400: "`invalid_policy`, `invalid_input`, `unretainable` or `secret_detected`.",
        403: "`forbidden`",
        409: "`policy_changed`: `baseVersion` is no longer in force.",
    }

    def get_serializer_class(self) -> type:
        is_proposing = self.request.method == "POST"
        return (
            serializers.ProposalSerializer if is_proposing else policy_serializers.PolicySerializer
        )

    def get(self, request: Request, workflow: str) -> Response:
        """A workflow that never had one is at version 0, with no rules."""
        version, rules = proposals.latest(self.get_workflow().pk)
        return self.reply({"version": version, "rules": rules})

    @extend_schema("proposePolicy", summary="Propose a change of policy")
    def post(self, request: Request, workflow: str) -> Response:
        """Needs `govern`. Nothing changes until another holder approves the reply's approval."""
        found = self.get_workflow()
        self.access.require("govern", found)
        body = self.read_body()
        approval = proposals.propose(
            found,
            body.rules,
            actor=self.actor,
            comment=body.comment or "",
            base_version=body.base_version,
        )
        likely = mistakes.find(parse_rules(approval.request["rules"]), found)
        vars(approval)["warnings"] = [str(problem) for problem in likely]
        return self.reply(approval, 202)


class VersionList(RunView, ListAPIView):
    operation = "listPolicyVersions", "List a policy's versions, newest first"
    query_class = inputs.Page[inputs.Count]
    serializer_class = policy_serializers.PolicyVersionSerializer

    def get_queryset(self) -> QuerySet:
        versions = self.get_workflow().policies.select_related("proposed_by", "approved_by")
        return versions.order_by("-version")


class BudgetList(RunView, ListAPIView):
    operation = "listBudgets", "List what each budget has used, and has left"
    serializer_class = policy_serializers.BudgetUsageSerializer

    def get(self, request: Request, *args: str, **path: str) -> Response:
        policy = in_force.policy_of(self.get_workflow().pk)
        return self.one_page(budgets.usage(policy).values() if policy else [])
