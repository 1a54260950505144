"""Executing a run: replay its function against the journal, go on, and record how it stops."""

import logging
from contextlib import nullcontext
from functools import partial
from typing import Any

from workflows import seals
from workflows.connections.separation import Connections
from workflows.errors import (
    ChildFailed,
    Expired,
    GrantDenied,
    InvalidInput,
    Rejected,
    StepFailed,
    Tampered,
    Unretainable,
)
from workflows.inputs import set_ordering
from workflows.models import Run
from workflows.replay.journal import Journal
from workflows.store import checkpoints, children, queries
from workflows.store.locking import RunChange
from workflows.store.transitions import end_run, flag_unknown_outcomes, open_suspensions, stall
from workflows.validation.values import Json, error_text

from . import interrupts, leases, registry, results
from .bodies.invocation import describe_error
from .bodies.outcomes import outcome_at
from .branch import Branch
from .context import RunContext

logger = logging.getLogger(__name__)
Status = Run.Status

# The pass that each of this process's executors is making, by its lease's token.
passes: dict[str, RunContext] = {}


def execute(run_pk: int, token: str = "") -> Run | None:
    """Advance a run as far as it goes, and return it if this call parked or ended it.

    Safe to call at any time, from any number of workers. A caller that chooses the lease's `token`
    must renew the lease too.
    """
    connections = Connections()
    with connections.for_fresh_start():
        claimed = leases.claim(run_pk, token)
    if not claimed:
        return None
    run, lease, journal = claimed
    with nullcontext() if token else leases.holding(lease):
        try:
            while True:
                context = passes[lease.token] = RunContext(run, lease, journal)
                run = _one_pass(context)
                if run.status != Status.RUNNING:
                    if run.parent_id:
                        with connections.for_engine():
                            children.tell_parent(run)
                    return run
                with connections.for_engine():
                    journal = checkpoints.journal_from(run, queries.journal(run_pk).get())
        except (Tampered, interrupts.Stall) as found:  # As the pass's last writes were made.
            with connections.for_engine():
                cause = found.code if isinstance(found, Tampered) else found.cause
                return lease.stall(cause, str(found))
        except interrupts.Aborted as abort:
            # If the run is still ours, its lease now expires and the sweep recovers it.
            if abort.__cause__:
                raise abort.__cause__ from None
            logger.info("Run %s was cancelled or taken over.", run_pk)
            with connections.for_engine():
                leases.release(lease)
            return None
        finally:
            passes.pop(lease.token, None)


def divergence(run: Run, patches: set[tuple[str, bool]] | None = None) -> str | None:
    """Replay a run against the code now imported, running no step and writing nothing.

    Each patch that it meets is added to `patches`, with whether it applies.
    """
    try:
        journal = checkpoints.read_whole(run)
    except Tampered as found:
        return str(found)
    if patches is not None:
        journal.patches = patches
    return _divergence(run, journal, _order_of_sets(run, journal))


def _divergence(run: Run, journal: Journal, order: set_ordering.Order | None) -> str | None:
    try:
        _replay(Branch.root(RunContext(run, None, journal)), order)
    except interrupts.Stall as found:
        return str(found)
    except interrupts.Suspended:
        pass
    return None


def _order_of_sets(run: Run, journal: Journal) -> set_ordering.Order | None:
    """The first release read an input's sets in its process's order. Any that replays will do."""
    if run.journal_format > 1:
        return set_ordering.ascending
    if not _definition(run).parameters.has_sets:
        return None
    orders = set_ordering.possible_orders(journal.text())
    return next((order for order in orders if not _divergence(run, journal, order)), None)


def _definition(run: Run) -> registry.Definition:
    definition = registry.find(run.workflow.name, run.version)
    assert definition
    return definition


def _replay(root: Branch, order: set_ordering.Order | None) -> tuple[Any, BaseException | None]:
    run = root.context.run
    definition = _definition(run)
    with root.context.connections.for_workflow_code():
        try:
            arguments = definition.parameters.arguments(
                root.context.journal.input, order, convert_defaults=run.journal_format > 1
            )
        except InvalidInput as error:
            reason = f"The workflow's parameters have changed, or now refuse its input. {error}"
            raise interrupts.Stall(Run.Cause.DIVERGED, reason) from None
        outcome = root.run_until_blocked(lambda: definition.function(**arguments))
    if root.suspended:
        raise interrupts.Suspended
    return outcome


