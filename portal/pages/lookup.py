"""How every view starts: who is signed in, and the one thing that they may see, or a 404."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import login_required
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import HttpResponseClientRefresh

from approvals import questions
from approvals.access import Access, access_of
from approvals.models import Account, Approval, Question
from workflows.models import Run, Suspension, Workflow

View = Callable[..., HttpResponseBase]


def signed_in(view: View) -> View:
    """Call `view(request, access, **kwargs)`, with permissions read once. Others go to sign in."""

    @login_required
    def with_access(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        assert isinstance(request.user, Account)
        if "\0" in request.path:  # No name holds one, and PostgreSQL refuses to look for it.
            raise Http404
        return view(request, access_of(request.user), **kwargs)

    @never_cache
    @wraps(view)
    def checked(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        # htmx would swap the sign-in page into this one, so the whole page is reloaded instead.
        if request.headers.get("HX-Request") and not request.user.is_authenticated:
            return HttpResponseClientRefresh()
        return with_access(request, **kwargs)

    return checked


def page_view(view: View) -> View:
    return require_safe(signed_in(view))


def form_view(view: View) -> View:
    return require_http_methods(["GET", "HEAD", "POST"])(signed_in(view))


def paginate(request: HttpRequest, items: Any, per_page: int) -> "Page[Any]":
    return Paginator(items, per_page).get_page(request.GET.get("page"))


def approval_or_404(access: Access, id: UUID) -> Approval:
    related = ("run__workflow", "claimed_by", "decided_by")
    unread = (f"run__{name}" for name in Run.LARGE_FIELDS)
    approvals = access.approvals().select_related(*related).defer(*unread)
    approval = get_object_or_404(approvals, pk=id)
    approval.workflow = approval.run.workflow
    return approval


def gates_under(access: Access, run: Run) -> QuerySet[Approval]:
    """The gates of a run that this person may view, and of such of its children, for one table."""
    children = run.children.values_list("pk", "workflow_id")
    viewed = [pk for pk, workflow in children if access.may("view", workflow)]
    return Approval.objects.filter(run__in=[run.pk, *viewed])


def question_or_404(access: Access, id: UUID) -> Question:
    unread = [f"run__{name}" for name in Run.LARGE_FIELDS]
    unread += [f"suspension__{name}" for name in Suspension.LARGE_FIELDS]
    visible = Question.objects.filter(questions.visible_to(access)).defer(*unread)
    related = visible.select_related("run__workflow", "suspension", "answered_by")
    return get_object_or_404(related, pk=id)


def run_or_404(access: Access, workflow: str, run_id: str) -> Run:
    runs = access.runs().select_related("workflow")
    return get_object_or_404(runs, workflow__name=workflow, run_id=run_id)


def workflow_or_404(access: Access, name: str) -> Workflow:
    return get_object_or_404(access.workflows(), name=name)
