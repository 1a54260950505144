"""A policy and its earlier versions, for whoever may view the workflow."""

from collections import Counter

from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from approvals.access import Access
from approvals.models import Approval, Policy
from approvals.policy import budgets, mistakes, proposals
from approvals.policy.in_force import policy_of
from portal.models import PolicyDraft
from portal.pages.lookup import page_view, paginate, workflow_or_404
from workflows.models import Workflow

from .drafts import draft_of
from .lookup import rules_of, versions_of
from .shown import Line, ShownRule, changes_between, governors

_VERSIONS_A_PAGE = 10
_CLOSED_PROPOSALS = 5


@page_view
def policy_list(request: HttpRequest, access: Access) -> HttpResponse:
    viewed = access.where("view")
    versions = dict(Policy.objects.filter(viewed).values_list("workflow").annotate(Max("version")))
    waiting = Approval.objects.filter(viewed, is_proposal=True, status=Approval.Status.PENDING)
    proposed = Counter(waiting.values_list("workflow", flat=True))
    drafts = PolicyDraft.objects.filter(access.where("govern"), account=access.account)
    drafted = set(drafts.values_list("workflow", flat=True))

    def has_draft(workflow: Workflow) -> bool:
        """Not if a colleague has since made the same changes."""
        return workflow.pk in drafted and draft_of(workflow, access.account).is_changed

    rows = [
        (workflow, versions.get(workflow.pk), proposed[workflow.pk], has_draft(workflow))
        for workflow in access.workflows().order_by("name")
    ]
    return render(request, "policy/list.html", {"rows": rows})


@page_view
def policy_page(request: HttpRequest, access: Access, workflow: str) -> HttpResponse:
    row = workflow_or_404(access, workflow)
    may_govern = access.may("govern", row.pk)
    closed = row.approvals.filter(is_proposal=True, status__in=["rejected", "withdrawn"])
    context = {
        "workflow": row,
        "may_govern": may_govern,
        "has_draft": may_govern and draft_of(row, access.account).is_changed,
        "governors": governors(row),
        "proposals": proposals.pending(row),
        "closed": closed.order_by("-pk")[:_CLOSED_PROPOSALS],
        "page": paginate(request, versions_of(row).defer("rules"), _VERSIONS_A_PAGE),
    }
    if policy := policy_of(row.pk):
        used = budgets.usage(policy)
        problems = mistakes.find(policy.rules, row) if may_govern else []
        context["policy"] = versions_of(row).get(pk=policy.id)
        context["lines"] = [
            Line(
                "same",
                None,
                ShownRule(rule, used.get(rule.name)),
                [problem for problem in problems if problem.rule == rule.name],
            )
            for rule in policy.rules
        ]
    return render(request, "policy/policy.html", context)


@page_view
def version_page(request: HttpRequest, access: Access, workflow: str, version: int) -> HttpResponse:
    row = workflow_or_404(access, workflow)
    policy = get_object_or_404(versions_of(row).select_related("proposal"), version=version)
    context = {
        "workflow": row,
        "policy": policy,
        "next": versions_of(row).filter(version=version + 1).defer("rules").first(),
        "changes": changes_between(rules_of(row, version - 1), policy.rules),
        "may_govern": access.may("govern", row.pk),
    }
    return render(request, "policy/version.html", context)
