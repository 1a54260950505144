"""Frees the slots of runs that were cancelled or taken over, and stalls those that loop."""

import ctypes
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath

from django.conf import settings

from workflows.connections.separation import Connections
from workflows.models import Run
from workflows.store.locking import LeaseLost
from workflows.store.transitions import stall
from workflows.validation.values import error_text

from . import leases, scopes
from .bodies import under_way
from .branch import Branch
from .context import RunContext
from .executor import passes
from .interrupts import Aborted
from .leases import Lease

_LEAST_LOOP_SECONDS = 5


class Watchdog:
    """For a worker's runner. It never waits for the threads that it watches."""

    def __init__(self, free_slot: Callable[[Lease], object]) -> None:
        self._free_slot = free_slot
        self._seen: set[Lease] = set()
        self._looping: dict[threading.Thread, tuple[Branch, under_way.Body]] = {}

    def look(self, seconds: float) -> None:
        """Call it every `seconds`. It counts calls, not time, which may have been spent frozen."""
        self._watch_workflow_code(seconds)
        current = {context.lease: context for context in passes.copy().values() if context.lease}
        lasting, self._seen = self._seen & current.keys(), set(current)
        if lasting:
            with Connections().for_engine():
                lost = leases.lost(lasting)
            for lease in lost:
                self._abandon(current[lease], lease)

    def _abandon(self, context: RunContext, lease: Lease) -> None:
        context.interrupted_by = Aborted()
        for body in context.bodies.copy():
            body.abandon()
        self._free_slot(lease)

    def _watch_workflow_code(self, seconds: float) -> None:
        limit = max(settings.COUNTERSIGN_LEASE_SECONDS, _LEAST_LOOP_SECONDS)
        executing = scopes.by_thread()
        for thread, (branch, body) in self._looping.copy().items():
            if executing.get(thread) is branch:
                _raise_in(thread)
            else:
                body.end()
                del self._looping[thread]
        for thread, scope in executing.items():
            if isinstance(scope, Branch) and thread not in self._looping:
                scope.quiet_seconds += seconds
                if scope.quiet_seconds > limit:
                    self._looping[thread] = scope, self._stall(scope, thread, limit)

    def _stall(self, branch: Branch, thread: threading.Thread, limit: float) -> under_way.Body:
        context, lease = branch.context, branch.context.lease
        assert lease
        on_branch = f" on the branch {' > '.join(branch.names)}" if branch.names else ""
        reason = (
            f"The workflow function ran for {limit:g} s{on_branch} with no durable call, so it may "
            f"be in an endless loop{_where(thread)}. Fix it, or move its slow work into a step, "
            "then resume the run."
        )
        with suppress(LeaseLost), Connections().for_engine(), lease.fenced() as change:
            stall(change, Run.Cause.LOOPING, reason)
        self._abandon(context, lease)
        body = under_way.Body(lease.run_pk, under_way.WORKFLOW, context.run.workflow.name)
        body.abandon()
        return body


def _where(thread: threading.Thread) -> str:
    """Its innermost line outside the standard library, or nothing if it has just ended."""
    innermost = sys._current_frames().get(thread.ident or 0)
    for frame, line in traceback.walk_stack(innermost) if innermost else ():
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in sys.stdlib_module_names:
            return error_text(f" at {PurePath(frame.f_code.co_filename).name}:{line}")
    return ""


def _raise_in(thread: threading.Thread) -> None:
    """This is too rough for a step, which may hold a lock that others need."""
    ident = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(Aborted))
