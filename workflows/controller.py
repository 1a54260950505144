"""The controller: one pass of one executor through a run, found through a context variable.

A position is the indexes and branch names that lead to a durable call, as in `2/"legal"/0`.
"""

import hmac
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from django.db import connection

from . import limits
from .changes import Change
from .database import Read
from .errors import NotInWorkflow
from .halts import Halt, Interrupted, Overrun, Stall, Suspended
from .journal import Entry, Journal
from .leases import Lease, LeaseLost
from .models import Event, Run, Suspension
from .values import Json

_KINDS = {
    "step": "the step",
    "call": "a call to",
    "grant": "a call to",
    "clock": "now()",
    "suspension": "a wait",
    "parallel": "parallel()",
}


class Controller:
    """With no lease it only replays: each branch stops where its journal ends."""

    def __init__(self, run: Run, lease: Lease | None, journal: Journal) -> None:
        self.run = run
        self.lease = lease
        self.journal = journal
        self.thread = threading.get_ident()
        self._open_transactions = connection.atomic_blocks
        self._transaction_depth = len(self._open_transactions)
        self.halted: Halt | None = None
        self.workspace_version = run.workspace_version
        self.workspace_root = run.workspace_root
        self._deferred: list[Callable[[Change], None]] = []

    def derive(self, purpose: str, text: str) -> str:
        """An opaque digest that is stable within this run and says nothing outside it."""
        message = f"{purpose}:{text}".encode(errors="surrogatepass")
        return hmac.digest(self.run.key.encode(), message, "sha256").hex()[:32]

    def halt(self, halt: Halt) -> NoReturn:
        self.halted = halt
        raise halt

    def require_own_transactions(self) -> None:
        """Inside workflow code's transaction, a rollback would un-spend a grant that was used."""
        if len(self._open_transactions) > self._transaction_depth:
            reason = (
                "The workflow made a durable call inside transaction.atomic, where nothing is "
                "durable. Move the transaction into a step, then resume the run."
            )
            self.halt(Stall(Run.Cause.REFUSED, reason))

    def defer(self, write: Callable[[Change], None]) -> None:
        """Make `write` part of the next commit, which comes before any step or call starts."""
        self._deferred.append(write)

    def flush(self) -> None:
        if self._deferred:
            with self.commit():
                pass

    @contextmanager
    def commit(self, *reads: Read[Any]) -> Iterator[Change]:
        """A fenced transaction that begins with the deferred writes. `reads` see those."""
        assert self.lease
        with self.guarding(), self.lease.fenced(*(() if self._deferred else reads)) as change:
            for write in self._deferred:
                write(change)
            yield change
        self._deferred.clear()
        self.journal.length = change.run.event_count

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Keep the engine's own failures from workflow code, which might catch them and go on."""
        try:
            yield
        except Halt:
            raise
        except BaseException as error:
            self.halted = Interrupted()
            raise self.halted from (None if isinstance(error, LeaseLost) else error)

    @cached_property
    def admitted(self) -> set[str]:
        """The waits that earlier passes admitted."""
        with self.guarding():
            return set(Suspension.objects.filter(run=self.run).values_list("id", flat=True))


class Resumed(NamedTuple):
    """The gate that last resumed a branch, which is where its grants come from."""

    suspension_id: str
    workspace_version: int