def _one_pass(context: RunContext) -> Run:
    root = Branch.root(context)
    interrupt: interrupts.Interrupt | None = None
    try:
        context.replay = partial(_replay, order=_order_of_sets(context.run, context.journal))
        result, error = context.replay(root)
    except interrupts.Aborted:
        raise
    except interrupts.Interrupt as raised:
        interrupt = raised
    else:
        try:
            if error is None:
                converts = results.converts_plain_json(context.run)
                result = _definition(context.run).write_result(result, converts_plain=converts)
        except Unretainable as refusal:
            error = refusal

    if _may_be_mistaken(context, interrupt):
        interrupt = interrupts.JournalStale()

    detail: dict[str, Json] = (
        {"advancers": root.advancers.handed_back()} if context.run.parent_id else {}
    )

    def record(change: RunChange) -> None:
        run = change.run
        run.crashes, run.checkpoint_seq, run.checkpoint = 0, 0, None
        if isinstance(interrupt, interrupts.Suspended):
            _park(change, context.journal, root)
        elif interrupt is not None:
            _record_interrupt(change, interrupt)
        elif error is not None:
            _record_error(change, error, root.retry_from, detail)
        else:
            run.result = result
            run.result_seal = seals.make(seals.of_result(run))
            end_run(change, Status.COMPLETED, [], **detail)

    return context.conclude(record)


def _may_be_mistaken(context: RunContext, interrupt: interrupts.Interrupt | None) -> bool:
    """Only a pass that ran each branch once can end the run, or tell that its code has changed."""
    is_partial = bool(context.journal.forks)
    if isinstance(interrupt, interrupts.Stall) and interrupt.cause == Run.Cause.DIVERGED:
        return is_partial or context.ran_a_branch_twice
    return is_partial and interrupt is None


def _park(change: RunChange, journal: Journal, root: Branch) -> None:
    run = change.run
    if missed_news := run.needs_replay:
        run.needs_replay = False  # Still running: the next pass reads what arrived.
    else:
        change.set_status(Status.SUSPENDED)
    checkpoints.save(run, journal, root.wide_forks, missed_news=missed_news)


def _record_interrupt(change: RunChange, interrupt: interrupts.Interrupt) -> None:
    run = change.run
    if isinstance(interrupt, interrupts.Stall):
        if interrupt.cause == Run.Cause.CALL_HELD and not run.held_since:
            return  # It was released meanwhile, so the next pass makes the call.
        if interrupt.cause == Run.Cause.OUTCOME_UNKNOWN and outcome_at(run, interrupt.position):
            return  # Its worker has reported meanwhile, so the next pass goes on from there.
        stall(change, interrupt.cause, error_text(interrupt), interrupt.position)
    elif isinstance(interrupt, interrupts.JournalFull):
        end_run(change, Status.FAILED, open_suspensions(run), error=str(interrupt))
        flag_unknown_outcomes(change)
    elif isinstance(interrupt, interrupts.ShuttingDown):
        change.set_status(Status.PENDING)
    else:
        run.needs_replay = False  # The journal was stale, and the next pass reads it anew.


def _record_error(
    change: RunChange, error: BaseException, retry_from: list[str] | None, detail: dict[str, Json]
) -> None:
    if isinstance(error, Rejected | Expired):
        status = Status.REJECTED if isinstance(error, Rejected) else Status.EXPIRED
        end_run(change, status, [], error=error_text(error), **detail)
        return
    denied = isinstance(error, GrantDenied) or (
        isinstance(error, StepFailed) and error.error_type == GrantDenied.__name__
    )
    if isinstance(error, StepFailed | ChildFailed) and not retry_from:
        retry_from = None  # Later calls, such as a clean-up, were made because the step failed.
    cause = "" if retry_from is None else Run.Cause.RETRYABLE
    found = describe_error(error)
    end_run(
        change,
        Status.FAILED,
        [],
        error=f"{found['type']}: {found['message']}",
        cause=Run.Cause.GRANT_DENIED if denied else cause,
        where=found["where"],
        retryFrom=retry_from,
        **detail,
    )
