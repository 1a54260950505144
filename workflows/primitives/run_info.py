"""What a workflow, step or connector can know of its run. Every replay reads the same."""

from dataclasses import dataclass

from django.conf import settings

from workflows.models import Suspension
from workflows.runtime import scopes
from workflows.runtime.bodies import event_loop
from workflows.runtime.branch import Branch
from workflows.runtime.current import StepContext, current_branch


@dataclass(frozen=True)
class RunInfo:
    workflow: str
    id: str
    url: str
    started_by: str
    on_behalf_of: str | None


@dataclass(frozen=True)
class Decision:
    deciders: list[str]
    comment: str
    approval_id: str
    rule: str | None = None  # If a rule of the policy decided, and so no person did.


def current_run() -> RunInfo:
    context = _branch("current_run()").context
    run = context.run
    # As it was at the start: it may be in a request, which a new address must not change.
    base_url = context.journal.started.get("baseUrl", settings.COUNTERSIGN_BASE_URL)
    url = base_url + run.path
    return RunInfo(run.workflow.name, run.run_id, url, run.started_by, run.on_behalf_of or None)


def last_decision() -> Decision | None:
    """How this branch's latest gate was decided. None if it has had no gate, or that expired."""
    branch = _branch("last_decision()")
    if not (gate := branch.last_gate) or "decidedBy" not in gate.outcome:
        return None

    def look_up() -> str:
        """Journals of format 1 do not name the approval."""
        with branch.context.connections.for_engine():
            waits = Suspension.objects.filter(pk=gate.suspension_id)
            return str(waits.values_list("approval", flat=True).get())

    approval_id = gate.outcome.get("approvalId") or event_loop.off_the_loop(look_up)
    deciders, comment = list(gate.outcome["advancedBy"]), gate.outcome["comment"]
    return Decision(deciders, comment, approval_id, gate.outcome.get("rule"))


def _branch(call: str) -> Branch:
    current = scopes.current()
    return current.branch if isinstance(current, StepContext) else current_branch(call)
