"""A change to an account can change which places its votes fill."""

from collections.abc import Iterable

from django.db.models import Q
from django.utils import timezone

from approvals.models import Account, Approval, Vote


def judge_again(accounts: Iterable[Account]) -> None:
    """Have the sweep judge the open gates that these people voted on, or were voted for on.

    This only brings the inbox and mail up to date. Each vote counts the earlier ones afresh.
    """
    ids = [account.pk for account in accounts]
    theirs = Vote.objects.filter(Q(voter__in=ids) | Q(stands_for__in=ids), void=False)
    votes = theirs.filter(
        Q(approval__policy_version__gt=0) | Q(stands_for__isnull=False),
        approval__status=Approval.Status.PENDING,
        approval__is_proposal=False,
    )
    Approval.objects.filter(pk__in=votes.values("approval_id")).update(judge_at=timezone.now())
