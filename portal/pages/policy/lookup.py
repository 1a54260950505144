"""What the policy's views start with."""

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet

from approvals.access import Access
from approvals.errors import Forbidden
from approvals.models import Policy
from portal.pages.lookup import workflow_or_404
from workflows.models import Workflow
from workflows.validation.values import Json


def governed_or_403(access: Access, name: str) -> Workflow:
    workflow = workflow_or_404(access, name)
    try:
        access.require("govern", workflow)
    except Forbidden as refusal:
        raise PermissionDenied(str(refusal)) from None
    return workflow


def versions_of(workflow: Workflow) -> QuerySet[Policy]:
    """Newest first."""
    return workflow.policies.select_related("proposed_by", "approved_by").order_by("-version")


def rules_of(workflow: Workflow, version: int) -> list[Json]:
    """Version 0 has none."""
    return workflow.policies.filter(version=version).values_list("rules", flat=True).first() or []
