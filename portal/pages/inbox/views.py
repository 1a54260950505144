"""The inbox."""

from functools import cache, partial
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone

from approvals.access import Access
from approvals.gates import revisions
from approvals.gates.terms import PRIORITIES
from approvals.models import Approval
from portal.pages.lookup import page_view
from portal.web.invisible_text import reveal
from portal.web.query_form import QueryForm
from portal.web.search import runs_with_id
from workflows.validation.values import digest

from . import listing, questions
from .lines import lines_of

VIEWS = {
    "mine": "I can decide",
    "asked": "I asked",
    "open": "All open",
    "history": "History",
    "rules": "Closed by a rule",
    "comments": "Comments",
    "revised": "Revised",
    "questions": "Questions",
}
_HIDDEN_WHEN_EMPTY = ("comments", "revised", "questions")
_FLAGS = {
    "claimed": "Claimed by me",
    "unclaimed": "Not claimed",
    "escalated": "Escalated",
    "blocked": "Blocked",
}
_OUTCOMES = [status for status in Approval.Status.choices if status[0] != Approval.Status.PENDING]
_RULES_OUTCOMES = [Approval.Status.APPROVED, Approval.Status.REJECTED]
_MENUS = {"history": ("status", "part"), "rules": ("rule", "status")}
_OPEN_MENUS = ("priority", "state")
_PARTS = {"decided": "Decided by me", "asked": "Asked by me"}


class Filters(QueryForm):
    """What the address says to list."""

    q = forms.CharField(label="Search", required=False, max_length=200)
    workflow = forms.ChoiceField(required=False)
    priority = forms.ChoiceField(
        required=False, choices=[("", "Any priority"), *((p, p.capitalize()) for p in PRIORITIES)]
    )
    state = forms.ChoiceField(required=False, choices=[("", "Any state"), *_FLAGS.items()])
    status = forms.ChoiceField(
        label="Outcome", required=False, choices=[("", "Any outcome"), *_OUTCOMES]
    )
    part = forms.ChoiceField(
        label="My part", required=False, choices=[("", "Anyone"), *_PARTS.items()]
    )
    start = forms.IntegerField(required=False, min_value=0, max_value=10**9)
    everything = forms.BooleanField(required=False)

    def __init__(self, access: Access, view: str, data: QueryDict) -> None:
        super().__init__(data)
        self.access = access
        self.workflows = dict(access.workflows().values_list("name", "pk"))
        names = [(name, reveal(name)) for name in self.workflows]
        self.fields["workflow"] = forms.ChoiceField(
            required=False, choices=[("", "Any workflow"), *names]
        )
        if view == "rules":
            self._add_rule_menus()
        for name in {"priority", "state", "status", "part"} - {*_MENUS.get(view, _OPEN_MENUS)}:
            del self.fields[name]

    def _add_rule_menus(self) -> None:
        """A link may name a rule that has closed nothing lately, or nothing at all."""
        closed = listing.in_view(self.access, "rules")
        if workflow := self.workflows.get(self.data.get("workflow", "")):
            closed = closed.filter(workflow=workflow)
        linked = self.data.get("rule", "")
        names = listing.recent_rules(closed) | ({linked} if "\0" not in linked else set())
        rules = [(name, reveal(name)[:200]) for name in sorted(names - {""})]
        self.fields["rule"] = forms.ChoiceField(required=False, choices=[("", "Any rule"), *rules])
        outcomes = [(status.value, status.label) for status in _RULES_OUTCOMES]
        self.fields["status"] = forms.ChoiceField(
            label="Outcome", required=False, choices=[("", "Any outcome"), *outcomes]
        )

    @property
    def menus(self) -> list[forms.BoundField]:
        return [field for field in self if isinstance(field.field, forms.ChoiceField)]

    @property
    def in_use(self) -> bool:
        return any(self.data.get(name) for name in self.fields.keys() - {"start", "everything"})

    def search(self) -> listing.Search:
        """What can be found only by reading gates one after another."""
        given = self.cleaned_data
        found = listing.matching(given["q"], self.workflows, everything=given["everything"])
        if given.get("status"):
            found &= Q(status=given["status"])
        if given.get("rule"):
            found &= listing.closed_by(given["rule"])
        if given.get("part") == "asked":
            found &= listing.asked_by(self.access)
        exact_runs = runs_with_id(self.access, given["q"]) if given["q"] else []
        return listing.Search(found, exact_runs, given["everything"])

    def condition(self) -> Q:
        """The other filters, which always apply to the whole list."""
        given, me = self.cleaned_data, self.access.account
        found = Q()
        if given["workflow"]:
            found &= Q(workflow=self.workflows[given["workflow"]])
        if given.get("priority"):
            found &= Q(priority=PRIORITIES[given["priority"]])
        return found & {
            "claimed": Q(claimed_by=me),
            "unclaimed": Q(claimed_by=None),
            "escalated": Q(escalated_at__isnull=False),
            "blocked": ~Q(blocked=""),
            "decided": Q(votes__voter=me, votes__void=False),
        }.get(given.get("state") or given.get("part") or "", Q())


