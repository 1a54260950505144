"""What an operator does to a run or a claim. None of it decides a gate."""

from collections.abc import Callable
from typing import Any, ClassVar

from approvals import attention, eligibility, runs
from approvals.access import Access
from approvals.models import Account, Approval
from approvals.reconciliation import reconcile_run
from portal.pages.runs.actions import SettleForm
from portal.templatetags.countersign import readable
from workflows.models import Run
from workflows.runs import retry_from, unsettled_call

from .finding import Choice
from .operation import Operation, ReasonField


class _OnRun(Operation):
    action: ClassVar[Callable[..., object]]
    done: ClassVar[str]

    reason = ReasonField()

    def facts(self) -> dict[str, Any]:
        run = self.target
        facts = {"Workflow": run.workflow.name, "Status": run.get_status_display()}
        return facts | ({"Error": run.error} if run.error else {})

    def perform(self, **given: Any) -> str:
        type(self).action(self.target, actor=self.account, **given)
        return self.done


class Reconcile(_OnRun):
    slug, title = "reconcile", "Reconcile"
    explanation = (
        "Files any gate of this run that has no approval, looks again at blocked ones, and closes "
        "approvals that it no longer waits for. It is safe to repeat."
    )

    def perform(self, **given: Any) -> str:
        reconcile_run(self.target.pk, actor=self.actor, **given)
        return "The run's approvals are in line with its gates."


class Resume(_OnRun):
    slug, title, done = "resume", "Resume", "You resumed the run."
    action = runs.resume_run
    explanation = (
        "The run replays its journal and goes on if it can. No gate is decided and no call is "
        "allowed by this. A run whose cause still stands stalls again."
    )

    @classmethod
    def applies(cls, target: Run, access: Access) -> bool:
        is_parked = target.status in (Run.Status.STALLED, Run.Status.SUSPENDED)
        return is_parked and not target.is_outside and target.cause != Run.Cause.OUTCOME_UNKNOWN


class Retry(_OnRun):
    slug, title, done = "retry", "Retry", "The run is trying again."
    action = runs.retry_run
    explanation = "The run starts again at its failed step. What has finished is not repeated."

    @classmethod
    def applies(cls, target: Run, access: Access) -> bool:
        return retry_from(target) is not None


class Cancel(_OnRun):
    slug, title, done = "cancel", "Cancel the run", "You cancelled the run."
    action, is_drastic = runs.cancel_run, True
    explanation = (
        "The run ends for good and its open gates are withdrawn. A call that has started is not "
        "undone. An outside run's own engine is not stopped."
    )

    @classmethod
    def applies(cls, target: Run, access: Access) -> bool:
        return not target.is_final


class Settle(Operation, SettleForm):
    slug, title = "settle", "Settle the call"
    explanation = (
        "Look in the other system for whether this call took effect. Either way, the run goes on "
        "and never makes the call again."
    )

    @classmethod
    def applies(cls, target: Run, access: Access) -> bool:
        return unsettled_call(target) is not None

    def prepare(self) -> None:
        self.started = unsettled_call(self.target)
        self.initial["call"] = self.started and self.started.seq
        if str(self["call"].value()) != str(self.initial["call"]):
            self.started = None  # An old page: do not put a later call's facts above its form.

    def facts(self) -> dict[str, Any]:
        if not self.started:
            return {}
        call = self.started.data
        return {
            "Connector": call["name"],
            "Started": self.started.at,
            "Idempotency key": call["idempotencyKey"],
            "Arguments": readable(call["arguments"]),
        }

    def perform(self, **given: Any) -> str:
        done, call_seq = given.pop("outcome") == "done", given.pop("call")
        runs.settle_run(self.target, actor=self.account, done=done, call_seq=call_seq, **given)
        return "You settled the call, and the run goes on."


class Reassign(Operation):
    slug, title = "reassign", "Reassign the claim"
    explanation = "A claim says who is looking at a gate. It does not change who may decide it."

    to = Choice(None, label="Hand it to", required=False, empty_label="Nobody: free the claim")
    reason = ReasonField()

    @classmethod
    def applies(cls, target: Approval, access: Access) -> bool:
        return target.is_pending and not target.blocked

    def prepare(self) -> None:
        people = eligibility.eligible_people([self.target])[self.target]
        self.offer("to", Account.objects.filter(pk__in=[person.pk for person in people]))

    def facts(self) -> dict[str, Any]:
        return {"Claimed by": self.target.claimed_by}

    def perform(self, **given: Any) -> str:
        attention.reassign(self.target, actor=self.account, **given)
        return f"The claim is now {given['to']}'s." if given["to"] else "The claim is free."
