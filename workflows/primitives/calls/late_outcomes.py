"""Recording how a call's body ended when no executor waits to hear it. This takes no lease.

The first outcome at a position is the one that counts. A later one is kept beside it.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from workflows import actions
from workflows.models import Event, Run
from workflows.runtime.bodies import outcomes
from workflows.runtime.branch import Branch
from workflows.runtime.current import StepContext
from workflows.store import lock_limits
from workflows.store.locking import RunChange, locked
from workflows.store.transitions import flag_unknown_outcomes
from workflows.validation.values import Json

from .protocol import GuardedCall

logger = logging.getLogger(__name__)
Type = Event.Type


@dataclass
class LateReport:
    """`type` is `call_completed`, `call_failed` or `call_unknown`. `data` names the body."""

    call: GuardedCall
    key: str
    step: StepContext | None
    position: str
    type: Event.Type
    data: dict[str, Json]
    also: Callable[[RunChange], None] | None

    def record(self, branch: Branch) -> None:
        run = branch.context.run
        tried: dict[str, object] = {}  # Finds what the latest try wrote, even after a purge.

        def write(may_be_committed: bool) -> None:
            with (
                lock_limits.waiting_at_most(lock_limits.EXECUTOR_WAIT_SECONDS),
                locked(run.pk) as change,
            ):
                if change.run.key != run.key:
                    raise Run.DoesNotExist
                if tried and change.run.events.filter(position=self.position, **tried).exists():
                    return
                tried.update(seq__gt=change.run.event_count, at=change.now)
                if change.run.purged_at:
                    self._write_after_purge(change, branch)
                else:
                    self._write(change, branch)

        try:
            outcomes.outwait_outage(branch.context, write)
        except Run.DoesNotExist:
            if self.step:
                message = "A restore lost the call %s to %s in the run %s. It has ended: %s."
                logger.error(message, self.key, self.call.name, run.run_id, self.type.value)

    def _write(self, change: RunChange, branch: Branch) -> None:
        run, step_path = change.run, branch.step_path
        events = run.events.filter(position=self.position).order_by("seq")
        own = [event for event in events if event.data.get("body") == self.data["body"]]
        if not own:
            raise Run.DoesNotExist  # The commit that was to begin it failed, or a restore undid it.
        if len(own) > 1:
            return  # An earlier try committed.
        first = outcomes.outcome_at(run, self.position)
        if first and "settledBy" in first.data and self._belies(first):
            self._keep(change, branch, self.data | {"outcome": self._outcome}, True)
        elif self.type == Type.CALL_UNKNOWN:
            change.record(self.type, self.data, self.position, step_path)
        elif first:
            self._keep(change, branch, self.data, self._belies_a_later_attempt(run, first))
        else:
            self._settle(change)

    @property
    def _outcome(self) -> str:
        return {Type.CALL_COMPLETED: "done", Type.CALL_FAILED: "failed"}.get(self.type, "unknown")

    def _belies(self, settlement: Event) -> bool:
        """A body that ran, and does not know how it ended, may have landed after anyone looked."""
        if self.type == Type.CALL_UNKNOWN:
            return self.step is not None and settlement.type == Type.CALL_FAILED
        return settlement.type != self.type

    def _belies_a_later_attempt(self, run: Run, own_end: Event) -> bool:
        """Whether it succeeded, and an operator has settled a retry under its key as failed."""
        if self.type != Type.CALL_COMPLETED:
            return False
        later = run.events.filter(seq__gt=own_end.seq)
        settled = [e.position for e in later.filter(type=Type.CALL_FAILED) if "settledBy" in e.data]
        starts = later.filter(type=Type.CALL_STARTED, position__in=settled)
        return any(start.data["idempotencyKey"] == self.key for start in starts)

    def _settle(self, change: RunChange) -> None:
        assert self.step
        run = change.run
        is_unknown = run.cause == Run.Cause.OUTCOME_UNKNOWN
        stalled_at = actions.unsettled_call(run) if is_unknown else None
        outcomes.write_outcome(change, self.step, self.position, self.type, self.data)
        if self.also:
            self.also(change)
        self._audit(change, contradicts=False)
        # An executor that has the run now finds the outcome when it stalls at the call or ends it.
        if stalled_at and run.is_final:
            flag_unknown_outcomes(change)
        elif stalled_at and stalled_at.position == self.position:
            actions.requeue(change)

    def _write_after_purge(self, change: RunChange, branch: Branch) -> None:
        """Only that it ended, and how. Any outcome of a call that is made once is an operator's."""
        first = outcomes.outcome_at(change.run, self.position)
        differs = bool(first and not self.call.idempotent and self._belies(first))
        if differs or self.type != Type.CALL_UNKNOWN:
            self._keep(change, branch, {}, differs)

    def _keep(
        self, change: RunChange, branch: Branch, data: dict[str, Json], was_settled_otherwise: bool
    ) -> None:
        contradicts = was_settled_otherwise or (
            self.type == Type.CALL_COMPLETED and self.call.guard.stands_failed(change, self.key)
        )
        type = Type.CALL_CONTRADICTED if contradicts else Type.CALL_ENDED_LATE
        change.record(type, data, self.position, branch.step_path)
        self._audit(change, contradicts)

    def _audit(self, change: RunChange, contradicts: bool) -> None:
        outcome = self._outcome
        if contradicts:
            self.call.guard.contradict(change, self.key, outcome)
        else:
            name = self.call.name
            change.announce(Type.CALL_ENDED_LATE, connector=name, outcome=outcome, call=self.key)
