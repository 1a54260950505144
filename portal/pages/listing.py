"""Which gates the inbox lists, and in which order, reading no more of them than it must."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from operator import or_
from uuid import UUID

from django.db.models import Count, F, Q, QuerySet

from approvals import eligibility
from approvals.access import Access
from approvals.models import Approval
from workflows import limits

PAGE = 25
COUNTED = 500
# This many open gates of one run are listed as one line, which leads to their table.
CROWD = 5
# No index finds a word, or an outcome in history. Such a search reads this many gates at first.
SEARCHED_FIRST = 500
URGENT_FIRST = ("priority", F("deadline").asc(nulls_last=True), "id")
_LATEST_FIRST = ("-closed_at", "-id")
_OPEN = Q(status=Approval.Status.PENDING)
_SEARCHED = ("title", "requested_by", "request", "run__run_id", "workflow__name")
_MOST_WORDS = 8


@dataclass
class Listing:
    """`crowds` counts the gates of each run that one of `ids` stands for."""

    ids: list[UUID]
    crowds: dict[int, int]
    next_start: int | None
    stopped_at: int = 0  # How many gates a search read, if it ends here and left some unread.


def in_view(access: Access, view: str) -> QuerySet[Approval]:
    if view == "mine":
        return Approval.objects.filter(eligibility.awaiting(access))
    if view == "asked":
        return access.approvals().filter(_OPEN, asked_by(access))
    return access.approvals().filter(_OPEN if view == "open" else ~_OPEN)


def asked_by(access: Access) -> Q:
    """The gates that this person requested, or whose run they started or had started for them."""
    names = sorted(access.names)
    return Q(requester=access.account) | Q(starter__in=names) | Q(beneficiary__in=names)


def matching(search: str) -> Q:
    """Every word occurs somewhere. A pattern, since SQLite's LIKE knows only ASCII's cases."""
    found = Q()
    for word in search.split()[:_MOST_WORDS]:
        found &= reduce(or_, (Q(**{f"{name}__iregex": re.escape(word)}) for name in _SEARCHED))
    return found


def page_of(
    approvals: QuerySet[Approval], view: str, start: int, search: Q, *, everything: bool
) -> Listing:
    """A page of the gates that `search` finds. Short of `everything`, it reads only the first."""
    is_history = view == "history"
    paged = _closed_page if is_history else _open_page
    if everything or not search:
        return paged(approvals.filter(search), start)
    ordered = approvals.order_by(*_LATEST_FIRST if is_history else URGENT_FIRST).values("pk")
    page = paged(Approval.objects.filter(search, pk__in=ordered[:SEARCHED_FIRST]), start)
    if not page.next_start and ordered[SEARCHED_FIRST : SEARCHED_FIRST + 1]:
        page.stopped_at = SEARCHED_FIRST
    return page


def count(approvals: QuerySet[Approval]) -> str:
    """Such as "12" or "500+". The order makes the database walk an index of open gates."""
    found = approvals.order_by(*URGENT_FIRST).values("pk")[: COUNTED + 1].count()
    return f"{COUNTED}+" if found > COUNTED else str(found)


def _closed_page(approvals: QuerySet[Approval], start: int) -> Listing:
    latest_first = approvals.order_by(*_LATEST_FIRST).values_list("pk", flat=True)
    ids = list(latest_first[start : start + PAGE + 1])
    return Listing(ids[:PAGE], {}, start + PAGE if len(ids) > PAGE else None)


def _open_page(approvals: QuerySet[Approval], start: int) -> Listing:
    """A page of lines, most urgent first. One crowded run cannot push the others off it."""
    ordered = approvals.order_by(*URGENT_FIRST).values_list("pk", "run_id")
    # Most pages hold no crowd. One that does is read again, far enough to see past a whole run.
    for size in (PAGE + CROWD, PAGE + limits.OPEN_WAITS):
        window = list(ordered[start : start + size + 1])
        crowded = {run for run, n in Counter(run for _, run in window).items() if n >= CROWD}
        if not crowded or len(window) <= size:
            break

    ids: list[UUID] = []
    listed: set[int] = set()
    next_start = None
    for index, (pk, run) in enumerate(window):
        is_new_line = not (run in crowded and run in listed)
        if index == size or (is_new_line and len(ids) == PAGE):
            next_start = start + index
            break
        if is_new_line:
            ids.append(pk)
            listed.add(run)
    if not crowded:
        return Listing(ids, {}, next_start)
    crowds = approvals.filter(run__in=crowded & listed).values_list("run").annotate(Count("pk"))
    return Listing(ids, dict(crowds), next_start)
