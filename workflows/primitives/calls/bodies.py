"""Running a connector's body, and seeing that the journal learns how it ended.

The event that begins a body gives it an ID and names its process. The event that ends it, however
late, has the same ID. So the journal tells which bodies may still be running.
"""

import secrets
import sys
from contextlib import nullcontext
from functools import partial
from typing import NoReturn, Self

from workflows.connections.engine_pool import pool
from workflows.models import Event, Run, Worker
from workflows.runtime import presence
from workflows.runtime.bodies import invocation, outcomes, under_way
from workflows.runtime.bodies.invocation import Outcome
from workflows.runtime.branch import Branch
from workflows.runtime.current import Attempt, StepContext
from workflows.runtime.interrupts import Aborted, JournalStale, Stall
from workflows.store.locking import RunChange
from workflows.validation.values import Json, encode

from .late_outcomes import LateReport
from .lost_replies import is_lost_reply
from .protocol import GuardedCall

Type = Event.Type

_ours: set[str] = set()  # This process's bodies, until it has nothing more to say about them.


class CallBody:
    """One run of a connector's function. `backoff` is the wait that would follow its failure."""

    def __init__(
        self,
        call: GuardedCall,
        branch: Branch,
        position: str,
        backoff: int | None,
        is_repeat: bool = False,
    ) -> None:
        self.call, self.branch, self.position = call, branch, position
        self._backoff, self._is_repeat = backoff, is_repeat
        self._id, self._key = secrets.token_hex(8), ""
        self._handling = sys.exception()
        self._step: StepContext | None = None
        self._owes_an_end = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._step and self._step.timed_out:
            return  # `_ended_late` has the last word.
        try:
            # Only a worker is known to be alive, so only its silence keeps an operator waiting.
            if self._owes_an_end and pool.is_open:
                why = "It was cut short." if self._step else "It never began."
                cause = type(error and (error.__cause__ or error)).__name__
                self._report(Type.CALL_UNKNOWN, {"error": {"type": cause, "message": why}})
        finally:
            if self._step and self._step.body:
                self._step.body.end()
            _ours.discard(self._id)

    def begin(self, change: RunChange, type: Event.Type, data: dict[str, Json]) -> None:
        """If the reply to this commit is lost, the journal has a body that will never run."""
        _ours.add(self._id)
        self._owes_an_end, self._began = True, change.now
        whose = {"body": self._id, "process": presence.key()}
        change.record(type, data | whose, self.position, self.branch.step_path)
        self.branch.context.journal.count(self.position, self.branch.step_path, data)

    def run(self, start: dict[str, Json]) -> dict[str, Json]:
        """Returns the outcome that the journal now holds for the call."""
        call, branch, key = self.call, self.branch, start["idempotencyKey"]
        assert branch.last_gate
        self._key = key
        step = self._step = StepContext(branch, lambda: key, branch.last_gate.shown, is_call=True)
        step.returns, function = call.returns, partial(call.function, start["arguments"])
        step.attempt = Attempt(encode(start), self._began)
        outcome = invocation.invoke(step, call.name, function, call.timeout, self._ended_late)

        if not call.idempotent and (step.timed_out or self._is_unknown()):
            error = outcome["error"]
            why = error["message"]
            if not step.timed_out:
                self._report_end(outcome)
                if not step.rolled_back:
                    why = f"the reply to {call.name} was lost ({error['type']}: {why})."
            stall_unknown(branch, self.position, why)

        type, end = self._ending(outcome)
        if not step.timed_out:
            end["body"] = self._id
        record = partial(outcomes.record_outcome, step, self.position, type, end, self._also(end))
        is_first = False
        try:
            is_first = record(has_rival=self._is_repeat or step.timed_out)
        except Aborted as abort:
            if not (abort.__cause__ or step.timed_out):  # Only the lease is gone.
                self._report_end(outcome)
            raise
        if not is_first:
            if not step.timed_out:
                self._report_end(outcome)
            branch.context.interrupt(JournalStale())
        self._owes_an_end = False
        return end

    def _is_unknown(self) -> bool:
        assert self._step
        if (error := self._step.error) is None:
            return False
        was_cut_short = self._step.rolled_back or not isinstance(error, Exception | SystemExit)
        return was_cut_short or is_lost_reply(error, self._handling)

    def _ending(self, outcome: Outcome) -> tuple[Event.Type, dict[str, Json]]:
        end = {"name": self.call.name} | outcome
        if "error" not in end:
            return Type.CALL_COMPLETED, end
        return Type.CALL_FAILED, end | ({"retryIn": self._backoff} if self._backoff else {})

    def _also(self, end: dict[str, Json]) -> partial[None] | None:
        is_last_failure = self.call.idempotent and "error" in end and "retryIn" not in end
        return partial(self.call.guard.allow_retry, key=self._key) if is_last_failure else None

    def _ended_late(self, outcome: Outcome) -> None:
        """On the body's own thread, after its timeout. The executor has gone on without it."""
        try:
            self._report_end(outcome)
        finally:
            _ours.discard(self._id)

    def _report_end(self, outcome: Outcome) -> None:
        self._report(
            *((Type.CALL_UNKNOWN, outcome) if self._is_unknown() else self._ending(outcome))
        )

    def _report(self, type: Event.Type, end: dict[str, Json]) -> None:
        data = {"name": self.call.name} | end | {"body": self._id}
        also = self._also(data)
        report = LateReport(self.call, self._key, self._step, self.position, type, data, also)
        context, is_left_behind = self.branch.context, self._step and self._step.timed_out
        # As work under way, the report keeps a retiring process from being ended over the body.
        reporting = under_way.Body(context.run.pk, under_way.CALL, self.call.name)
        try:
            with nullcontext() if is_left_behind else context.abort_on_error(uses_database=False):
                report.record(self.branch)
        finally:
            reporting.end()
        self._owes_an_end = False


def stall_unknown(branch: Branch, position: str, why: str) -> NoReturn:
    advice = "Once the call has ended, find out whether it took effect, and settle it."
    reason = f"Outcome unknown: {why} {advice}"
    branch.context.interrupt(Stall(Run.Cause.OUTCOME_UNKNOWN, reason, position))


def running_on(call: Event) -> str:
    """A process that is known to be alive and may still be running this open call, if any is."""
    journal, attempts = Event.objects.filter(run=call.run_id), [call.position]
    if call.data["idempotent"]:  # An earlier attempt that timed out may be running too.
        key, starts = call.data["idempotencyKey"], journal.filter(type=Type.CALL_STARTED)
        attempts = [start.position for start in starts if start.data["idempotencyKey"] == key]
    events = journal.filter(position__in=attempts)
    processes: dict[str, str] = {}
    for event in events.order_by("seq"):
        if "process" in event.data:
            processes[event.data["body"]] = event.data["process"]
        else:
            processes.pop(event.data.get("body"), None)
    for body, process in processes.items():
        if body in _ours if process == presence.key() else presence.is_alive(process):
            return _name_of(process)
    return ""


def _name_of(process: str) -> str:
    for name, processes in Worker.objects.values_list("name", "processes"):
        for found in processes:
            if found["key"] == process:
                return f"process {found['pid']} of the worker {name}"
    return "a worker's process"
