"""The rows that belong to no run."""

from django.db import models
from django.utils import timezone

from workflows.fields import JSONText


class Installation(models.Model):
    """One row, by which a restored copy is told from the original. See `approvals.restores`."""

    stamp = models.TextField(help_text="What identifies the storage that this row was written to.")
    restored_at = models.DateTimeField(null=True, help_text="When a restore was last noticed.")
    restored_to = models.DateTimeField(null=True, help_text="The last audited moment it kept.")


class Worker(models.Model):
    """A worker that executes runs, as it last reported. One that stops cleanly deletes its row.

    Each of `processes` has a `key` (see `runtime.presence`), a `pid`, and a `state`: `working`,
    `retiring`, `blocked` (a body holds its GIL or its event loop) or `frozen` (by a signal).

    Each of `work` is a body under way. It has a `run` (its primary key), a `kind` (`step`, `call`
    or `workflow`), a `name`, `since` (epoch seconds) and a `pid`. It is `abandoned` if it goes on
    after its timeout, a cancel or a stall, and then it holds no slot.
    """

    name = models.TextField(help_text="Its host and the ID of its main process.")
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)
    slots = models.IntegerField(help_text="How many runs it can execute at once.")
    busy = models.IntegerField(default=0, help_text="How many it is executing.")
    waiting = models.IntegerField(default=0, help_text="How many it knows of and has no slot for.")
    processes = JSONText(default=list)
    work = JSONText(default=list)

    def __str__(self) -> str:
        return self.name
