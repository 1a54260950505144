"""The reasons, and what fixes each. docs/how-to/operate/fix-a-stuck-run.md has the long form."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db import models

from approvals.access import Permission
from approvals.models import Approval, Question
from workflows.models import Run
from workflows.runtime.bodies import under_way


class Reason(models.TextChoices):
    """In the order in which they want attention."""

    NO_WORKER = "no_worker", "No worker alive"
    SLOW = "slow", "Slow step or call"
    WORKERS_FULL = "workers_full", "Workers full"
    CONTRADICTED = "contradicted", "Outcome contradicted"
    HELD = "held", "Held after a restore"
    STALLED = "stalled", "Stalled"
    UNKNOWN_CALL = "unknown_call", "Ended with a call unsettled"
    FAILED = "failed", "Failed"
    UNFILED = "unfiled", "Gate not filed"
    UNFILED_QUESTION = "unfiled_question", "Question not filed"
    BLOCKED = "blocked", "Blocked"
    TOO_FEW_PEOPLE = "too_few_people", "Too few eligible people"
    NOBODY_TO_ANSWER = "nobody_to_answer", "Nobody can answer"
    GRANT_DENIED = "grant_denied", "Grant denied"
    STUCK_CHILD = "stuck_child", "Child run stuck"
    OVERDUE = "overdue", "Overdue"

    @property
    def is_delay(self) -> bool:
        """Nothing has gone wrong for certain, and waiting may be enough."""
        return self in (Reason.SLOW, Reason.WORKERS_FULL, Reason.OVERDUE)


class Remedy(NamedTuple):
    """Fixed text, which never holds anything of the run's."""

    who: str
    how: str
    # The permission on the workflow that `who` holds, where it is one.
    permission: Permission | None = None


@dataclass(frozen=True)
class Stuck:
    """One run and one reason. `why` may quote users' text, such as a name or an error."""

    run: Run
    reason: Reason
    why: str
    since: datetime
    # Narrows the reason, where that changes the remedy. For a stall it is a `Run.Cause`.
    cause: str = ""
    # Where the reason lies with gates: the oldest of them, and how many there are.
    approval: Approval | None = None
    gates: int = 0
    # Follows `why`, where there is room.
    detail: str = ""
    # In place of `approval`, where it lies with questions or children. `gates` then counts those.
    question: Question | None = None
    child: Run | None = None

    @property
    def remedy(self) -> Remedy:
        return _REMEDIES.get((self.reason, self.cause)) or _REMEDIES[self.reason, ""]


_HOST = "Whoever runs this server"
_ADMINISTRATOR = "An administrator"
_MANAGER = "Someone who manages this workflow"
_ENGINE = "Whoever runs the engine that reported it"
_SETTLE = Remedy(
    _MANAGER,
    "Wait first if the call may still be running: “Settle the call” on the run's page tells you. "
    "Then check in the other system, and settle it.",
    "manage",
)

