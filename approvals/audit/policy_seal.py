"""A sealed list of the policy that each workflow has in force.

The chain of account changes says the same, but only the whole of it shows that no later version
was removed. This takes one row.
"""

from collections.abc import Iterator
from typing import Any

from django.apps.registry import Apps
from django.conf import settings

from approvals.models import Account, AccountsChain, AuditEntry, Policy
from workflows.errors import KeyMissing, Tampered
from workflows.keys import Key, key_from, known_keys
from workflows.validation.values import digest


def begin(apps: Apps, key: Key, chain: AccountsChain) -> None:
    """Seal the policies as they are now. The caller has `chain` locked, and saves it."""
    versions = apps.get_model("approvals", "Policy").objects.select_related("workflow")
    rising = versions.order_by("version").iterator(20)
    _seal(key, chain, {policy.workflow.name: _digest(policy) for policy in rising})


def put_in_force(policy: Policy) -> None:
    """The caller has the accounts' chain locked."""
    key, chain = key_from(settings.SECRET_KEY), AccountsChain.objects.get(pk=1)
    _seal(key, chain, sealed(chain) | {policy.workflow.name: _digest(policy)})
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
    key_id, _, seal = chain.policies_seal.partition(" ")
    key = known_keys().get(key_id)
    if seal and not key:
        raise KeyMissing(key_id)
    if not key or seal != _signed(key, chain.policies):
        raise Tampered("The list of the policies in force was altered in the database.")
    return dict(chain.policies)


def _seal(key: Key, chain: AccountsChain, policies: dict[str, str]) -> None:
    chain.policies, chain.policies_seal = policies, f"{key.id} {_signed(key, policies)}"


def _signed(key: Key, policies: dict[str, str]) -> str:
    return key.sign(f"policies:{digest(policies)}")


def _digest(policy: Any) -> str:
    signers = [policy.proposed_by_id, policy.approved_by_id]
    return digest([str(policy.pk), policy.version, policy.rules, signers])
