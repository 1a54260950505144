"""The gates that a person can decide. Small indexes are asked first, and only narrow the search."""

from django.db.models import Q, QuerySet

from approvals.access import Access
from approvals.gates import eligibility
from approvals.models import Approval
from approvals.models.gates import WANTS_FEW_GROUPS
from approvals.names import pack

from .kept_queries import Clock, built, count

# Reading this many gates by their keys is quicker than walking the open ones to find them.
FEW = 400


def waiting_for(access: Access) -> QuerySet[Approval]:
    """A CFO is wanted by few of the open gates, and the database would read all to learn which."""
    has_distinct = bool(count(1, _open, access, Q(is_distinct=True)))
    many = count(FEW + 1, _may_want, access) > FEW or count(1, _open, access, ~WANTS_FEW_GROUPS)
    return built(_waiting, access, has_distinct, not many)


def _waiting(access: Access, has_distinct: bool, are_few: bool) -> QuerySet[Approval]:
    waiting = Approval.objects.filter(
        eligibility.awaiting(access, distinct_too=has_distinct, now=Clock())
    )
    # More may have been filed since they were counted.
    return waiting.filter(pk__in=_may_want(access).values("pk")[: 2 * FEW]) if are_few else waiting


def _open(access: Access, *which: Q) -> QuerySet[Approval]:
    return access.approvals().filter(*which, status=Approval.Status.PENDING)


def _may_want(access: Access) -> QuerySet[Approval]:
    groups = sorted(access.groups.union(*(other.groups for other in access.principals)) - {""})
    wants = Q(("wanted", ""), *(("wanted__contains", pack([g])) for g in groups), _connector=Q.OR)
    # This order keeps the database to the index that has these columns.
    return _open(access, WANTS_FEW_GROUPS, wants).order_by("wanted")
