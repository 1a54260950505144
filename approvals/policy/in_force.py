"""The policy in force, and the lock that orders a change of it against what it judges.

Whoever files, votes or spends holds the workflow's policy lock shared, and a change holds it alone.
It comes after a run's lock, and lasts as long. So a change waits for those who read the old policy,
and everyone after it reads the new one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from uuid import UUID

from django.db.models import QuerySet

from approvals import queries
from approvals.access import find_account
from approvals.audit import policy_seal
from approvals.audit.agreement import UNREADABLE
from approvals.models import Policy
from workflows.errors import Tampered
from workflows.models import Workflow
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
    """With no lock and no check, for showing it."""
    return _parsed(_latest_first(workflow_id).values_list("pk", flat=True).first())


def version_of(workflow_id: int, version: int) -> InForce | None:
    found = Policy.objects.filter(workflow=workflow_id, version=version)
    return _parsed(found.values_list("pk", flat=True).first())


def reading(workflow_id: int, *, to_change: bool = False) -> tuple[Prefetch, ...]:
    """What `held` reads, to travel with a run's lock."""
    lock = queries.policy_lock(workflow_id, shared=not to_change)
    return *lock, queries.policy_stamp(workflow_id)


def held(change: RunChange) -> InForce | None:
    """The policy of a locked run's workflow, which stays in force until the transaction ends.

    Raises `Tampered` unless it is the version that was last approved.
    """
    return from_reads(*map(change.prefetched, reading(change.run.workflow_id)))


def from_reads(*reads: Prefetch) -> InForce | None:
    queries.load_unread(*reads)
    *_, stamp = [read.get() for read in reads]  # Only a read that was got can be presumed.
    is_sealed = not stamp.startswith("/")  # Only a new installation may be without a seal.
    [workflow_id] = reads[-1].statement[1]
    return (_checked if is_sealed else _checked.__wrapped__)(workflow_id, stamp)


@lru_cache(maxsize=1024)
def _checked(workflow_id: int, stamp: str) -> InForce | None:
    """It is checked again whenever the stamp changes."""
    workflow = Workflow.objects.get(pk=workflow_id).name
    try:
        row = _latest_first(workflow_id).first()
        policy_seal.require_in_force(workflow, row)
    except UNREADABLE as error:
        raise Tampered(f"The policy of {workflow} was altered and cannot be read.") from error
    return _from_row(row) if row else None


@lru_cache(maxsize=256)
def _parsed(policy_id: UUID | None) -> InForce | None:
    return _from_row(Policy.objects.get(pk=policy_id)) if policy_id else None


def _latest_first(workflow_id: int) -> QuerySet[Policy]:
    return Policy.objects.filter(workflow=workflow_id).order_by("-version")


def _from_row(row: Policy) -> InForce:
    signers = row.proposed_by_id, row.approved_by_id
    return InForce(row.pk, row.workflow_id, row.version, parse_rules(row.rules), signers)
