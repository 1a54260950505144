"""Answering a question. Pages and the API both come through `answer`."""

from collections.abc import Iterator
from contextlib import contextmanager

from approvals.access import reading_access
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.errors import AlreadyClosed
from approvals.models import Account, Notice, Question
from approvals.notices import notify
from workflows import questions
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
    with _locked_question(question, actor) as (_, question):
        pass  # Screening uploads is slow: do it only for someone who is asked, and with no lock.
    prepared = questions.prepare(question.suspension, answer)
    with _locked_question(question, actor) as (change, question):
        _record(change, question, actor, prepared)
    return question


def how_it_closed(question: Question) -> str:
    if question.status == Question.Status.ANSWERED:
        return f"This question was already answered by {question.answered_by}."
    if question.status == Question.Status.EXPIRED:
        return "This question expired before it was answered."
    return f"This question was withdrawn. {question.withdrawn_because}"


@contextmanager
def _locked_question(question: Question, actor: Account) -> Iterator[tuple[RunChange, Question]]:
    """Lock the run and read the question afresh. Raises unless it is open and `actor` is asked."""
    access = reading_access(actor)
    with locked(question.run_id, access) as change:
        current = Question.objects.select_related("suspension").get(pk=question.pk)
        if current.is_pending:
            end_if_due(change, current.suspension)
            if current.suspension.state == Suspension.State.OPEN:
                if refused := eligibility.refusal(access.get(), current):
                    raise refused
                yield change, current
                return
            filing.close(change, current)
    raise AlreadyClosed(how_it_closed(current))


def _record(
    change: RunChange, question: Question, actor: Account, given: questions.Prepared
) -> None:
    version = change.run.workspace_version
    question.answer = questions.answer(change, question.suspension, given, actor=actor.username)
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
        **trail.uploads(change.run, version),
    )
    notify(change, Notice.Kind.ANSWERED, question=question)
