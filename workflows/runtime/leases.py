"""One executor at a time: a lease whose token fences every write."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import Error, connection
from django.db.models import QuerySet
from django.utils import timezone

from workflows import limits
from workflows.errors import Tampered
from workflows.models import Event, Run
from workflows.replay.chain import Chain
from workflows.replay.journal import Journal
from workflows.store import checkpoints, queries, rows
from workflows.store.lease_fence import Fence
from workflows.store.locking import Busy, LeaseLost, Prefetch, RunChange, locked
from workflows.store.transitions import flag_unknown_outcomes, stall
from workflows.validation.values import error_text

from . import registry

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lease:
    run_pk: int
    token: str

    @contextmanager
    def fenced(self, *reads: Prefetch, even_if_cancelled: bool = False) -> Iterator[RunChange]:
        with locked(Fence(self.run_pk, self.token, even_if_cancelled), *reads) as change:
            run = change.run
            # The renewer passes over a locked run, and a busy one is locked much of the time.
            if run.due_at and run.due_at - change.now < _duration() / 2:
                run.due_at = change.now + _duration()
            yield change

    def append(
        self, run: Run, type: str, position: str, step_path: str, data: str, *, is_call: bool
    ) -> bool:
        """`fenced`, for a transaction of just one event, if the journal still ends as in `run`.

        That row is then brought up to date. Otherwise nothing is written, and this returns False.
        """
        before, moved = Chain.of(run), rows.copy(run, without=())
        event = Chain.of(run).append(moved, type, position, step_path, data, timezone.now())
        fence = Fence(self.run_pk, self.token, even_if_cancelled=is_call)
        if is_stored := queries.append_fenced(fence, event, before, moved.journal_head):
            run.event_count, run.journal_head, run.crashes = event[0], moved.journal_head, 0
        return is_stored

    def stall(self, cause: str, reason: str) -> Run | None:
        """With nothing of the pass written. None if the lease is gone, or has to expire."""
        with suppress(LeaseLost, Busy):
            with self.fenced() as change:
                stall(change, cause, error_text(reason))
            return change.run
        return None


def new_token() -> str:
    return secrets.token_hex(16)


def claim(run_pk: int, token: str = "") -> tuple[Run, Lease, Journal] | None:
    """Take the run if it has work to do, nobody holds it, and its version's code is here.

    A run whose journal fails its check is stalled instead.
    """
    versions = [
        f"{name}/{version}" for name, known in registry.definitions.items() for version in known
    ]
    if not versions:
        return None
    now, token = timezone.now(), token or new_token()
    run, events = queries.claim(run_pk, token, now, now + _duration(), versions)
    if run and run.lease_token == token:
        lease = Lease(run_pk, token)
        try:
            return run, lease, checkpoints.journal_from(run, events)
        except Tampered as found:
            lease.stall(found.code, str(found))
            return None
    if run and _has_expired(run, now) and registry.find(run.workflow.name, run.version):
        with locked(run_pk) as change:
            recover_if_expired(change)
        return claim(run_pk, token)
    return None


def release(lease: Lease) -> None:
    """The executor has stopped. If that was for a cancel, none of its calls is under way now."""
    with suppress(LeaseLost, Busy), lease.fenced(even_if_cancelled=True) as change:
        if change.run.is_final:
            flag_unknown_outcomes(change)


def _has_expired(run: Run, now: datetime) -> bool:
    return run.status != Run.Status.PENDING and run.due_at is not None and run.due_at <= now


def recover_if_expired(change: RunChange) -> None:
    run = change.run
    if not _has_expired(run, change.now):
        return
    if run.is_final:
        flag_unknown_outcomes(change)
        return
    run.crashes += 1
    change.record(Event.Type.LEASE_RECOVERED, {"crashes": run.crashes})
    if run.crashes < limits.CRASHES:
        change.set_status(Run.Status.PENDING)
    else:
        reason = (
            f"Its worker stopped {run.crashes} times without the run making progress. "
            "Find out why from the worker's log, then resume it."
        )
        stall(change, Run.Cause.CRASHING, reason)


def _duration() -> timedelta:
    return timedelta(seconds=settings.COUNTERSIGN_LEASE_SECONDS)


def renew(leases: Collection[Lease]) -> None:
    """Extend those that have used a quarter of their length."""
    now = timezone.now()
    _set_end(leases, now + _duration(), if_before=now + _duration() * 3 / 4)


def give_up(leases: Collection[Lease]) -> None:
    """Their process has ended, so the sweep need not wait to recover the runs."""
    now = timezone.now()
    _set_end(leases, now, if_before=now + 2 * _duration())


def _set_end(leases: Collection[Lease], end: datetime, if_before: datetime) -> None:
    """One statement, so that a process which freezes holds no lock. It skips a locked run."""
    if not leases:
        return
    runs, values = (
        _runs_of(leases).filter(due_at__lt=if_before).values("pk").query.sql_with_params()
    )
    lock = "FOR NO KEY UPDATE SKIP LOCKED" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE workflows_run SET due_at = %s WHERE id IN ({runs} {lock})",
            [connection.ops.adapt_datetimefield_value(end), *values],
        )


def lost(leases: Collection[Lease]) -> set[Lease]:
    """Those whose run was cancelled or taken over, or has stopped."""
    running = _runs_of(leases).filter(status=Run.Status.RUNNING)
    return set(leases) - {Lease(*row) for row in running.values_list("pk", "lease_token")}


def _runs_of(leases: Collection[Lease]) -> QuerySet[Run]:
    return Run.objects.filter(
        pk__in=[lease.run_pk for lease in leases], lease_token__in=[lease.token for lease in leases]
    )


class _Renewer:
    """For runs that execute outside a worker. A worker's supervisor renews its own."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[Lease, float] = {}
        self._thread: threading.Thread | None = None

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        with self._lock:
            self._held[lease] = time.monotonic()
            if not self._thread:
                self._thread = threading.Thread(target=self._loop, name="leases", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                del self._held[lease]

    def _loop(self) -> None:
        while True:
            quarter = settings.COUNTERSIGN_LEASE_SECONDS / 4
            time.sleep(min(quarter / 2, 0.5))
            long_ago = time.monotonic() - quarter
            try:
                renew([lease for lease, since in self._held.copy().items() if since < long_ago])
            except Error as error:
                logger.warning("Leases were not renewed: %s", type(error).__name__)
            connection.close()


holding = _Renewer().holding
