"""The state of one pass of an executor through a run, which durable calls find by `scopes`."""

import hmac
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from django.db import OperationalError

from workflows import positions
from workflows.connections.engine_pool import pool
from workflows.connections.separation import Connections
from workflows.errors import NotInWorkflow
from workflows.models import Event, Run, Suspension
from workflows.replay.journal import Entry, Journal
from workflows.replay.step_identity import full_name
from workflows.store import files
from workflows.store.branch_files import View
from workflows.store.locking import Busy, LeaseLost, Prefetch, RunChange
from workflows.validation.values import Json

from . import scopes, shutdown
from .interrupts import Aborted, Interrupt, JournalFull, JournalStale, Stall, Suspended, gravity
from .leases import Lease
from .under_way import Body

_EVENT_WORDS = {
    "step": "the step",
    "call": "a call to",
    "grant": "a call to",
    "clock": "now()",
    "suspension": "a wait",
    "parallel": "parallel()",
}


class RunContext:
    """With no lease it only replays: each branch stops where its journal ends."""

    def __init__(self, run: Run, lease: Lease | None, journal: Journal) -> None:
        self.run = run
        self.lease = lease
        self.journal = journal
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
        self._keyed = hmac.new(run.key.encode(), digestmod="sha256")
        self._deferred: list[Callable[[RunChange], None]] = []

    def derive(self, purpose: str, text: str) -> str:
        """An opaque digest that is stable within this run and says nothing outside it."""
        digest = self._keyed.copy()
        digest.update(f"{purpose}:{text}".encode(errors="surrogatepass"))
        return digest.hexdigest()[:32]

    def interrupt(self, interrupt: Interrupt) -> NoReturn:
        """Branches that overlap may each meet one. The gravest stands."""
        self.interrupted_by = max(interrupt, self.interrupted_by or interrupt, key=gravity)
        raise self.interrupted_by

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
    def commit(self, *reads: Prefetch) -> Iterator[RunChange]:
        """A fenced transaction that begins with the deferred writes. `reads` see those."""
        assert self.lease
        self.require_no_transaction()
        reads, change = () if self._deferred else reads, None
        with self.abort_on_error(uses_database=False):
            while change is None:
                try:
                    with self.connections.for_engine(), self.lease.fenced(*reads) as change:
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
        self.journal.length = change.run.event_count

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


class LastGate(NamedTuple):
    """The gate that last resumed a branch, which is where its grants come from."""

    suspension_id: str
    shown: View


@dataclass
class Descent:
    """A replay of the workflow function that goes straight down to one branch, and runs only it."""

    prefix: str
    found: "tuple[Branch, Any, BaseException | None] | None" = None


