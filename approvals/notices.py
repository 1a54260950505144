"""Writing to the outbox. `portal.notifications` sends what it finds there."""

from workflows.store import rows
from workflows.store.locking import RunChange

from .models import Approval, Notice, Question


def notify(
    change: RunChange,
    kind: Notice.Kind,
    approval: Approval | None = None,
    author: str = "",
    *,
    question: Question | None = None,
    suspension_id: str | None = None,
    callback_id: int | None = None,
) -> None:
    """The notice commits or fails with the change that it is about."""
    notice = rows.new(
        Notice,
        kind=kind.value,
        run_id=change.run.pk,
        approval_id=approval and approval.pk,
        question_id=question and question.pk,
        suspension_id=suspension_id,
        callback_id=callback_id,
        author=author,
        at=change.now,
    )
    rows.insert(notice)
