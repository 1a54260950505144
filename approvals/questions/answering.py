"""Answering a question. Pages and the API both come through `answer`."""

from approvals.access import reading_access
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.errors import AlreadyClosed
from approvals.models import Account, Notice, Question
from approvals.notices import notify
from workflows.models import Suspension
from workflows.store.locking import RunChange, locked
from workflows.store.transitions import end_if_due
from workflows.validation.values import Json, digest

from . import eligibility, filing


def answer(question: Question, *, actor: Account, answer: Json) -> Question:
    """Record the one answer, and return the question as it then stands.

    The answer, its uploads, its audit entry and its delivery commit together, or nothing does.
    A deadline that has passed takes effect here, so it wins whether or not the sweep has run.
    """
    access = reading_access(actor)
    with locked(question.run_id, access) as change:
        current = Question.objects.select_related("suspension").get(pk=question.pk)
        if current.is_pending:
            end_if_due(change, current.suspension)
            if current.suspension.state == Suspension.State.OPEN:
                if refused := eligibility.refusal(access.get(), current):
                    raise refused
                _record(change, current, actor, answer)
                return current
            filing.close(change, current)
    raise AlreadyClosed(how_it_closed(current))


def how_it_closed(question: Question) -> str:
    if question.status == Question.Status.ANSWERED:
        return f"This question was already answered by {question.answered_by}."
    if question.status == Question.Status.EXPIRED:
        return "This question expired before it was answered."
    return f"This question was withdrawn. {question.withdrawn_because}"


def _record(change: RunChange, question: Question, actor: Account, given: Json) -> None:
    from workflows import questions

    question.answer = questions.answer(
        change,
        question.suspension,
        questions.prepare(question.suspension, given),
        actor=actor.username,
    )
    question.status, question.closed_at = Question.Status.ANSWERED.value, change.now
    question.answered_by = actor
    question.save(update_fields=["status", "answer", "answered_by", "closed_at"])
    trail.record(
        change,
        AuditKind.QUESTION_ANSWERED,
        actor=actor.username,
        questionId=str(question.pk),
        shown=trail.asked(question),
        answer=digest(question.answer),
    )
    notify(change, Notice.Kind.ANSWERED, question=question)
