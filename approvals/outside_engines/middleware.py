"""Suspension middleware on reported gates. A gate that it refuses is filed as blocked.

Middleware may be slow, so it never runs under the run's lock. Yet only under that lock is it known
which gates are new. So a transaction that meets one is undone, and made again with the answers.
"""

import secrets
from collections.abc import Callable
from typing import TypeVar

from django.conf import settings

from workflows.models import Suspension
from workflows.primitives import middleware
from workflows.store.locking import RunChange, locked

T = TypeVar("T")


class _Unanswered(Exception):
    """Undoes a transaction that met a gate which middleware has not seen."""


class Screening:
    """What middleware has said during one report, by suspension ID."""

    def __init__(self) -> None:
        self._ids: dict[str, str] = {}
        self._refusals: dict[str, str | None] = {}
        self._unasked: list[middleware.Wait] = []

    def new_id(self, step_key: str) -> str:
        """For a new suspension. Each try gets the one that middleware was shown."""
        return self._ids.setdefault(step_key, secrets.token_hex(16))

    def apply(self, wait: Suspension) -> None:
        """Note on a gate whether middleware refuses it. The caller saves that."""
        wait.reported.pop("middleware", None)
        is_asked = wait.kind == Suspension.Kind.GATE and not wait.refusal
        if not (is_asked and settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE):
            return
        if wait.pk not in self._refusals:
            self._unasked.append(_as_shown(wait))
        elif reason := self._refusals[wait.pk]:
            wait.reported["middleware"] = reason

    def apply_again(self, change: RunChange, wait: Suspension) -> None:
        """For a stored gate that middleware had refused."""
        before = wait.why_refused
        self.apply(wait)
        if wait.why_refused != before:
            wait.save(update_fields=["reported"])
            change.note_gates_changed()

    def require_answers(self) -> None:
        """Call this before the transaction ends."""
        if self._unasked:
            raise _Unanswered

    def ask(self) -> None:
        self._refusals |= {wait.suspension_id: middleware.ask(wait) for wait in self._unasked}
        self._unasked.clear()


def screened(transaction: Callable[[Screening], T]) -> T:
    """Try `transaction` until middleware has answered for each gate that it meets."""
    screening = Screening()
    while True:
        try:
            return transaction(screening)
        except _Unanswered:
            pass
        screening.ask()


def ask_again(run_pk: int) -> None:
    """Ask about each of the run's open gates that middleware has refused."""
    refused = Suspension.objects.filter(
        run=run_pk, state=Suspension.State.OPEN, reported__contains='"middleware"'
    )

    def commit(screening: Screening) -> None:
        with locked(run_pk) as change:
            for wait in refused.select_related("run__workflow"):
                if "middleware" in wait.reported:  # The word may also be a step's name.
                    screening.apply_again(change, wait)
            screening.require_answers()

    if refused.exists():
        screened(commit)


def _as_shown(wait: Suspension) -> middleware.Wait:
    return middleware.Wait(
        workflow=wait.run.workflow.name,
        run_id=wait.run.run_id,
        step_path=wait.step_path,
        suspension_id=wait.pk,
        is_timer=False,
        title=wait.title,
        request=wait.request,
        response_schema=wait.response_schema,
        connectors=wait.connectors,
        review=wait.review,
        is_outside=True,
    )
