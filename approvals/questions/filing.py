"""Filing and closing questions, which `gates.reconciliation` does along with gates."""

from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.models import Notice, Question
from approvals.notices import notify
from workflows.models import Run, Suspension
from workflows.store.locking import RunChange

from .eligibility import addressed

Status, State = Question.Status, Suspension.State


def to_reconcile(run: Run) -> tuple[list[Suspension], list[Question]]:
    """Open questions that are not filed, and pending ones whose suspension has ended."""
    waits = Suspension.objects.filter(run=run.pk, kind=Suspension.Kind.QUESTION)
    # Most runs ask none, and a cancel comes here for each of a run's children.
    if run.is_outside or not waits.exists():
        return [], []
    unfiled = waits.filter(state=State.OPEN, question=None)
    ended = run.questions.filter(status=Status.PENDING).exclude(suspension__state=State.OPEN)
    unread = [*Question.LARGE_FIELDS, *(f"suspension__{name}" for name in Suspension.LARGE_FIELDS)]
    return (
        list(unfiled.order_by("created_at", "position")),
        list(ended.select_related("suspension").defer(*unread).order_by("pk")),
    )


def file(change: RunChange, wait: Suspension, title: str) -> None:
    run, to = change.run, wait.terms["to"]
    question = Question.objects.create(
        workflow_id=run.workflow_id,
        run_id=run.pk,
        suspension_id=wait.pk,
        created_at=change.now,
        step_path=wait.step_path,
        title=title,
        request=wait.request,
        response_schema=wait.response_schema,
        initial=wait.terms.get("initial"),
        to=to,
        deadline=wait.due_at,
        **addressed(to, [run.started_by, run.on_behalf_of]),
    )
    trail.record(
        change,
        AuditKind.QUESTION_FILED,
        actor="",
        questionId=str(question.pk),
        suspensionId=wait.pk,
        stepPath=wait.step_path,
        to=to,
        shown=trail.asked(question),
    )
    notify(change, Notice.Kind.ASKED, question=question)


def close(change: RunChange, question: Question) -> None:
    """For one whose suspension has ended with no answer."""
    if question.suspension.state == State.EXPIRED:
        question.status = Status.EXPIRED.value
    else:
        question.status = Status.WITHDRAWN.value
        question.withdrawn_because = why_withdrawn(change.run)
    question.closed_at = change.now
    question.save(update_fields=["status", "withdrawn_because", "closed_at"])
    kind = AuditKind(f"question_{question.status}")
    trail.record(change, kind, actor="", questionId=str(question.pk))
    notify(change, Notice.Kind(question.status), question=question)


def why_withdrawn(run: Run) -> str:
    return f"The run is {run.status}." if run.is_final else "The run no longer waits for it."
