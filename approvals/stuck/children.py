"""Runs that wait for a child run that is stuck. Only runs that the reader may view count."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from django.db.models import Q

from workflows.models import Run, Suspension

from .reasons import Reason, Stuck

_RUNS_A_QUERY = 10_000
_AWAITED = Q(parent__isnull=False, parent_wait__state=Suspension.State.OPEN)


def families_of(runs: list[Run]) -> set[int]:
    """The roots of those of these runs that wait for a child. At most one query."""
    live = {run.pk: run for run in runs if not (run.is_final or run.is_outside)}
    parents = Run.objects.filter(_AWAITED, parent__in=live).values_list("parent", flat=True)
    return {live[pk].root_id or pk for pk in parents.distinct()}


class StuckChildren:
    """Follows each of the `stuck` runs up through the parents that wait for it, within `scope`."""

    def __init__(self, stuck: dict[Reason, set[int]], scope: Q) -> None:
        self._stuck = stuck
        # By parent: since when it has waited for each such child, and that child.
        self.of: dict[int, set[tuple[datetime, int]]] = defaultdict(set)
        level = set().union(*(pks for reason, pks in stuck.items() if not reason.is_delay))
        while level:
            known, remaining = set(self.of), iter(level)
            while some := list(islice(remaining, _RUNS_A_QUERY)):
                children = Run.objects.filter(_AWAITED, scope, pk__in=some)
                links = children.values_list("pk", "parent", "parent_wait__created_at")
                for pk, parent, at in links:
                    self.of[parent].add((at, pk))
            level = self.of.keys() - known

    def explain(self, runs: dict[int, Run]) -> Iterator[Stuck]:
        oldest = {pk: min(self.of[pk]) for pk in runs}
        rows = Run.objects.select_related("workflow").defer(*Run.LARGE_FIELDS)
        children = rows.in_bulk([child for _, child in oldest.values()])
        for pk, (since, child) in oldest.items():
            reasons = (r for r in Reason if not r.is_delay and child in self._stuck.get(r, ()))
            reason = next(reasons, Reason.STUCK_CHILD)
            why = f"It waits for a child run that is stuck ({reason.label})."
            yield Stuck(
                runs[pk],
                Reason.STUCK_CHILD,
                why,
                since,
                gates=len(self.of[pk]),
                child=children[child],
            )
