"""A proposal: what its gate's page shows, and withdrawing it."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from approvals.access import Access
from approvals.models import Approval, Policy
from approvals.policy import proposals
from portal.pages.lookup import approval_or_404, form_view
from workflows.errors import CountersignError

from .lookup import governed_or_403, rules_of
from .shown import changes_between, review_of


class WithdrawForm(forms.Form):
    reason = forms.CharField(
        label="Reason (optional)", required=False, widget=forms.Textarea({"rows": 2})
    )


def proposal_context(access: Access, approval: Approval) -> dict[str, Any]:
    """For `policy/_proposal.html`. The effect is on today's gates, so only an open one has it."""
    workflow = approval.workflow
    proposal: dict[str, Any] = {
        "may_withdraw": _may_withdraw(access, approval),
        "enacted": Policy.objects.filter(proposal=approval).only("version").first(),
    }
    if asked := approval.request:  # Unless its content has been removed.
        old, new = rules_of(workflow, asked["baseVersion"]), asked["rules"]
        proposal |= {"base_version": asked["baseVersion"], "comment": asked["comment"]}
        proposal["may_copy"] = access.may("govern", workflow.pk) and not proposal["enacted"]
        if approval.is_pending:
            proposal |= review_of(workflow, old, new)
        else:
            proposal["changes"] = changes_between(old, new)
    return {"proposal": proposal}


@form_view
def withdraw_page(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    approval = approval_or_404(access, id)
    if not approval.is_proposal:
        raise Http404
    if not _may_withdraw(access, approval):
        governed_or_403(access, approval.workflow.name)
    form = WithdrawForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            proposals.withdraw(approval, actor=access.account, reason=form.cleaned_data["reason"])
        except CountersignError as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(request, "The proposal is withdrawn. The policy has not changed.")
            return redirect("gate", id=id)
    context = {"approval": approval, "workflow": approval.workflow, "form": form}
    return render(request, "policy/withdraw.html", context, status=400 if form.errors else 200)


def _may_withdraw(access: Access, approval: Approval) -> bool:
    return approval.requester_id == access.account.pk or access.may("govern", approval.workflow_id)
