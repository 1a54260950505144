"""An outside engine redeems a grant through the API before it makes the call."""

from approvals.access import access_of
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.grants.spending import Arguments, GrantRequest
from approvals.models import Account, Approval
from workflows import limits
from workflows.errors import GrantDenied, InvalidInput
from workflows.store.locking import locked
from workflows.validation.values import validate_for_storage, validate_text


def redeem(
    approval: Approval,
    *,
    actor: Account,
    connector: str,
    arguments: Arguments | None,
    suspended_at: int | None,
    resume_count: int,
    idempotency_key: str,
) -> bool:
    """Spend a grant for an outside engine. True means that this very call was redeemed before."""
    key = validate_text(idempotency_key, "The idempotency key", limits.NAME_CHARACTERS)
    name = validate_text(connector, "The connector's name", limits.NAME_CHARACTERS)
    kept = validate_for_storage({} if arguments is None else arguments, "The arguments")
    if not key or not isinstance(kept, dict):
        raise InvalidInput("A redemption needs an idempotency key, and an object as its arguments.")
    gate = approval.workflow_id, approval.suspension_id
    request = GrantRequest(*gate, name, kept, lambda answer: answer, actor.username)
    with locked(approval.run_id, *request.reads) as change:
        access_of(actor).require("report", change.run.workflow)
        if not change.run.is_outside:
            raise GrantDenied("A native run spends its own grants. They cannot be redeemed.")
        try:
            current, wait = request.in_force(change)
            # A gate first reported with no time may have been given one since.
            times = (current.suspended_at, wait.reported["suspendedAt"])
            if suspended_at not in times or resume_count != current.resume_count:
                raise GrantDenied(
                    f"{name} has no grant: suspendedAt and resumeCount are not those of the "
                    "suspension that was approved."
                )
            if earlier := current.grants.filter(idempotency_key=key).first():
                if (earlier.connector, earlier.digest) != (name, request.digest):
                    raise GrantDenied("That idempotency key was used for a different call.")
                return True
            request.spend(change, key)
            return False
        except GrantDenied as error:
            denial = error
        trail.record(
            change,
            AuditKind.GRANT_DENIED,
            actor=actor.username,
            approval=approval,
            connector=name,
            reason=str(denial),
        )
    raise denial
