"""The policy in force, and the lock that orders a change of it against what it judges.

Whoever files, votes or spends holds the workflow's policy lock shared, and a change holds it alone.
It comes after a run's lock, and lasts as long. So a change waits for those who read the old policy,
and everyone after it reads the new one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from uuid import UUID

from approvals import queries
from approvals.access import find_account
from approvals.models import Policy
from workflows.store.locking import Prefetch, RunChange

from .rules import Rule, parse_rules


@dataclass(frozen=True)
class InForce:
    id: UUID
    workflow_id: int
    version: int
    rules: tuple[Rule, ...]
    signers: tuple[int, int]  # The accounts that proposed and approved it.

    @cached_property
    def reads(self) -> frozenset[str]:
        """The variables that any of its conditions reads."""
        return frozenset().union(*(rule.condition.reads for rule in self.rules))

    @cached_property
    def username_of(self) -> Callable[[str], str]:
        """It remembers, since any change to accounts has the policy read anew."""

        @lru_cache(maxsize=1024)
        def look_up(name: str) -> str:
            account = find_account(name)
            return account.username if account else name

        return look_up


def policy_of(workflow_id: int) -> InForce | None:
    """With no lock, for showing it."""
    return _parsed(queries.policy_id(workflow_id).get())


def version_of(workflow_id: int, version: int) -> InForce | None:
    found = Policy.objects.filter(workflow=workflow_id, version=version)
    return _parsed(found.values_list("pk", flat=True).first())


def reading(workflow_id: int, *, to_change: bool = False) -> tuple[Prefetch, ...]:
    """What `held` reads, to travel with a run's lock."""
    return *queries.policy_lock(workflow_id, shared=not to_change), queries.policy_id(workflow_id)


def held(change: RunChange) -> InForce | None:
    """The policy of a locked run's workflow, which stays in force until the transaction ends."""
    return from_reads(*map(change.prefetched, reading(change.run.workflow_id)))


def from_reads(*reads: Prefetch) -> InForce | None:
    queries.load_unread(*reads)
    *_, policy_id = [read.get() for read in reads]  # Only a read that was got can be presumed.
    return _parsed(policy_id)


@lru_cache(maxsize=256)
def _parsed(policy_id: UUID | str | None) -> InForce | None:
    if policy_id is None:
        return None
    row = Policy.objects.get(pk=str(policy_id).split()[0])
    signers = row.proposed_by_id, row.approved_by_id
    return InForce(row.pk, row.workflow_id, row.version, parse_rules(row.rules), signers)
