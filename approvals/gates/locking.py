"""Locking one approval, for the actions that need it to be open."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from django.utils.text import get_text_list

from approvals import queries
from approvals.accounts.changes import locked_accounts
from approvals.errors import AlreadyClosed
from approvals.models import Approval
from approvals.policy import in_force, rejudging
from workflows.models import Suspension
from workflows.store.locking import Prefetch, RunChange, locked
from workflows.store.queries import suspension
from workflows.store.transitions import end_if_due

from . import integrity
from .reconciliation import reconcile


@contextmanager
def locked_gate(
    approval: Approval, *reads: Prefetch
) -> Iterator[tuple[RunChange, Approval, Suspension]]:
    """Lock the run and read the approval afresh. Raises `AlreadyClosed` unless it is open.

    A deadline that has passed takes effect here, so it wins whether or not the sweep has run.
    So does a change of policy. Raises `Tampered` if the gate is not as its audit says.
    """
    afresh, its_suspension = queries.approval(approval.pk), suspension(approval.suspension_id)
    # Two who held the policy's lock shared could not both go on to hold it alone.
    policy = in_force.reading(approval.workflow_id, to_change=approval.is_proposal)
    # A change of policy is audited in the accounts' chain, whose lock comes before any run's.
    accounts = locked_accounts() if approval.is_proposal else nullcontext()
    audit = integrity.reading(approval)
    with (
        integrity.reporting(approval.run_id),
        accounts,
        locked(approval.run_id, *policy, afresh, its_suspension, audit, *reads) as change,
    ):
        [current] = afresh.get()
        if current.is_pending:
            wait = its_suspension.get()
            integrity.require_as_filed(change, current, wait, audit)
            end_if_due(change, wait)
            is_due = rejudging.is_due(change, current, in_force.from_reads(*policy))
            if is_due and wait.state == Suspension.State.OPEN:
                rejudging.rejudge(change, current, wait)
                if current.is_proposal:  # Withdrawing one ends its run, and so its wait.
                    wait = suspension(approval.suspension_id).get()
            if wait.state == Suspension.State.OPEN:
                yield change, current, wait
                return
            reconcile(change)
            [current] = queries.approval(approval.pk).get()
    raise AlreadyClosed(how_it_closed(current))


def how_it_closed(approval: Approval) -> str:
    if approval.rule:
        return f"This gate was already {approval.status} by the rule “{approval.rule}”."
    if deciders := approval.deciders_shown:
        was_sent_back = approval.status == Approval.Status.CHANGES_REQUESTED
        how = "sent back" if was_sent_back else approval.status
        return f"This gate was already {how} by {get_text_list([*deciders], 'and')}."
    if approval.status == Approval.Status.EXPIRED:
        return "This gate expired before it was decided."
    return f"This gate was withdrawn. {approval.withdrawn_because}"
