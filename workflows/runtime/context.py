"""The state of one pass of an executor through a run, which durable calls find by `scopes`."""

import hmac
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from django.db import OperationalError

from workflows.connections.engine_pool import pool
from workflows.connections.separation import Connections
from workflows.errors import Tampered
from workflows.models import Run, Suspension
from workflows.replay.chain import Chain
from workflows.replay.journal import Journal
from workflows.store import files, journals
from workflows.store.branch_files import View
from workflows.store.lease_fence import Fence
from workflows.store.locking import Busy, LeaseLost, Prefetch, RunChange, give_up_unread

from . import scopes, shutdown
from .bodies.under_way import Body
from .interrupts import Aborted, Interrupt, Stall, gravity
from .leases import Lease

if TYPE_CHECKING:
    from .branch import Branch


class RunContext:
    """With no lease it only replays: each branch stops where its journal ends."""

    def __init__(self, run: Run, lease: Lease | None, journal: Journal) -> None:
        self.run = run
        self.last_seen = run  # The row as this pass last read or wrote it.
        self.lease = lease
        self.journal = journal
        # How far the journal is known to be true: what the pass read, and has written after that.
        self._checked = replace(journal.chain)
        # The gates whose files it has checked, and the digests of those files.
        self.intact_gates: set[str] = set()
        self.intact_files: set[str] = set()
        self.callbacks_taken: dict[int, str] = {}  # Each with its wait's position.
        self.connections = Connections()
        self.interrupted_by: Interrupt | None = None
        # Runs the workflow function from its start, as the root branch that it is given.
        self.replay: Callable[[Branch], tuple[Any, BaseException | None]]
        self.has_branches = self.ran_a_branch_twice = False
        # Once branches overlap, only the thread that holds this runs workflow or engine code.
        self.turn: threading.Lock | None = None
        self.bodies: set[Body] = set()  # Those that it waits for.
        # The names of the variables and attributes that steps have changed in this pass.
        self.changed_by_steps: set[str] = set()
        # By step path: the sequence of its latest decision, and whom that bars from a revision.
        self.still_barred: dict[tuple[str, ...], tuple[int, frozenset[str]]] = {}
        self._keyed = hmac.new(run.key.encode(), digestmod="sha256")
        self._deferred: list[Callable[[RunChange], None]] = []
        self.deferred_reads: tuple[Prefetch, ...] = ()  # They do not depend on those writes.

    def derive(self, purpose: str, text: str) -> str:
        """An opaque digest that is stable within this run and says nothing outside it."""
        digest = self._keyed.copy()
        digest.update(f"{purpose}:{text}".encode(errors="surrogatepass"))
        return digest.hexdigest()[:32]

    def interrupt(self, interrupt: Interrupt) -> NoReturn:
        """Branches that overlap may each meet one. The gravest stands."""
        self.interrupted_by = max(interrupt, self.interrupted_by or interrupt, key=gravity)
        raise self.interrupted_by

    def distrust(self, found: Tampered) -> NoReturn:
        self.interrupt(Stall(found.code, str(found)))

    def require_no_transaction(self) -> None:
        """No rollback undoes a durable call, and the transaction's locks could block the engine."""
        if self.connections.in_transaction():
            reason = (
                "The workflow made a durable call, or ended a branch, inside transaction.atomic or "
                "another database transaction. Move the transaction into a step, then resume the "
                "run."
            )
            self.interrupt(Stall(Run.Cause.REFUSED, reason))

    def defer(self, write: Callable[[RunChange], None]) -> None:
        """Make `write` part of the next commit, which comes before any step or call starts."""
        self._deferred.append(write)

    def flush(self) -> None:
        if self._deferred:
            with self.commit():
                pass

    @contextmanager
    def commit(self, *reads: Prefetch, starts_a_call: bool = False) -> Iterator[RunChange]:
        """A fenced transaction that begins with the deferred writes. `reads` see those.

        Before a call, what others have written since the pass began is checked too.
        """
        assert self.lease
        self.require_no_transaction()
        reads, change = self.deferred_reads if self._deferred else reads, None
        with self.abort_on_error(uses_database=False):
            while change is None:
                try:
                    with self.connections.for_engine(), self.lease.fenced(*reads) as change:
                        if starts_a_call:
                            journals.require_intact_since(self._checked, change.run)
                        before = Chain.of(change.run)
                        for write in self._deferred:
                            write(change)
                        yield change
                except (Busy, OperationalError) as error:
                    # Nothing was written. A worker waits for the database, unless it is stopping.
                    waits = isinstance(error, Busy) or (pool.is_open and not shutdown.requested())
                    if change is not None or not waits:
                        raise
                    time.sleep(0.25)
        self._deferred.clear()
        self.deferred_reads = ()
        self.note_written(before, change.run)

    def note_written(self, before: Chain, run: Run) -> None:
        """This pass has committed the events from `before` to where `run` now is."""
        self.last_seen, self.journal.length = run, run.event_count
        if (before.head, before.root) == (self._checked.head, self._checked.root):
            self._checked = Chain.of(run)

    def conclude(self, write: Callable[[RunChange], None]) -> Run:
        """The pass's last `commit`. `write` may be called twice, and only the last call counts."""
        # Answers to other branches' gates would often have changed the run.
        if not self.has_branches and (run := self._conclude_unread(write)):
            return run
        with self.commit() as change:
            write(change)
        return change.run

    def _conclude_unread(self, write: Callable[[RunChange], None]) -> Run | None:
        assert self.lease
        self.require_no_transaction()
        fence, writes = Fence(self.lease.run_pk, self.lease.token), [*self._deferred, write]
        with (
            self.abort_on_error(uses_database=False),
            suppress(OperationalError),
            self.connections.for_engine(),
        ):
            return give_up_unread(self.last_seen, fence, self.deferred_reads, writes)
        return None

    @contextmanager
    def while_waiting(self) -> Iterator[None]:
        """This thread waits for a body, and touches nothing of the pass meanwhile."""
        with scopes.entering(None):
            if turn := self.turn:
                turn.release()
            try:
                yield
            finally:
                if turn:
                    turn.acquire()

    @contextmanager
    def abort_on_error(self, *, uses_database: bool = True) -> Iterator[None]:
        """The engine's own work, with failures that no workflow can catch."""
        try:
            with (
                scopes.entering(None),
                self.connections.for_engine() if uses_database else nullcontext(),
            ):
                yield
        except Interrupt:
            raise
        except Tampered as found:
            self.distrust(found)
        except BaseException as error:
            self.interrupted_by = Aborted()
            raise self.interrupted_by from (None if isinstance(error, LeaseLost) else error)

    def root_for(self, branch: str) -> str:
        """The digest of the files that a branch sees now."""
        if not (self.has_branches and self.run.workspace_version):
            return self.run.workspace_root
        with self.abort_on_error():
            return files.root_in(self.run.pk, View(self.run.workspace_version, branch))

    @cached_property
    def admitted(self) -> set[str]:
        """The suspensions that earlier passes admitted."""
        with self.abort_on_error():
            return set(Suspension.objects.filter(run=self.run).values_list("id", flat=True))
