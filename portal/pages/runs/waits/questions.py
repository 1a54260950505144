"""Questions: who can answer one, and who did."""

from django.db.models import Count, Q
from django.urls import reverse

from approvals.access import Access
from approvals.models import Question
from approvals.names import listed
from approvals.questions import answerers, awaiting
from portal.pages.runs.diagram.nodes import Node
from workflows.models import Run, Suspension


def caption(access: Access, run: Run, nodes: dict[Suspension, Node]) -> None:
    by_id = {wait.pk: node for wait, node in nodes.items()}
    filed = run.questions.filter(suspension__in=by_id)
    columns = ("suspension", "pk", "title", "answered_by__username", "withdrawn_because")
    for suspension_id, pk, title, answerer, withdrawn_because in filed.values_list(*columns):
        node = by_id[suspension_id]
        node.name, node.link = title or node.name, reverse("question", args=[pk])
        node.note = withdrawn_because
        if answerer:
            node.outcome = f"Answered by {answerer}"


def find_open(access: Access, run: Run, most: int) -> list[tuple[Question, str]]:
    """The viewer's own first, each with the people who can answer it."""
    questions = run.questions.filter(status=Question.Status.PENDING)
    mine = Count("pk", filter=Q(pk__in=questions.filter(awaiting(access)).values("pk")))
    ranked = questions.defer(*Question.LARGE_FIELDS).annotate(mine=mine)
    first = list(ranked.order_by("-mine", "created_at", "id")[:most])
    return [(q, listed([p.username for p in people])) for q, people in answerers(first).items()]
