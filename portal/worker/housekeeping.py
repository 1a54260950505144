"""Celery's pool. Runs execute in other processes, so it has only the periodic tasks to run."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from celery.concurrency.base import BasePool, apply_target


class Pool(BasePool):
    """The sweep has a thread to itself, and the other tasks share one."""

    signal_safe = False

    def on_start(self) -> None:
        self._sweeps = ThreadPoolExecutor(1, "sweeps")
        self._others = ThreadPoolExecutor(1, "housekeeping")

    def on_apply(
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        callback: Callable[..., Any],
        accept_callback: Callable[..., Any],
        **_: object,
    ) -> None:
        # This acknowledges the message. RabbitMQ disconnects a worker that holds one for long.
        accept_callback(os.getpid(), time.monotonic())
        thread = self._sweeps if args[0] == "countersign.reconcile" else self._others
        thread.submit(apply_target, target, args, kwargs, callback)

    def on_stop(self) -> None:
        for thread in (self._sweeps, self._others):
            thread.shutdown(cancel_futures=True)
