"""One branch of a pass: where it is in the journal, and how it stops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from workflows import positions
from workflows.models import Event, Run
from workflows.replay.journal import Entry
from workflows.replay.step_identity import full_name
from workflows.store.branch_files import View
from workflows.validation.values import Json

from . import scopes
from .advancers import Advancers
from .context import RunContext
from .interrupts import Aborted, Interrupt, JournalFull, JournalStale, Stall, Suspended

_EVENT_WORDS = {
    "step": "the step",
    "call": "a call to",
    "grant": "a call to",
    "clock": "now()",
    "suspension": "a wait",
    "parallel": "parallel()",
}


class LastGate(NamedTuple):
    """The gate that last resumed a branch, which is where its grants come from."""

    suspension_id: str
    shown: View
    outcome: dict[str, Json]


class Denials(NamedTuple):
    """How many times in a row, with no other wait between, a rule has rejected the same gate."""

    asked: Json = None
    times: int = 0


class OpenWait(NamedTuple):
    """A suspension, open or withdrawn, that a branch stopped at."""

    position: str
    suspension_id: str
    kind: str


@dataclass
class Descent:
    """A replay of the workflow function that goes straight down to one branch, and runs only it."""

    prefix: str
    # It has skipped an earlier sibling, whose variables the branches beneath may read.
    lacks_variables: bool = False
    found: "tuple[Branch, Any, BaseException | None] | None" = None


@dataclass
class Branch:
    context: RunContext
    advancers: Advancers
    names: tuple[str, ...] = ()
    prefix: str = ""
    last_gate: LastGate | None = None
    denials: Denials = field(default_factory=Denials)
    # What `patched` has told it, by name. Branches share one, so it is replaced and not changed.
    patches: dict[str, bool] = field(default_factory=dict)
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
    # Its own, and those of the branches beneath it.
    suspensions: list[OpenWait] = field(default_factory=list)
    # The positions that a retry must set aside if the branch fails now. None: it cannot retry.
    retry_from: list[str] | None = field(default_factory=list)

    @classmethod
    def root(cls, context: RunContext, descent: Descent | None = None) -> "Branch":
        """A child run begins as a branch of its parent would."""
        if inherited := context.journal.started.get("advancers"):
            return cls(context, Advancers.from_json(inherited, 0), descent=descent)
        return cls(context, Advancers({context.run.started_by: 0}), descent=descent)

    @property
    def step_path(self) -> list[str]:
        return list(self.names) or ["main"]

    @property
    def position(self) -> str:
        """Where its next durable call will be."""
        return positions.call(self.prefix, self.index)

    def require_running(self) -> None:
        """Code that has swallowed an interrupt meets it again."""
        if self.context.interrupted_by:
            raise self.context.interrupted_by
        if self.suspended:
            raise Suspended

    def next_position(self) -> str:
        self.require_running()
        self.retry_from = []
        self.index += 1
        self.quiet_seconds = 0
        return positions.call(self.prefix, self.index - 1)

    def suspend(self) -> NoReturn:
        self.suspended = True
        raise Suspended

    def suspend_at(self, wait: OpenWait) -> NoReturn:
        self.suspensions.append(wait)
        self.suspend()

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


def _describe(entry: Entry) -> str:
    kind, data = _EVENT_WORDS[entry.type.partition("_")[0]], entry.data()
    return f"{kind} {full_name(data.get('name', ''), data.get('identity'))}".strip()
