"""Changing a policy. A change is a gate, on a run of its own that no engine executes.

`gates.decisions` takes the vote, under the policy's lock, and then calls `enact` or `closed`.
"""

import secrets

from django.db.models import QuerySet

from approvals.access import access_of
from approvals.audit import policy_seal, trail
from approvals.audit.kinds import AuditKind
from approvals.errors import AlreadyClosed, Forbidden, PolicyChanged
from approvals.models import Account, Approval, Policy
from workflows.actions import validate_reason
from workflows.errors import InvalidInput, SecretDetected, Unretainable
from workflows.models import Run, Suspension, Workflow
from workflows.store.lock_limits import short_transaction
from workflows.store.locking import RunChange, creating, locked
from workflows.store.transitions import end_run, open_suspensions
from workflows.validation.values import Json, digest, validate_for_storage

from .rules import parse_rules

MOST_PENDING = 20
_RUN_ID_PREFIX = "policy-change-"
_STEP = "policy"


def latest(workflow_id: int) -> tuple[int, Json]:
    """The version in force and its rules as JSON. Before any, 0 and no rules."""
    versions = Policy.objects.filter(workflow=workflow_id).order_by("-version")
    return versions.values_list("version", "rules").first() or (0, [])


def pending(workflow: Workflow) -> QuerySet[Approval]:
    return workflow.approvals.filter(is_proposal=True, status=Approval.Status.PENDING).order_by(
        "pk"
    )


def is_proposal_run(workflow_id: int, run_id: str) -> bool:
    if not run_id.startswith(_RUN_ID_PREFIX):
        return False
    proposals = Approval.objects.filter(workflow=workflow_id, is_proposal=True)
    return proposals.filter(run__run_id=run_id).exists()


def propose(
    workflow: Workflow,
    rules: Json,
    *,
    actor: Account,
    comment: str = "",
    base_version: int | None = None,
) -> Approval:
    """Ask another holder of `govern` to put `rules` in place of the whole policy.

    `base_version` is the one that they were edited from. Repeating a proposal that is still open
    returns that one.
    """
    access = access_of(actor)
    access.require("govern", workflow)
    if not access.is_person:
        raise Forbidden("A policy is signed by two people, so an automation cannot propose one.")
    asked = {"rules": _clean(rules), "comment": validate_reason(comment)}

    with short_transaction():
        # Orders a proposal and its repeat.
        Account.objects.select_for_update(no_key=True).only("pk").get(pk=actor.pk)
        version, in_force = latest(workflow.pk)
        if base_version not in (None, version):
            raise PolicyChanged(
                f"These rules were edited from version {base_version}, but version {version} is "
                "in force. Make your change to that one."
            )
        if digest(asked["rules"]) == digest(in_force):
            raise InvalidInput("These rules are in force already, so there is nothing to propose.")
        request = {"baseVersion": version, **asked}
        waiting = list(pending(workflow))
        for other in waiting:
            if other.requester_id == actor.pk and other.request == request:
                return other
        if len(waiting) >= MOST_PENDING:
            raise InvalidInput(
                f"{workflow} is at the limit of {MOST_PENDING} open proposals. "
                "Decide or withdraw one first."
            )
        filed = Approval.objects.filter(suspension=_open_gate(workflow, request, actor.username))
        filed.update(policy_version=version)  # By this, rejudging finds it once it is outdated.
        return filed.get()  # If filing failed, this raises, and nothing is left behind.


def withdraw(approval: Approval, *, actor: Account, reason: str = "") -> Approval:
    """Take an open proposal back. Its proposer may, and so may any holder of `govern`."""
    if not approval.is_proposal:
        raise InvalidInput("Only a proposal to change a policy can be withdrawn.")
    access = access_of(actor)
    if not (access.is_active and actor.pk == approval.requester_id):
        access.require("govern", approval.workflow)
    reason = validate_reason(reason)
    with locked(approval.run_id) as change:
        if change.run.is_final:
            raise AlreadyClosed("This proposal is already closed.")
        _withdraw(change, approval, f"{actor.username} withdrew it.", actor.username, reason)
    return Approval.objects.get(pk=approval.pk)


def withdraw_if_outdated(change: RunChange, approval: Approval) -> bool:
    """Nobody has seen what a proposal does to any version but its own. True if it was withdrawn."""
    version, _ = latest(approval.workflow_id)
    if change.run.is_final or version == approval.request["baseVersion"]:
        return False
    because = f"The policy changed to version {version} after this was proposed."
    _withdraw(change, approval, because, "", because)
    return True


def enact(change: RunChange, approval: Approval, actor: Account) -> Policy:
    """Put an approved proposal in force, in the transaction that approves it."""
    request, proposer = approval.request, approval.requester
    assert proposer
    policy = Policy.objects.create(
        workflow_id=approval.workflow_id,
        version=request["baseVersion"] + 1,
        rules=request["rules"],
        proposal=approval,
        proposed_by=proposer,
        approved_by=actor,
        at=change.now,
    )
    policy_seal.put_in_force(policy)
    trail.record_account_change(
        AuditKind.POLICY_CHANGED,
        actor=actor.username,
        subject=change.run.workflow.name,
        version=policy.version,
        policyId=str(policy.pk),
        rules=digest(policy.rules),
        proposedBy=proposer.username,
        approvalId=str(approval.pk),
    )
    change.run.result = {"version": policy.version}
    end_run(change, Run.Status.COMPLETED, [])
    return policy


def closed(change: RunChange, approval: Approval) -> None:
    """End the run of a proposal that was rejected."""
    end_run(change, Run.Status.REJECTED, [])


def _clean(rules: Json) -> Json:
    """They are screened first, since a problem with a rule may quote it."""
    try:
        validate_for_storage({"rules": rules}, "The policy")
    except Unretainable as error:
        if not isinstance(error, SecretDetected):
            parse_rules(rules)  # If this sees the fault too, it names the rule.
        raise
    return [rule.as_json() for rule in parse_rules(rules)]


def _open_gate(workflow: Workflow, request: Json, proposer: str) -> Suspension:
    run_id = _RUN_ID_PREFIX + secrets.token_hex(8)
    with creating(Run(workflow=workflow, run_id=run_id, started_by=proposer)) as change:
        assert change
        change.set_status(Run.Status.SUSPENDED)
        trail.record(
            change,
            AuditKind.POLICY_PROPOSED,
            actor=proposer,
            input=digest(change.run.input),
            onBehalfOf="",
            baseVersion=request["baseVersion"],
            rules=digest(request["rules"]),
        )
        gate = Suspension.objects.create(
            id=secrets.token_hex(16),
            run=change.run,
            step_path=[_STEP],
            step_key=_STEP,
            created_at=change.now,
            title=f"Change the policy of {workflow}",
            request=request,
            response_schema={"type": "object"},  # It asks for no answer.
            terms={"proposal": True},
            requested_by=proposer,
        )
        change.note_gates_changed(opened=gate)
    return gate


def _withdraw(change: RunChange, approval: Approval, because: str, actor: str, reason: str) -> None:
    """Reconciliation then closes the approval."""
    Approval.objects.filter(pk=approval.pk).update(withdrawn_because=because)
    end_run(change, Run.Status.CANCELLED, open_suspensions(change.run), actor=actor, reason=reason)
