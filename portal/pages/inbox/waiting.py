"""The gates that a person can decide. Small indexes are asked first, and only narrow the search."""

from django.db.models import Q, QuerySet

from approvals.access import Access
from approvals.gates import eligibility
from approvals.models import Approval
from approvals.models.gates import WANTS_FEW_GROUPS
from approvals.names import pack

# Reading this many gates by their keys is quicker than walking the open ones to find them.
FEW = 2_000


def waiting_for(access: Access) -> QuerySet[Approval]:
    """A CFO is wanted by few of the open gates, and the database would read all to learn which."""
    open_gates = access.approvals().filter(status=Approval.Status.PENDING)
    has_distinct = open_gates.filter(is_distinct=True).exists()
    waiting = Approval.objects.filter(eligibility.awaiting(access, distinct_too=has_distinct))

    groups = sorted(access.groups.union(*(other.groups for other in access.principals)) - {""})
    wants = Q(("wanted", ""), *(("wanted__contains", pack([g])) for g in groups), _connector=Q.OR)
    # This order keeps the database to the index that has these columns.
    possible = open_gates.filter(WANTS_FEW_GROUPS, wants).order_by("wanted").values("pk")
    if possible[FEW : FEW + 1] or open_gates.filter(~WANTS_FEW_GROUPS).exists():
        return waiting
    return waiting.filter(pk__in=possible[: 2 * FEW])  # More may have been filed since.
