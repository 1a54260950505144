"""What a locked run's audit says, once every link of its chain has been checked.

The entries travel with the lock. A process remembers how far it has checked a long chain, and reads
only the rest, so a run of many gates stays linear.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from approvals import queries
from approvals.models import AuditEntry
from workflows.errors import KeyMissing, Tampered
from workflows.keys import known_keys
from workflows.models import Run

from .agreement import UNREADABLE
from .chains import Chain
from .expected_state import AuditedRun
from .kinds import VOTES, AuditKind

_MOST_REMEMBERED = 50_000  # Entries, of all runs together.
_SHORT = 16  # Entries. Such a chain is checked whole each time.
_OF_VOTES = frozenset((*VOTES, AuditKind.VOTE_VOIDED))


class VerifiedRun:
    """Looking accounts up takes queries, so `audited` names none. `votes` has those entries."""

    def __init__(self, run: Run) -> None:
        self.identity, self.audited = _identity(run), AuditedRun()
        self.votes: dict[UUID, list[AuditEntry]] = defaultdict(list)
        self._keys = known_keys()
        self._chain = Chain(self._keys, run)

    @property
    def length(self) -> int:
        return self._chain.length

    def catch_up(self, run: Run, latest: list[AuditEntry]) -> None:
        entries = [entry for entry in latest if entry.seq > self.length]
        if [entry.seq for entry in entries] != [*range(self.length + 1, run.audit_length + 1)]:
            entries = queries.audit_after(run.pk, self.length).get()
        for entry in entries:
            if entry.key_id not in self._keys:
                raise KeyMissing(entry.key_id)
            refuse_any(self._chain.add(entry))
            self.audited.add(entry, _nobody)
            if entry.approval_id and entry.kind in _OF_VOTES:
                self.votes[entry.approval_id].append(entry)
        refuse_any(self._chain.end(run))


_remembered: dict[int, VerifiedRun] = {}  # By run. The last used is last.
_lock = threading.Lock()


def reading_unchecked(run_pk: int) -> queries.Read[list[AuditEntry]]:
    """The entries that this process has yet to check, to travel with the run's lock."""
    known = _remembered.get(run_pk)
    return queries.audit_after(run_pk, known.length if known else 0)


def verified(run: Run, latest: queries.Read[list[AuditEntry]] | None = None) -> VerifiedRun:
    """Raises `Tampered`. `latest` is a `reading_unchecked` that came with the run's lock."""
    entries = latest.get() if latest else []
    with _lock:
        known = _remembered.pop(run.pk, None)
    if known and known.identity == _identity(run):
        # What it remembers may have been rolled back, or lost in a restore.
        with suppress(Tampered):
            known.catch_up(run, entries)
            return _remember(run.pk, known)
    fresh = VerifiedRun(run)
    fresh.catch_up(run, entries)
    return _remember(run.pk, fresh) if fresh.length > _SHORT else fresh


def refuse_any(problems: Iterator[str]) -> None:
    for problem in problems:
        raise Tampered(f"This run's records were altered in the database: {problem}")


@contextmanager
def refusing_nonsense() -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise Tampered(
            "One of this run's records was altered and can no longer be read."
        ) from error


def _identity(run: Run) -> tuple[str, str, str]:
    """Each link covers the two names, so what was checked under others says nothing of these."""
    return run.key, run.workflow.name, run.run_id


def _remember(run_pk: int, known: VerifiedRun) -> VerifiedRun:
    with _lock:
        excess = known.length + sum(one.length for one in _remembered.values()) - _MOST_REMEMBERED
        while excess > 0 and _remembered:
            excess -= _remembered.pop(next(iter(_remembered))).length
        _remembered[run_pk] = known
    return known


def _nobody(_: str) -> None:
    return None
