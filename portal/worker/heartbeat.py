"""Telling the database that a worker is alive, and what it is doing."""

import os
import socket
from contextlib import suppress
from datetime import timedelta

from django.db import Error
from django.db.models import QuerySet
from django.utils import timezone

from workflows.models import Worker
from workflows.runtime import presence

from .runners import RunnerProcess

_FORGOTTEN_AFTER = timedelta(days=1)


class Heartbeat:
    def __init__(self, slots: int) -> None:
        self._worker = Worker(name=f"{socket.gethostname()}:{os.getppid()}", slots=slots)
        self._locks = presence.Locks()

    def report(self, runners: list[RunnerProcess], busy: int, waiting: int) -> None:
        self._locks.hold_only([runner.key for runner in runners])
        worker, now = self._worker, timezone.now()
        work = [
            {
                "run": body.run_pk,
                "kind": body.kind,
                "name": body.name,
                "since": body.since,
                "pid": runner.pid,
                "abandoned": body.abandoned,
            }
            for runner in runners
            for body in runner.bodies
        ]
        changed = {
            "seen_at": now,
            "busy": busy,
            "waiting": waiting,
            "processes": [{"key": r.key, "pid": r.pid, "state": r.state} for r in runners],
        }
        if work != worker.work:  # It can be long, and long steps leave it as it is.
            changed["work"] = work
        if not (worker.pk and self._row().update(**changed)):
            Worker.objects.filter(seen_at__lt=now - _FORGOTTEN_AFTER).delete()
            facts = {"name": worker.name, "slots": worker.slots, "started_at": worker.started_at}
            self._worker = Worker.objects.create(**facts | changed | {"work": work})
        self._worker.work = work

    def leave(self) -> None:
        with suppress(Error):
            self._row().delete()

    def _row(self) -> QuerySet[Worker]:
        """After a restore, its primary key may have gone to another worker."""
        return Worker.objects.filter(pk=self._worker.pk, started_at=self._worker.started_at)