@page_view
def inbox(request: HttpRequest, access: Access) -> HttpResponse:
    view = request.GET.get("view", "")
    view = view if view in VIEWS else "mine"
    revised, asked = revisions.revisions_for(access), questions.waiting_for(access)
    # Building one of these takes as long as running it, so the page shares its tab's.
    in_view = cache(partial(listing.in_view, access, revised=revised))
    if view == "questions":
        context = _questions(access, request.GET)
    else:
        context = _gates(access, view, in_view(view), request.GET, revised, asked)
    counts = {key: listing.count_view(access, key) for key in ("asked", "open", "comments")}
    counts["mine"] = context.get("count") or listing.count(in_view("mine"))
    counts["revised"] = listing.count(in_view("revised")) if revised else "0"
    counts["questions"] = listing.capped(len(asked))
    is_shown = {key: counts[key] != "0" for key in _HIDDEN_WHEN_EMPTY}
    is_shown["rules"] = listing.has_closed_by_rule(access)
    states = [line.state for line in (*context["lines"], *context["questions"])]
    minute = f"{timezone.now():%H:%M}"  # "5 minutes ago" goes out of date too.
    context |= {
        "view": view,
        "view_name": VIEWS[view],
        "tabs": [
            (key, name, counts.get(key))
            for key, name in VIEWS.items()
            if key == view or is_shown.get(key, True)
        ],
        "counts": counts,
        "is_closed_list": view in listing.CLOSED_VIEWS,
        "reviews_nothing": not (access.held["review"] or access.held["govern"]),
        "version": digest([minute, counts, is_shown, context.get("stopped_at"), states])[:16],
    }
    if not request.headers.get("HX-Request"):
        return render(request, "pages/inbox.html", context)
    if request.headers.get("X-Version") == context["version"]:
        return HttpResponse(status=204)
    return render(request, "pages/_inbox_update.html", context)


def _gates(
    access: Access,
    view: str,
    listed: QuerySet[Approval],
    address: QueryDict,
    revised: list[UUID],
    asked: list[UUID],
) -> dict[str, Any]:
    filters = Filters(access, view, address)
    page, start = listing.Listing([], {}, None), 0
    if filters.is_valid():
        start = filters.cleaned_data["start"] or 0
        approvals = listed.filter(filters.condition())
        search, is_mine = filters.search(), view == "mine" and not filters.in_use
        page = listing.page_of(access, approvals, view, start, search, revised, with_count=is_mine)
    is_front_page = view == "mine" and not start and not filters.in_use
    return {
        "filters": filters,
        "lines": lines_of(access, page),
        "count": page.count,
        "questions": questions.lines_of(
            asked[: questions.ABOVE_THE_GATES] if is_front_page else []
        ),
        "has_more_questions": len(asked) > questions.ABOVE_THE_GATES,
        "start": start,
        "next_start": page.next_start,
        "stopped_at": page.stopped_at,
    }


def _questions(access: Access, address: QueryDict) -> dict[str, Any]:
    filters, ids, start = questions.QuestionFilters(address), [], 0
    if filters.is_valid():
        given = filters.cleaned_data
        start = given["start"] or 0
        ids = questions.page_of(access, given["q"], bool(given["closed"]), start)
    return {
        "filters": filters,
        "lines": [],
        "questions": questions.lines_of(ids[: listing.PAGE]),
        "start": start,
        "next_start": start + listing.PAGE if len(ids) > listing.PAGE else None,
    }


@page_view
def next_gate(request: HttpRequest, access: Access) -> HttpResponse:
    """The most urgent gate that this person can decide and no colleague has claimed."""
    free = Q(claimed_by=None) | Q(claimed_by=access.account)
    waiting = listing.in_view(access, "mine").filter(free).order_by(*listing.URGENT_FIRST)
    if pk := waiting.values_list("pk", flat=True).first():
        return redirect("gate", id=pk)
    messages.info(request, "No unclaimed gate is waiting for you.")
    return redirect("inbox")
