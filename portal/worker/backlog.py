"""Which pending run gets the next slot: fairly between workflows, and within one, urgent first."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from workflows.models import Run, Workflow
from workflows.runtime import registry
from workflows.store import postgresql

# A workflow gets a slot only while it holds fewer than this many times the number that are free.
# Alone it can take 80% of them, or 94% for urgent runs, so whatever hangs leaves room for the rest.
_SHARE, _URGENT_SHARE = 4, 16
_MOST_OF_A_WORKFLOW = 1_000


class Pending(NamedTuple):
    run_pk: int
    workflow_pk: int = 0
    is_urgent: bool = False
    crashes: int = 0


class Backlog:
    def __init__(self) -> None:
        self._queues: dict[tuple[int, bool], OrderedDict[int, Pending]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    def add(self, run: Pending) -> None:
        queue = self._queues.setdefault((run.workflow_pk, run.is_urgent), OrderedDict())
        if len(queue) < _MOST_OF_A_WORKFLOW:
            queue[run.run_pk] = run

    def take(self, held: Counter[int], free: int) -> Pending | None:
        """`held` counts the slots of each workflow. Those that hold equally many take turns."""
        allowed = [
            (workflow, urgent)
            for workflow, urgent in self._queues
            if held[workflow] < (_URGENT_SHARE if urgent else _SHARE) * free
        ]
        if not allowed:
            return None
        key = min(allowed, key=lambda key: (held[key[0]], not key[1]))
        queue = self._queues.pop(key)
        _, run = queue.popitem(last=False)
        if queue:
            self._queues[key] = queue
        return run

    def replace(self, runs: list[Pending]) -> None:
        """Each workflow keeps its place in the order of turns."""
        self._queues = {key: OrderedDict() for key in self._queues}
        for run in runs:
            self.add(run)
        self._queues = {key: queue for key, queue in self._queues.items() if queue}


def pending_runs() -> Iterator[Pending]:
    """Those whose code is here. A message that was lost only makes a run wait for this."""
    pending = Run.objects.filter(status=Run.Status.PENDING)
    with postgresql.plain_index_scans():
        having_some = set(pending.values_list("workflow_id", flat=True).distinct())
        for pk, name in Workflow.objects.filter(pk__in=having_some).values_list("pk", "name"):
            runs = pending.filter(workflow=pk, version__in=registry.definitions.get(name, ()))
            first = runs.order_by("-is_urgent", "updated_at")[:_MOST_OF_A_WORKFLOW]
            for row in first.values_list("pk", "workflow_id", "is_urgent", "crashes"):
                yield Pending(*row)