@dataclass
class Branch:
    context: RunContext
    # Who last advanced this branch, with the journal sequence at which each did.
    advanced_by: dict[str, int]
    names: tuple[str, ...] = ()
    prefix: str = ""
    last_gate: LastGate | None = None
    # Its join is in the journal, so there is nothing new for it to do.
    joined: bool = False
    descent: Descent | None = None
    index: int = 0
    # How long it has run workflow code since its last durable call, by the worker's watchdog.
    quiet_seconds: float = 0
    suspended: bool = False
    # It stopped so as to be run again from its start.
    stale: bool = False
    # Of the `parallel`s that it and those beneath wait in: how many branches, and which are wide.
    width: int = 0
    wide_forks: Sequence[str] = ()
    # The suspensions, open or withdrawn, that it and those beneath stopped at: (position, ID).
    suspensions: list[tuple[str, str]] = field(default_factory=list)
    # The positions that a retry must set aside if the branch fails now. None: it cannot retry.
    retry_from: list[str] | None = field(default_factory=list)

    @property
    def step_path(self) -> list[str]:
        return list(self.names) or ["main"]

    @property
    def position(self) -> str:
        """Where its next durable call will be."""
        return positions.call(self.prefix, self.index)

    def next_position(self) -> str:
        if self.context.interrupted_by:
            raise self.context.interrupted_by
        if self.suspended:
            raise Suspended
        self.retry_from = []
        self.index += 1
        self.quiet_seconds = 0
        return positions.call(self.prefix, self.index - 1)

    def suspend(self) -> NoReturn:
        self.suspended = True
        raise Suspended

    def start_again(self) -> NoReturn:
        """Have it replayed at once, against all that the journal holds by now."""
        if not self.names:
            self.context.interrupt(JournalStale())
        self.stale = True
        self.suspend()

    def recorded(self, position: str, met: str, *types: Event.Type) -> list[Entry]:
        """The journal's entries at `position`, which must begin with one of `types`.

        An empty list means that the call is new and may go ahead.
        """
        context = self.context
        if entries := context.journal.at(position):
            if entries[0].type not in types:
                self.diverge(position, met)
            return entries
        if self.joined:
            self.diverge(position, met)
        context.require_no_transaction()
        if not context.lease:
            self.suspend()
        if reason := context.journal.why_full(len(context.bodies)):
            context.interrupt(JournalFull(reason))
        return entries

    def defer_event(self, type: Event.Type, data: dict[str, Json], position: str) -> None:
        self.context.journal.length += 1
        self.context.journal.count(position, self.step_path, data)
        self.context.defer(lambda change: change.record(type, data, position, self.step_path))

    def diverge(self, position: str, met: str, advice: str = "") -> NoReturn:
        entries = self.context.journal.at(position)
        recorded = _describe(entries[0]) if entries else "nothing more"
        reason = (
            f"The code no longer matches the journal on {' > '.join(self.step_path)}, at position "
            f"{position}: the journal holds {recorded}, but replay met {met}. "
            f"Restore the code that this run started with, then resume it. {advice}"
        )
        self.context.interrupt(Stall(Run.Cause.DIVERGED, reason.strip(), position))

    def run_until_blocked(self, function: Callable[[], Any]) -> tuple[Any, BaseException | None]:
        """Run the branch until it returns, raises or waits. If it waits, ignore the outcome."""
        result, raised = None, None
        try:
            with scopes.entering(self):
                result = function()
        except Interrupt:
            pass
        except (Exception, SystemExit) as error:
            raised = error
        except BaseException as error:
            # Such as a group that wraps an interrupt. Anything else is the process going down.
            if not self.suspended and not self.context.interrupted_by:
                self.context.interrupted_by = Aborted()
                raise self.context.interrupted_by from error
        if self.context.interrupted_by:
            raise self.context.interrupted_by
        self.context.require_no_transaction()
        if not self.suspended and self.context.journal.at(self.position):
            self.diverge(self.position, f"a {type(raised).__name__}" if raised else "the end")
        return result, raised


@dataclass
class StepContext:
    """The body of a step or connector, while it runs."""

    branch: Branch
    idempotency_key: Callable[[], str]  # Few steps ask for theirs.
    view: View
    is_call: bool = False
    body: Body | None = None
    written: dict[str, str | bytes] = field(default_factory=dict)
    # Connectors that the body tried to call, with the reason each was denied.
    denied: list[tuple[str, str]] = field(default_factory=list)
    ended: bool = False
    error: BaseException | None = None
    # Nothing waits for it any more, though it may still be running.
    timed_out: bool = False
    # It returned with a database transaction open, so some of its work may have been undone.
    rolled_back: bool = False


def current_branch(call: str) -> Branch:
    current = scopes.current()
    if isinstance(current, StepContext):
        raise NotInWorkflow(f"{call} belongs in the workflow function, not inside a step.")
    if not isinstance(current, Branch):
        raise NotInWorkflow(f"{call} works only in a running workflow, on the thread it runs on.")
    if scopes.executing() is not current:
        raise _wrong_thread_error(call)
    return current


def current_step(call: str) -> StepContext:
    current = scopes.current()
    if not isinstance(current, StepContext):
        raise NotInWorkflow(f"{call} works only inside a step or a connector.")
    if current.ended:
        raise NotInWorkflow(
            f"{call} was called by a thread whose step has ended. A step must wait for its "
            "threads, and give work to an older one through contextvars.copy_context().run."
        )
    return current


def require_plain_call(call: str) -> None:
    """Nothing will be journaled, so this must not be code that replay repeats."""
    current = scopes.current()
    if isinstance(current, StepContext):
        current_step(call)
    elif isinstance(current, Branch):
        raise _wrong_thread_error(call)
    elif any(isinstance(sender, Branch) for sender in scopes.possible_senders()):
        raise NotInWorkflow(
            f"{call} was called on a thread that may be working for a workflow function, where "
            "replay would repeat it. Give that thread its work from a step, through "
            "contextvars.copy_context().run."
        )


def _wrong_thread_error(call: str) -> NotInWorkflow:
    return NotInWorkflow(
        f"{call} was called on another thread or event loop than the workflow's, where replay "
        "would repeat it. Start threads and event loops inside a step."
    )


def _describe(entry: Entry) -> str:
    kind, data = _EVENT_WORDS[entry.type.partition("_")[0]], entry.data()
    return f"{kind} {full_name(data.get('name', ''), data.get('identity'))}".strip()
