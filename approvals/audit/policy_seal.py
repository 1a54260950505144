"""A sealed list of the policy that each workflow has in force.

The chain of account changes says the same, but only the whole of it shows that no later version
was removed. This takes one row.
"""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet

from approvals.models import Account, AccountsChain, AuditEntry, Policy
from workflows import seals
from workflows.errors import KeyMissing, Tampered
from workflows.validation.values import digest


def begin(chain: AccountsChain, versions: QuerySet[Any]) -> None:
    """Seal each workflow's latest of these. The caller has `chain` locked, and saves it."""
    rising = versions.select_related("workflow").order_by("version").iterator(20)
    _seal(chain, {policy.workflow.name: _digest(policy) for policy in rising})


def put_in_force(policy: Policy) -> None:
    """The caller has the accounts' chain locked."""
    chain = AccountsChain.objects.get(pk=1)
    _seal(chain, sealed(chain) | {policy.workflow.name: _digest(policy)})
    chain.save(update_fields=["policies", "policies_seal"])


def require_in_force(workflow: str, policy: Policy | None) -> None:
    """Raises unless this is the workflow's latest version, as it was approved."""
    in_force = sealed(AccountsChain.objects.filter(pk=1).first() or AccountsChain())
    if in_force.get(workflow) != (policy and _digest(policy)):
        raise Tampered(
            f"The policy of {workflow} is not the one that was last approved: a version was "
            "edited, added or deleted in the database."
        )


def check(chain: AccountsChain) -> Iterator[str]:
    """Only the list. The versions themselves are compared with their audit entries."""
    try:
        in_force = sealed(chain)
    except KeyMissing as missing:
        if not AuditEntry.objects.filter(key_id=missing.key_id).exists():
            yield "their list was altered, or this server lacks its key."
    except Tampered:
        yield "their list was altered."
    else:
        for name in Policy.objects.values_list("workflow__name", flat=True).distinct():
            in_force.pop(name, None)
        yield from (f"{name} has lost its policy." for name in in_force)


def sealed(chain: AccountsChain) -> dict[str, str]:
    """By workflow, a digest of its policy. Raises if the list is not as it was sealed."""
    if not chain.policies_seal and not Account.objects.exists():
        return {}  # It is first sealed with the first account.
    seals.require(chain.policies_seal, _covered(chain), "The list of the policies in force")
    return dict(chain.policies)


def _seal(chain: AccountsChain, policies: dict[str, str]) -> None:
    chain.policies = policies
    chain.policies_seal = seals.make(_covered(chain))


def _covered(chain: AccountsChain) -> str:
    return f"policies:{digest(chain.policies)}"


def _digest(policy: Any) -> str:
    signers = [policy.proposed_by_id, policy.approved_by_id]
    return digest([str(policy.pk), policy.version, policy.rules, signers])