@dataclass
class Branch:
    controller: Controller
    # Who last advanced this branch, with the journal sequence at which each did.
    advanced_by: dict[str, int]
    names: tuple[str, ...] = ()
    prefix: str = ""
    resumed: Resumed | None = None
    # Its join is in the journal, so there is nothing new for it to do.
    joined: bool = False
    index: int = 0
    suspended: bool = False
    # The waits, open or withdrawn, that it and those beneath it stopped at: (position, ID).
    waits: list[tuple[str, str]] = field(default_factory=list)
    # The positions that a retry must set aside if the branch fails now. None: it cannot retry.
    retry_from: list[str] | None = field(default_factory=list)

    @property
    def step_path(self) -> list[str]:
        return list(self.names) or ["main"]

    def next_position(self) -> str:
        if self.controller.halted:
            raise self.controller.halted
        if self.suspended:
            raise Suspended
        self.controller.require_own_transactions()
        self.retry_from = []
        self.index += 1
        return f"{self.prefix}{self.index - 1}"

    def suspend(self) -> NoReturn:
        self.suspended = True
        raise Suspended

    def recorded(self, position: str, meeting: str, *types: Event.Type) -> list[Entry]:
        """The journal's entries at `position`, which must begin with one of `types`.

        An empty list means that the call is new and may go ahead.
        """
        controller = self.controller
        if entries := controller.journal.at(position):
            if entries[0].type not in types:
                self.diverge(position, meeting)
            return entries
        if self.joined:
            self.diverge(position, meeting)
        if not controller.lease:
            self.suspend()
        # Room is left for the ends of the open waits, of this call and of the run.
        if controller.journal.length + controller.journal.open_waits + 3 > limits.EVENTS:
            controller.halt(Overrun(f"The run reached the limit of {limits.EVENTS:,} events."))
        return entries

    def defer_event(self, type: Event.Type, data: dict[str, Json], position: str) -> None:
        self.controller.journal.length += 1
        self.controller.defer(lambda change: change.record(type, data, position, self.step_path))

    def diverge(self, position: str, meeting: str) -> NoReturn:
        entries = self.controller.journal.at(position)
        held = _describe(entries[0]) if entries else "nothing more"
        reason = (
            f"The code no longer matches the journal on {' > '.join(self.step_path)}, at position "
            f"{position}: the journal holds {held}, but replay met {meeting}. "
            "Restore the code that this run started with, then resume it."
        )
        self.controller.halt(Stall(Run.Cause.DIVERGED, reason, position))

    def take_turn(self, function: Callable[[], Any]) -> tuple[Any, BaseException | None]:
        """Run the branch until it returns, raises or waits. If it waits, ignore the outcome."""
        result, raised = None, None
        token = scope.set(self)
        try:
            result = function()
        except Halt:
            pass
        except (Exception, SystemExit) as error:
            raised = error
        except BaseException as error:
            # Such as a group that wraps a halt. Anything else is the process going down.
            if not self.suspended and not self.controller.halted:
                self.controller.halted = Interrupted()
                raise self.controller.halted from error
        finally:
            scope.reset(token)
        if self.controller.halted:
            raise self.controller.halted
        following = f"{self.prefix}{self.index}"
        if not self.suspended and self.controller.journal.at(following):
            self.diverge(following, f"a {type(raised).__name__}" if raised else "the end")
        return result, raised


@dataclass
class Activity:
    """The body of a step or connector, while it runs."""

    run_pk: int
    idempotency_key: str
    workspace_version: int
    written: dict[str, str | bytes] = field(default_factory=dict)
    # Connectors that the body tried to call, with the reason each was denied.
    denied: list[tuple[str, str]] = field(default_factory=list)


scope: ContextVar[Branch | Activity | None] = ContextVar("countersign_scope", default=None)


def current_branch(call: str) -> Branch:
    current = scope.get()
    if isinstance(current, Activity):
        raise NotInWorkflow(f"{call} belongs in the workflow function, not inside a step.")
    if current is None or current.controller.thread != threading.get_ident():
        raise NotInWorkflow(f"{call} works only in a running workflow, on the thread it runs on.")
    return current


def current_activity(call: str) -> Activity:
    current = scope.get()
    if not isinstance(current, Activity):
        raise NotInWorkflow(f"{call} works only inside a step or a connector.")
    return current


def _describe(entry: Entry) -> str:
    return f"{_KINDS[entry.type.partition('_')[0]]} {entry.data().get('name', '')}".strip()
