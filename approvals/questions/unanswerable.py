"""Open questions that nobody can answer, and why."""

from collections.abc import Iterable
from uuid import UUID

from django.contrib.auth.models import Group
from django.db.models import QuerySet

from approvals.models import Name, Question
from approvals.names import fold, fold_all, listed, unpack

from .eligibility import answerers


def unanswerable(questions: QuerySet[Question]) -> dict[UUID, int]:
    """Those of these that are open and that nobody can answer, oldest first, with their runs."""
    questions = questions.filter(status=Question.Status.PENDING)
    kinds = questions.values("people", "groups").distinct()
    found = answerers(Question(**kind) for kind in kinds)
    lacking = {(kind.people, kind.groups) for kind, people in found.items() if not people}
    if not lacking:
        return {}
    suspects = questions.filter(people__in={people for people, _ in lacking}).order_by("pk")
    rows = suspects.values_list("pk", "run_id", "people", "groups")
    return {pk: run_pk for pk, run_pk, people, groups in rows if (people, groups) in lacking}


def why_unanswerable(questions: Iterable[Question]) -> dict[Question, str]:
    """For questions that are `unanswerable`. Two queries."""
    questions = list(questions)
    names = Name.objects.filter(folded__in=fold_all(n for q in questions for n in q.to))
    accounts = {name.folded: name.account for name in names.select_related("account")}
    groups = fold_all(Group.objects.values_list("name", flat=True))

    def why_not(name: str, question: Question) -> str:
        if name in groups and name in unpack(question.groups):
            return "a group with no active person"
        if name not in accounts:
            return "no account or group has this name"
        return "an automation" if accounts[name].is_service else "deactivated"

    def why(question: Question) -> str:
        asked = [f"{name} ({why_not(fold(name), question)})" for name in question.to]
        return f"Nobody can answer it. It is for {listed(asked)}."

    return {question: why(question) for question in questions}
