"""The one way to change a run: a transaction that holds its row lock."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from django.db import transaction
from django.utils import timezone

from workflows import signals
from workflows.db import transactions
from workflows.db.pipeline import Outdated
from workflows.db.presumptions import Steady
from workflows.models import Event, Run, Suspension
from workflows.replay.chain import Chain
from workflows.validation.values import Json, encode

from . import queries, rows
from .lease_fence import Fence
from .lock_limits import Busy as Busy
from .lock_limits import limits, raising_busy

logger = logging.getLogger(__name__)

# A read from a `queries` module, loaded in the same round trip as a run's lock.
Prefetch = transactions.Read[Any]

_UNSET = object()
_COLUMNS = tuple(field.attname for field in Run._meta.concrete_fields)


class LeaseLost(Exception):
    """The run was cancelled, or another executor has it."""


class RunChange:
    """A locked run. Assign to its fields freely: they are saved when the block ends."""

    def __init__(self, run: Run, reads: Sequence[Prefetch] = ()) -> None:
        self.run, self._reads = run, reads
        self.now = timezone.now()  # Read after the lock is won, so that deadlines are exact.
        self._saved = dict(run.__dict__)
        self._root = run.workspace_root  # As of the latest event.
        self._gates_changed = self._became_due = False
        # The gates that it has opened, if nothing else about the run's gates needs attention.
        self.only_opened: list[Suspension] | None = None if run.unreconciled else []

    def prefetched(self, read: Prefetch) -> Prefetch:
        """The same read as it was loaded with the lock, if it was."""
        return next((one for one in self._reads if one.statement == read.statement), read)

    def record(
        self,
        type: Event.Type,
        data: dict[str, Json],
        position: str = "",
        step_path: Sequence[str] = (),
    ) -> None:
        """Append to the journal. Whatever users supplied in `data` must have crossed `values`."""
        run = self.run
        chain = Chain(run.event_count, self._root, run.journal_head)
        event = chain.append(run, type.value, position, encode(step_path), encode(data), self.now)
        self._root = run.workspace_root
        queries.append(run.pk, event)

    def announce(
        self, event: Event.Type | signals.WaitEvent, actor: str = "", **detail: Json
    ) -> None:
        signals.run_changed.send(Run, change=self, event=event, actor=actor, detail=detail)

    def note_gates_changed(self, *, opened: Suspension | None = None) -> None:
        self._gates_changed = self.run.unreconciled = True
        if opened and self.only_opened is not None:
            self.only_opened.append(opened)
        else:
            self.only_opened = None

    def set_status(self, status: str, error: str = "", cause: str = "") -> None:
        """Move to `status` with no lease. A pending run is dispatched to the workers."""
        run = self.run
        run.status, run.error, run.cause = str(status), error, str(cause)
        run.updated_at, run.is_urgent = self.now, False
        run.lease_token, run.due_at, run.needs_replay = "", None, False
        run.checkpoint_seq, run.checkpoint = 0, None
        self._became_due |= status == Run.Status.PENDING and not run.is_outside

    def _finish(self, commits: bool) -> None:
        if self._gates_changed:
            pk, before = self.run.pk, dict(self.run.__dict__)
            try:
                with transactions.savepoint(is_last=commits):
                    signals.gates_changed.send(Run, change=self)
                    self._save()
                return
            except Exception:
                if transactions.has_ended():
                    raise
                self.run.__dict__.update(before)
                logger.exception("Run %s could not be reconciled; the sweep will retry.", pk)
        self._save()

    def _save(self) -> None:
        state, saved = self.run.__dict__, self._saved
        changed = [name for name in _COLUMNS if state.get(name, _UNSET) != saved.get(name, _UNSET)]
        if changed:
            rows.update(self.run, *changed)

    def _dispatch(self) -> None:
        if self._became_due:
            signals.run_due.send_robust(Run, run=self.run)


@contextmanager
def locked(which: int | Fence, *reads: Prefetch, wait: bool = True) -> Iterator[RunChange]:
    """Lock a run before anything that belongs to it. Do not nest this for one run.

    `reads` are loaded once the lock is won, in the same round trip. Raises `Busy` if an executor
    or a web request has waited as long as `lock_limits` allows.
    """
    with raising_busy(), transactions.transaction() as is_outermost:
        lock = queries.lock_run(which, wait=wait, limited=is_outermost)
        transactions.load(lock, *reads)
        run = lock.get()
        if run is None:
            missing = LeaseLost if isinstance(which, Fence) else Run.DoesNotExist
            raise missing if wait else Busy
        change = RunChange(run, reads)
        yield change
        change._finish(is_outermost)
        change._dispatch()  # The message travels during the commit. A claim waits for the lock.


def give_up_unread(
    run: Run, fence: Fence, reads: Sequence[Prefetch], writes: list[Callable[[RunChange], None]]
) -> Run | None:
    """Make `writes` that give up the lease in one round trip, if the row is still as `run`.

    Otherwise it returns None, and the caller uses `locked`. That is safe after a lost connection
    too: if this did commit, the fence refuses.
    """
    steady = [read for read in reads if isinstance(read, Steady) and read.was_seen()]
    if len(steady) < len(reads) or not transactions.is_pipelined():
        return None
    with suppress(Outdated):
        with transactions.transaction() as is_outermost:
            change = RunChange(queries.lock_presumed_run(run, fence), reads)
            for read in steady:
                read.presume()
            for write in writes:
                write(change)
            if change.run.lease_token:
                raise Outdated
            change._finish(is_outermost)
        change._dispatch()  # No earlier, since a claim would have no lock to wait for.
        return change.run
    return None


@contextmanager
def creating(run: Run) -> Iterator[RunChange | None]:
    """Insert `run` and hold it locked. Yields None if its workflow has that run ID already.

    One that has a `spare_run_pk` takes one round trip, and raises `IntegrityError` instead.
    """
    with raising_busy(), transactions.transaction() as is_outermost:
        if is_outermost and transactions.IS_POSTGRESQL:
            transactions.execute(f"SELECT {limits()}", ())
        if run.pk:
            change = RunChange(run)
            yield change
            rows.insert(run)  # The foreign keys to it are checked at the commit.
            transaction.on_commit(change._dispatch)
        elif rows.insert_unless_present(run, "workflow_id, run_id"):
            change = RunChange(run)
            yield change
            change._finish(is_outermost)
            transaction.on_commit(change._dispatch)  # Until then, no worker can see the row.
        else:
            yield None
