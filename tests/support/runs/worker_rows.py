"""Rows as a worker's supervisor writes them, for runs that no process is really executing."""

from datetime import timedelta

from django.utils import timezone

from approvals.runs import start_run
from workflows.models import Run, Worker
from workflows.runtime import presence


def pending(world, workflow="orders", waited=0):
    run, _ = start_run(world.define(lambda: None, workflow), {}, actor=world.requester)
    Run.objects.filter(pk=run.pk).update(updated_at=timezone.now() - timedelta(seconds=waited))
    return Run.objects.get(pk=run.pk)


def running(world, workflow="orders"):
    run = pending(world, workflow)
    lease_end = timezone.now() + timedelta(days=1)
    Run.objects.filter(pk=run.pk).update(status=Run.Status.RUNNING, due_at=lease_end)
    return Run.objects.get(pk=run.pk)


def body(run, name="fetch", kind="step", age=5, abandoned=False):
    since = timezone.now().timestamp() - age
    return {
        "run": run.pk,
        "kind": kind,
        "name": name,
        "since": since,
        "pid": 0,
        "abandoned": abandoned,
    }


def worker(*work, name="host-a:41", slots=2, waiting=0, states=("working",) * 2, silent=0):
    return Worker.objects.create(
        name=name,
        seen_at=timezone.now() - timedelta(seconds=silent),
        slots=slots,
        busy=len({each["run"] for each in work if not each["abandoned"]}),
        waiting=waiting,
        processes=[
            {"key": presence.new_key(), "pid": pid, "state": state}
            for pid, state in enumerate(states)
        ],
        work=list(work),
    )
