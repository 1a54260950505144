"""Who is mailed about each notice."""

from collections.abc import Iterable, Iterator

from django.contrib.auth.models import Group
from django.db.models import Q

from approvals.access import Access, access_of_each, holders
from approvals.eligibility import eligible_people
from approvals.folding import fold
from approvals.models import Account, Approval, Notice

from . import mail

Kind = Notice.Kind

_OUTCOMES = (Kind.DECIDED, Kind.EXPIRED, Kind.WITHDRAWN)
_CALLS_TO_ACT = (Kind.FILED, Kind.ESCALATED, Kind.DELEGATED)


def readers(notices: list[Notice]) -> Iterator[tuple[Notice, Account]]:
    """Each person once a notice, in a fixed number of queries."""
    notices = [notice for notice in notices if notice.kind in (*_OUTCOMES, *_CALLS_TO_ACT)]
    gates = (
        Approval.objects.select_related("run")
        .defer("request", "response_schema", "connectors", "answer", "run__input", "run__result")
        .in_bulk({notice.approval_id for notice in notices})
    )
    news = [(notice, gates[notice.approval_id]) for notice in notices]
    news = [(notice, gate) for notice, gate in news if notice.kind in _OUTCOMES or gate.is_pending]
    deciders = eligible_people({gate for _, gate in news if gate.is_pending})
    people = _people_concerned([gate for _, gate in news], deciders.values())
    for notice, gate in news:
        can_decide = {account.pk for account in deciders.get(gate, ())}
        for person in people:
            if _concerns(person, notice, gate, can_decide) and not mail.why_not(
                person, gate.workflow_id
            ):
                yield notice, person.account


def managers(workflow_id: int) -> list[Account]:
    """Those who were given `manage`. Where nobody who reads mail was, the superusers."""
    given = _reading(holders("manage", [workflow_id]), workflow_id)
    return given or _reading(access_of_each(Account.objects.filter(is_superuser=True)), workflow_id)


def _reading(people: list[Access], workflow_id: int) -> list[Account]:
    return [person.account for person in people if not mail.why_not(person, workflow_id)]


def _concerns(person: Access, notice: Notice, gate: Approval, can_decide: set[int]) -> bool:
    pk = person.account.pk
    if notice.kind in _OUTCOMES:
        return pk == gate.requester_id or person.is_named(gate.run.on_behalf_of)
    if notice.kind == Kind.DELEGATED:
        return pk == gate.claimed_by_id
    if notice.kind == Kind.ESCALATED and pk not in can_decide:
        named = {fold(name) for name in gate.review["escalateTo"]}
        return bool(named & (person.names | person.groups))
    return pk in can_decide


def _people_concerned(gates: list[Approval], deciders: Iterable[list[Account]]) -> list[Access]:
    pks = {account.pk for accounts in deciders for account in accounts}
    pks |= {pk for gate in gates for pk in (gate.requester_id, gate.claimed_by_id) if pk}
    escalated = {fold(n) for g in gates if g.escalated_at for n in g.review["escalateTo"]}
    names = escalated | {fold(gate.run.on_behalf_of) for gate in gates}
    groups = [group for group in Group.objects.all() if fold(group.name) in escalated]
    found = Q(pk__in=pks) | Q(names__folded__in=names) | Q(groups__in=groups)
    return access_of_each(Account.objects.filter(found).distinct())
