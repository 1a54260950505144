"""Checking entries one at a time, for a reader that does not go through whole chains in order."""

from typing import Any

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value, When
from django.db.models.functions import Concat

from approvals.models import AccountsChain, AuditEntry
from workflows.keys import known_keys
from workflows.models import Run

from . import trail

_NO_KEY = "The server lacks the key to check it."
_NOT_GENUINE = "It was edited or forged, or the entry before it was."
_BESIDE = "The entry before or after it is dated outside this period, and failed its check."
_CUT = "Entries after it were removed."


def checked(entries: QuerySet[AuditEntry]) -> list[Any]:
    """Each gains a `problem`, which is empty if this server wrote it just so."""
    link = Concat("key_id", Value(" "), "hash", output_field=TextField())
    of_run, of_accounts = (Subquery(one.values(link=link)) for one in _neighbour(-1))
    found = _with_runs(entries.annotate(previous=_by_chain(of_run, of_accounts)))
    keys = known_keys()
    for entry in found:
        key_id, _, hash = (entry.previous or "").partition(" ")
        key, earlier = keys.get(entry.key_id), keys.get(key_id)
        if not key or (key_id and not earlier):
            entry.problem = _NO_KEY
        else:
            seal = trail.seal(earlier, hash) if earlier else ""
            is_genuine = trail.entry_hash(key, seal, entry.run, entry) == entry.hash
            entry.problem = "" if is_genuine else _NOT_GENUINE
    return found


def checked_within(entries: QuerySet[AuditEntry], period: Q) -> list[Any]:
    """As `checked`, with the neighbours outside `period`, whose time may be what was edited."""

    def outside(step: int) -> Case:
        return _by_chain(*(Subquery(one.exclude(period).values("pk")) for one in _neighbour(step)))

    found = checked(entries.annotate(before=outside(-1), after=outside(1)))
    beside = {pk for entry in found for pk in (entry.before, entry.after) if pk is not None}
    faulty = {one.pk for one in checked(AuditEntry.objects.filter(pk__in=beside)) if one.problem}
    for entry in found:
        if not entry.problem and faulty & {entry.before, entry.after}:
            entry.problem = _BESIDE
    return found


def checked_as_heads(entries: QuerySet[AuditEntry]) -> list[Any]:
    """Each gains a `problem`, which is empty if its chain goes on or was sealed there."""
    kept = Subquery(AccountsChain.objects.filter(pk=1).values("audit_head"))
    ends = entries.defer("detail").annotate(
        goes_on=_by_chain(*map(Exists, _neighbour(1))), seal=_by_chain("run__audit_head", kept)
    )
    found, keys = _with_runs(ends), known_keys()
    for entry in found:
        key = keys.get(entry.key_id)  # Without it, the entry itself has the problem.
        is_cut = key and not entry.goes_on and trail.seal(key, entry.hash) != entry.seal
        entry.problem = _CUT if is_cut else ""
    return found


def _neighbour(step: int) -> tuple[QuerySet[AuditEntry], QuerySet[AuditEntry]]:
    """In a run's chain, and in that of the accounts. Each has an index of its own."""
    there = AuditEntry.objects.filter(seq=OuterRef("seq") + step)
    return there.filter(run=OuterRef("run")), there.filter(run=None)


def _by_chain(of_run: Any, of_accounts: Any) -> Case:
    return Case(When(run=None, then=of_accounts), default=of_run)


def _with_runs(entries: QuerySet[AuditEntry]) -> list[Any]:
    """A join would build a run for each entry, and they share few."""
    found = list(entries)
    named = Run.objects.select_related("workflow").only("run_id", "workflow__name")
    runs = named.in_bulk({entry.run_id for entry in found if entry.run_id})
    for entry in found:
        entry.run = runs[entry.run_id] if entry.run_id else None
    return found