_REMEDIES: dict[tuple[Reason, str], Remedy] = {
    (Reason.NO_WORKER, ""): Remedy(_HOST, "Start a worker. The run then goes on by itself."),
    (Reason.NO_WORKER, "frozen"): Remedy(
        _HOST, "Let the frozen processes continue, or start another worker."
    ),
    (Reason.NO_WORKER, "passed_over"): Remedy(
        _HOST, "Check that a worker has this version of the workflow, and read its log."
    ),
    (Reason.NO_WORKER, "version_missing"): Remedy(
        _HOST, "Deploy that version of the workflow again, beside the newer one."
    ),
    (Reason.NO_WORKER, "sweep_stopped"): Remedy(
        _HOST, "Start beat and a worker. The run then goes on by itself."
    ),
    (Reason.NO_WORKER, "beat_stopped"): Remedy(
        _HOST, "A worker is alive, so check beat and the broker. The run then goes on by itself."
    ),
    (Reason.SLOW, ""): Remedy(
        _MANAGER,
        "Wait if it is meant to take this long. Otherwise cancel the run, which frees its slot, "
        "and have the step given a timeout=.",
        "manage",
    ),
    (Reason.SLOW, under_way.CALL): Remedy(
        _MANAGER,
        "Wait, since the call may still take effect. Cancelling the run frees its slot, and does "
        "not stop or undo the call. Have the connector given a timeout=.",
        "manage",
    ),
    (Reason.WORKERS_FULL, ""): Remedy(
        _HOST,
        "Wait, add a worker or raise --concurrency. If the steps are hung, have their runs "
        "cancelled, and give them a timeout=.",
    ),
    (Reason.CONTRADICTED, ""): Remedy(
        _MANAGER,
        "Put things right in the other system, then acknowledge this on the run's page. "
        "Until then, any new call with the same connector and arguments is held.",
        "manage",
    ),
    (Reason.HELD, ""): Remedy(
        _MANAGER,
        "Check in the other system. If the run has made no call since the backup, release it. "
        "Otherwise settle each call as it is held.",
        "manage",
    ),
    (Reason.HELD, Run.Cause.CALL_HELD): Remedy(
        _MANAGER,
        "Check in the other system. Settle the call if it was made, and release it if it was not.",
        "manage",
    ),
    (Reason.UNKNOWN_CALL, ""): _SETTLE,
    (Reason.FAILED, ""): Remedy(
        _MANAGER, "Fix the cause and retry the run, or dismiss it if it is not wanted.", "manage"
    ),
    (Reason.STALLED, ""): Remedy(_MANAGER, "Fix the cause, then resume the run.", "manage"),
    (Reason.STALLED, Run.Cause.DIVERGED): Remedy(
        _MANAGER, "Have the code that it started with restored, then resume the run.", "manage"
    ),
    (Reason.STALLED, Run.Cause.OUTCOME_UNKNOWN): _SETTLE,
    (Reason.STALLED, Run.Cause.REPEAT_HELD): Remedy(
        _MANAGER,
        "Check in the other system. Release the call if it is still wanted. Otherwise settle it, "
        "and it is never made.",
        "manage",
    ),
    (Reason.STALLED, Run.Cause.CRASHING): Remedy(
        _MANAGER, "Have what stops the worker fixed, then resume the run.", "manage"
    ),
    (Reason.STALLED, Run.Cause.LOOPING): Remedy(
        _MANAGER,
        "Have the loop in the workflow function fixed, or slow code moved into a step. "
        "Then resume the run, or cancel it.",
        "manage",
    ),
    (Reason.STALLED, Run.Cause.REFUSED): Remedy(
        _MANAGER, "Fix what the refusal names, then resume the run.", "manage"
    ),
    (Reason.STALLED, Run.Cause.POLICY): Remedy(
        _MANAGER,
        "Cancel the run, and start another to have the call approved under the policy as it is. "
        "If the policy is wrong, have it changed, then resume the run.",
        "manage",
    ),
    (Reason.STALLED, Run.Cause.TAMPERED): Remedy(
        _HOST,
        "Someone has changed the database directly. Run verify_audit, and find out who did. "
        "Then cancel the run, or put the true record back and resume it.",
    ),
    (Reason.STALLED, Run.Cause.KEY_MISSING): Remedy(
        _HOST,
        "Add the earlier SECRET_KEY to COUNTERSIGN_RETIRED_KEYS, and restart every process. "
        "The run then goes on by itself.",
    ),
    (Reason.STALLED, "outside"): Remedy(_ENGINE, "Fix it there. Its next report ends this."),
    (Reason.UNFILED, ""): Remedy(
        _HOST, "Read the worker's log for the error. Each sweep tries to file the gate again."
    ),
    (Reason.UNFILED_QUESTION, ""): Remedy(
        _HOST, "Read the worker's log for the error. Each sweep tries to file the question again."
    ),
    (Reason.BLOCKED, ""): Remedy(
        _ENGINE, "Report the gate again with what was wrong put right, or cancel the run."
    ),
    (Reason.BLOCKED, "unknown_name"): Remedy(
        _ADMINISTRATOR, "Create the account or set the alias. The gate then unblocks by itself."
    ),
    (Reason.BLOCKED, "workflow_code"): Remedy(
        _MANAGER, "Cancel the run, and start another once the workflow is corrected.", "manage"
    ),
    (Reason.BLOCKED, "middleware"): Remedy(
        _MANAGER,
        "Fix what the refusal names. The engine's next report asks the middleware again, and so "
        "does Reconcile in the admin console.",
        "manage",
    ),
    (Reason.BLOCKED, "policy_unchecked"): Remedy(
        _HOST,
        "Run verify_audit. Supply the key or put the policy back as it was approved, and the gate "
        "unblocks by itself. If the key is lost for good, run reseal_records.",
    ),
    (Reason.BLOCKED, "policy"): Remedy(
        "Someone who governs this workflow",
        "If the rule is wrong, propose a correction: the gate unblocks once that is approved. "
        "If the call is wrong, have the run cancelled.",
    ),
    (Reason.TOO_FEW_PEOPLE, ""): Remedy(
        _ADMINISTRATOR, "Give more people the review permission on this workflow."
    ),
    (Reason.TOO_FEW_PEOPLE, "groups"): Remedy(
        _ADMINISTRATOR, "Add people who may review this workflow to one of the gate's groups."
    ),
    (Reason.TOO_FEW_PEOPLE, "policy"): Remedy(
        _ADMINISTRATOR,
        "Add people who may review this workflow to the groups that are short, or have the policy "
        "changed.",
    ),
    (Reason.TOO_FEW_PEOPLE, "passkey"): Remedy(
        _ADMINISTRATOR, "Serve Countersign at an https host name, or have the policy changed."
    ),
    (Reason.TOO_FEW_PEOPLE, "govern"): Remedy(
        _ADMINISTRATOR, "Give another person the govern permission on this workflow."
    ),
    (Reason.NOBODY_TO_ANSWER, ""): Remedy(
        _ADMINISTRATOR,
        "Reactivate or create an account that it is for, or add a person to a group that it is "
        "for. Otherwise have the run cancelled.",
    ),
    (Reason.STUCK_CHILD, ""): Remedy(
        "Someone who manages the child's workflow",
        "Fix the child run, or cancel it. This run then goes on by itself.",
    ),
    (Reason.GRANT_DENIED, ""): Remedy(
        _MANAGER,
        "Compare the call with what was approved, then dismiss this on the run's page. "
        "If the call is still wanted, it takes a new approval.",
        "manage",
    ),
    (Reason.OVERDUE, ""): Remedy(
        "Anyone who can decide the gate", "Decide it, or hand it to a colleague who has time."
    ),
}
