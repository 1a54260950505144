"""The questions that the inbox lists: a few above the gates, and all of them in their own list."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from uuid import UUID

from django import forms
from django.db.models import F, Q, QuerySet, TextField
from django.db.models.functions import Left

from approvals import questions
from approvals.access import Access
from approvals.models import Question
from portal.pages.excerpts import parsed
from portal.pages.gates.context import shown_status
from portal.web.query_form import QueryForm
from portal.web.search import containing, json_containing

from .facts import EXCERPT, facts_of
from .listing import COUNTED, MAX_WORDS, PAGE

ABOVE_THE_GATES = 3
_URGENT_FIRST = (F("deadline").asc(nulls_last=True), "id")
_READ = ("title", "status", "created_at", "deadline", "closed_at")


class QuestionFilters(QueryForm):
    """Someone who is only asked may view no workflow, so there is no menu of them."""

    q = forms.CharField(label="Search", required=False, max_length=200)
    closed = forms.ChoiceField(
        label="State", required=False, choices=[("", "Waiting for me"), ("yes", "Closed")]
    )
    start = forms.IntegerField(required=False, min_value=0, max_value=10**9)

    @property
    def menus(self) -> list[forms.BoundField]:
        return [self["closed"]]


@dataclass
class QuestionLine:
    question: Question
    status: str
    facts: list[tuple[str, str]]

    @property
    def state(self) -> str:
        return f"{self.question.pk} {self.status}"


def waiting(access: Access) -> QuerySet[Question]:
    return Question.objects.filter(questions.awaiting(access)).order_by(*_URGENT_FIRST)


def waiting_for(access: Access) -> list[UUID]:
    """One more than is counted."""
    return list(waiting(access).values_list("pk", flat=True)[: COUNTED + 1])


def page_of(access: Access, search: str, is_closed: bool, start: int) -> list[UUID]:
    """A page, and the first of the next."""
    found = waiting(access)
    if is_closed:
        closed = ~Q(status=Question.Status.PENDING)
        found = Question.objects.filter(closed, questions.asked_of(access)).order_by("-id")
    for word in search.split()[:MAX_WORDS]:
        places = [containing("title", word), containing("workflow__name", word)]
        found = found.filter(reduce(or_, places, json_containing("request", word)))
    return list(found.values_list("pk", flat=True)[start : start + PAGE + 1])


def lines_of(ids: list[UUID]) -> list[QuestionLine]:
    if not ids:
        return []
    rows = Question.objects.select_related("workflow", "answered_by")
    rows = rows.only(*_READ, "workflow__name", "answered_by__username")
    found = rows.annotate(start=Left("request", EXCERPT, output_field=TextField())).in_bulk(ids)
    return [
        QuestionLine(question, shown_status(question), facts_of(parsed(question.start, EXCERPT)))
        for question in map(found.__getitem__, ids)
    ]
