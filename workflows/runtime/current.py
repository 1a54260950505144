"""The branch or step whose code is running, and the error for a call made anywhere else."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from workflows.errors import NotInWorkflow, Tampered
from workflows.inputs.annotations import Annotation
from workflows.store.branch_files import View
from workflows.store.sealed_files import Workspace

from . import scopes
from .bodies.under_way import Body
from .branch import Branch


class Attempt(NamedTuple):
    """One run of a connector's body."""

    start: str  # What the journal holds of how its call began. As text, which no body can change.
    began: datetime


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
    returns: Annotation | None = None
    attempt: Attempt | None = None
    # A file that it read failed its check, so whatever it made of that does not count.
    misread: Tampered | None = None

    def __post_init__(self) -> None:
        self.workspace = Workspace(self.branch.context.run)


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
