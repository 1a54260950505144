"""Budgets: what an `allow` rule has approved within its rolling window, in exact decimals."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal, localcontext
from typing import NamedTuple

from django.db import connection
from django.db.models import Count, DecimalField, Func, QuerySet, Sum
from django.utils import timezone

from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.models import Approval, Charge
from workflows.models import Workflow
from workflows.store.locking import RunChange

from .earlier_charges import earlier_charges
from .in_force import InForce
from .judging import Allowance, Judgement
from .records import EXACT, Rule


class Usage(NamedTuple):
    rule: str
    per: str
    used: Decimal
    left: Decimal
    max: Decimal
    calls: int


def charge(change: RunChange, approval: Approval, policy: InForce, judgement: Judgement) -> str:
    """Charge every budget that the gate's calls fall under, or none. If none, it says why."""
    owed = by_rule(judgement)
    if not owed:
        return ""
    earlier_charges(policy)  # A process's first look may be slow, so it comes before the lock.
    # Held until the commit, so that two gates cannot both take the last of a budget.
    Workflow.objects.select_for_update(no_key=True).only("pk").get(pk=approval.workflow_id)
    for allowances in owed.values():
        rule = allowances[0].rule
        if cost(allowances) > _usage_of(policy, rule, change.now).left:
            return no_room(rule)

    Charge.objects.bulk_create(
        Charge(
            workflow_id=approval.workflow_id,
            approval_id=approval.pk,
            entry=one.entry,
            rule=name,
            policy_version=policy.version,
            amount=f"{one.amount:f}",
            at=change.now,
        )
        for name, allowances in owed.items()
        for one in allowances
    )
    for name, allowances in owed.items():
        trail.record(
            change,
            AuditKind.BUDGET_CHARGED,
            actor="",
            approval=approval,
            rule=name,
            policyVersion=policy.version,
            amount=f"{cost(allowances):f}",
            charges=[[one.entry, f"{one.amount:f}"] for one in allowances],
        )
    return ""


def usage(policy: InForce) -> dict[str, Usage]:
    """Of each rule that has a budget, by name."""
    now = timezone.now()
    return {rule.name: _usage_of(policy, rule, now) for rule in policy.rules if rule.budget}


def by_rule(judgement: Judgement) -> dict[str, list[Allowance]]:
    """The allowances that have a budget, by their rule's name."""
    owed = defaultdict(list)
    for allowance in judgement.allowances:
        if allowance.rule.budget:
            owed[allowance.rule.name].append(allowance)
    return owed


def cost(allowances: Iterable[Allowance]) -> Decimal:
    return total(one.amount for one in allowances if one.amount)


def total(amounts: Iterable[Decimal]) -> Decimal:
    with localcontext(EXACT):
        return sum(amounts, Decimal(0))


def no_room(rule: Rule) -> str:
    return f"The budget of the rule “{rule.name}” had too little left for this."


def _usage_of(policy: InForce, rule: Rule, now: datetime) -> Usage:
    budget = rule.budget
    assert budget
    since = now - timedelta(seconds=budget.seconds)
    own = Charge.objects.filter(
        workflow=policy.workflow_id, at__gt=since, policy_version=policy.version, rule=rule.name
    )
    used, calls = _sum_and_count(own)
    earlier = [amount for at, amount in earlier_charges(policy)[rule.name] if at > since]
    used = total([used, *earlier])
    left = max(EXACT.subtract(budget.max, used), Decimal(0))
    return Usage(rule.name, budget.per, used, left, budget.max, calls + len(earlier))


def _sum_and_count(charges: QuerySet[Charge]) -> tuple[Decimal, int]:
    if connection.vendor == "sqlite":  # It has no exact decimals.
        amounts = charges.values_list("amount", flat=True)
        return total(map(Decimal, amounts)), len(amounts)
    exact = Func("amount", template="%(expressions)s::numeric", output_field=DecimalField())
    found = charges.aggregate(used=Sum(exact), calls=Count("*"))
    return found["used"] or Decimal(0), found["calls"]
