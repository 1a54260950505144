"""Versions of policies, and charges to their budgets. Only a proposal changes a policy."""

from django.contrib import admin
from django.urls import reverse

from approvals.models import Charge, Policy

from .base import ReadOnlyAdmin
from .display import admin_url
from .filters import WorkflowFilter, belonging_to


@admin.register(Policy)
class PolicyAdmin(ReadOnlyAdmin):
    menu_group, menu_label = "Policy", "Policy versions"
    workflow_field = "workflow_id"
    list_select_related = ["workflow", "proposed_by", "approved_by"]
    search_help_text = "Workflow or signer"
    search_fields = ["workflow__name", "proposed_by__username", "approved_by__username"]
    date_field = "at"
    list_filter = [WorkflowFilter]
    list_display = ["name", "proposed_by", "approved_by", "at"]
    fields = ["workflow", "version", "proposed_by", "approved_by", "at", "proposal", "rules"]

    @admin.display(description="policy")
    def name(self, obj: Policy) -> str:
        return str(obj)

    def get_links(self, obj: Policy) -> dict[str, str]:
        return {
            "Policy page": reverse("policy-version", args=[obj.workflow.name, obj.version]),
            "Budget charges": admin_url(Charge, workflow=obj.workflow.name),
        }


@admin.register(Charge)
class ChargeAdmin(ReadOnlyAdmin):
    menu_group, menu_label = "Policy", "Budget charges"
    workflow_field, run_field = "workflow_id", "approval__run"
    list_select_related = ["workflow", "approval__run"]
    search_help_text = "Rule or run ID"
    search_fields = ["approval__run__run_id", "rule"]
    date_field = "at"
    list_filter = [belonging_to("run", "approval__run"), WorkflowFilter]
    list_display = ["rule", "amount", "approval", "workflow", "at"]
    fields = ["workflow", "rule", "policy_version", "amount", "approval", "approval__run", "at"]
