"""Runs that wait for a worker, for a slot, or for a step that does not return."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Min, QuerySet
from django.utils import timezone

from approvals.access import Access
from workflows.models import Run, Suspension
from workflows.runtime import registry
from workflows.workers import Body, State, Work, Workers, work_of

from .reasons import Reason, Stuck

Status = Run.Status

SLOW_AFTER = timedelta(minutes=10)
_MOST_NAMED = 3


def what_holds_the_slots(work: list[Work], access: Access | None) -> str:
    """A sentence that names only what `access` may view. None views everything."""
    work = [each for each in work if not each.is_abandoned]
    seen = [each for each in work if not access or access.may("view", each.workflow_id)]
    parts = [f"the {w.kind} {w.name} of {w.workflow} ({w.bodies:,})" for w in seen[:_MOST_NAMED]]
    if more := sum(each.bodies for each in seen[_MOST_NAMED:]):
        parts.append(f"other steps and calls ({more:,})")
    if hidden := sum(each.bodies for each in work) - sum(each.bodies for each in seen):
        parts.append(f"work of workflows that you may not view ({hidden:,})")
    return f"The slots are held by {', '.join(parts)}." if parts else ""


class WaitingRuns:
    """Among `runs` and their open `waits`. Work that was due before `late` should be done."""

    def __init__(
        self,
        runs: QuerySet[Run],
        waits: QuerySet[Suspension],
        late: datetime,
        access: Access | None,
    ) -> None:
        self.workers = Workers()
        self._access = access
        self._unended = waits.filter(due_at__lte=late)

        untaken = runs.filter(~Run.outside(), status=Status.PENDING, updated_at__lte=late)
        lapsed = runs.filter(status=Status.RUNNING, due_at__lte=late)
        no_worker = {*lapsed.values_list("pk", flat=True)}
        no_worker.update(self._unended.values_list("run_id", flat=True))
        no_slot: set[int] = set()
        for pk, workflow, version in untaken.values_list("pk", "workflow__name", "version"):
            is_queued = self.workers.crowded and registry.find(workflow, version)
            (no_slot if is_queued else no_worker).add(pk)

        self._slow_since = timezone.now() - SLOW_AFTER
        old = {body.run_pk for body in self.workers.bodies if self._is_slow(body)}
        slow = runs.filter(pk__in=old, status=Status.RUNNING).values_list("pk", flat=True)
        self.runs = {
            Reason.NO_WORKER: no_worker,
            Reason.SLOW: set(slow),
            Reason.WORKERS_FULL: no_slot,
        }

    def no_worker(self, runs: dict[int, Run]) -> Iterator[Stuck]:
        waits = self._unended.filter(run__in=runs).values_list("run_id").annotate(Min("due_at"))
        due = dict(waits)
        stopped = "beat_stopped" if self.workers.alive else "sweep_stopped"
        for run in runs.values():
            if run.status == Status.PENDING and not run.is_outside and not self._is_queued(run):
                since, (why, cause) = run.updated_at, self._why_untaken(run)
            elif run.pk in due:
                why = (
                    "A timer, timeout or child's result is due, and the sweep has not acted on it."
                )
                since, cause = due[run.pk], stopped
            elif run.status == Status.RUNNING and run.due_at:
                why = "The worker that had it has stopped, and no other has taken over."
                since, cause = run.due_at, stopped
            else:
                continue
            yield Stuck(run, Reason.NO_WORKER, why, since, cause)

    def no_slot(self, runs: dict[int, Run]) -> Iterator[Stuck]:
        workers = self.workers
        if all(
            report.state == State.BLOCKED and not report.is_running for report in workers.crowded
        ):
            why = "the workers' processes are blocked by steps or calls that do not yield"
        elif workers.busy >= workers.slots:
            why = "every worker is full"
        else:
            why = "the workers have no more slots for its workflow"
        why = (
            f"It is ready to go on, but {why}. Slots in use: {workers.busy:,} of {workers.slots:,}."
        )
        holders = what_holds_the_slots(work_of(workers.crowded), self._access)
        for run in runs.values():
            if run.status == Status.PENDING:
                yield Stuck(run, Reason.WORKERS_FULL, why, run.updated_at, detail=holders)

    def slow(self, runs: dict[int, Run]) -> Iterator[Stuck]:
        for run in runs.values():
            oldest, *others = filter(self._is_slow, self.workers.bodies_of(run.pk))
            minutes = (timezone.now() - oldest.since) // timedelta(minutes=1)
            why = (
                f"It has been in the {oldest.kind} {oldest.name} for {minutes:,} minutes, "
                f"on the worker {oldest.worker}."
            )
            if others:
                why += f" Other slow steps and calls in this run: {len(others):,}."
            if run.status == Status.RUNNING:
                yield Stuck(run, Reason.SLOW, why, oldest.since, oldest.kind)

    def _is_slow(self, body: Body) -> bool:
        # A frozen process has lost its runs, and nothing waits for an abandoned body.
        return body.since <= self._slow_since and not (body.is_abandoned or body.is_frozen)

    def _is_queued(self, run: Run) -> bool:
        return run.pk in self.runs[Reason.WORKERS_FULL]

    def _why_untaken(self, run: Run) -> tuple[str, str]:
        ready = "It is ready to go on, but"
        if not registry.find(run.workflow.name, run.version):
            why = f"This server has no code for version {run.version} of the workflow."
            return f"{ready} no worker has taken it up. {why}", "version_missing"
        if self.workers.state == State.DEAD:
            return f"{ready} no worker is alive.", ""
        if self.workers.state == State.FROZEN:
            return f"{ready} the workers' processes are frozen.", "frozen"
        return f"{ready} no worker has taken it up, though one has room.", "passed_over"
