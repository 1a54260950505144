"""A keyed sum over every run, by which one that was deleted whole is missed.

Each new run adds a term that only the key can work out. The sum is spread over several rows, so
that starts do not wait for each other, and each row begins at random, so that none gives a term
away.
"""

import secrets
from collections.abc import Iterator
from typing import Any

from django.apps.registry import Apps
from django.db import connection
from django.db.models import Max, OuterRef, QuerySet, Subquery

from approvals import queries
from approvals.models import AccountsChain, AuditEntry, Tally
from workflows.keys import Key, known_keys
from workflows.models import Run
from workflows.seals import current_key
from workflows.validation.values import encode

_ROWS = 32


def add(key: Key, run: Run) -> None:
    """`key` is that of the run's first audit entry."""
    queries.add_to_tally(_term(key, run.workflow.name, run.run_id))


def begin(apps: Apps, chain: AccountsChain, runs: QuerySet[Any]) -> None:
    """Count these runs, and no others. The caller has `chain` locked, and saves it."""
    tally, key = apps.get_model("approvals", "Tally"), current_key()
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("LOCK TABLE approvals_tally IN EXCLUSIVE MODE")
    chain.counted_key_id, chain.counted_to = key.id, runs.aggregate(last=Max("pk"))["last"] or 0
    total, count = _term(key, chain.counted_to), 0
    for names in runs.values_list("workflow__name", "run_id").iterator():
        total, count = total + _term(key, *names), count + 1
    masks = [secrets.randbelow(Tally.MODULUS) for _ in range(_ROWS - 1)]
    first = tally(total=(total - sum(masks)) % Tally.MODULUS, runs=count)
    tally.objects.all().delete()
    tally.objects.bulk_create([first, *(tally(total=mask) for mask in masks)])


def check(chain: AccountsChain) -> Iterator[str]:
    """The caller holds a snapshot."""
    keys = known_keys()
    if not (first_key := keys.get(chain.counted_key_id)):
        if not AuditEntry.objects.filter(key_id=chain.counted_key_id).exists():
            yield "their tally was removed or altered, or this server lacks its key."
        return  # Otherwise the missing key is a finding of its own.
    signed_by = AuditEntry.objects.filter(run=OuterRef("pk"), seq=1).values("key_id")
    runs = Run.objects.values_list("pk", Subquery(signed_by), "workflow__name", "run_id")
    expected, count = _term(first_key, chain.counted_to), 0
    for pk, key_id, *names in runs.iterator():
        if not (key := first_key if pk <= chain.counted_to else keys.get(key_id)):
            return  # So is that key, or the entry's absence.
        expected, count = expected + _term(key, *names), count + 1
    rows = list(Tally.objects.all())
    if (sum(row.total for row in rows) - expected) % Tally.MODULUS:
        gone = sum(row.runs for row in rows) - count
        hint = f" The tally has {gone:,} more than the database." if gone > 0 else ""
        yield f"one or more were deleted whole, or their tally was altered.{hint}"


def _term(key: Key, *of: str | int) -> int:
    return int(key.sign(f"tally:{encode(of)}"), 16) % Tally.MODULUS
