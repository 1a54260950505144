"""How every page starts: who is signed in, and the one thing that they may see, or a 404."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.views.decorators.cache import never_cache
from django_htmx.http import HttpResponseClientRefresh

from approvals.access import Access, access_of
from approvals.models import Account, Approval
from workflows.models import Run, Workflow

View = Callable[..., HttpResponseBase]


def signed_in(view: View) -> View:
    """Call `view(request, access, **kwargs)`, with permissions read once. Others go to sign in."""

    @wraps(view)
    def with_access(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        assert isinstance(request.user, Account)
        if "\0" in request.path:  # No name holds one, and PostgreSQL refuses to look for it.
            raise Http404
        return view(request, access_of(request.user), **kwargs)

    for_people = login_required(with_access)

    @wraps(view)
    def checked(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        if request.headers.get("HX-Request") and not request.user.is_authenticated:
            return (
                HttpResponseClientRefresh()
            )  # Or the sign-in page would be swapped into this one.
        return for_people(request, **kwargs)

    return never_cache(checked)


def approval_or_404(access: Access, id: UUID) -> Approval:
    related = ("run__workflow", "claimed_by", "decided_by")
    approvals = access.approvals().select_related(*related).defer("run__input", "run__result")
    approval = get_object_or_404(approvals, pk=id)
    approval.workflow = approval.run.workflow
    return approval


def run_or_404(access: Access, workflow: str, run_id: str) -> Run:
    runs = access.runs().select_related("workflow")
    return get_object_or_404(runs, workflow__name=workflow, run_id=run_id)


def workflow_or_404(access: Access, name: str) -> Workflow:
    return get_object_or_404(access.workflows(), name=name)
