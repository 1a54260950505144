"""Whose code a thread is running: a branch's, a step's or call's, or no run's.

Python does not pass a context on to new threads or to pools, so `patch_threading` does. A thread is
then judged by the code that gave it work, whatever other runs the process is executing.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

# A `Branch` or a `StepContext`, or None outside any run.
Scope = object

_UNTRACED = object()
# What each executing thread is in now, and under which event loop. No copied context alters this.
_executing: dict[threading.Thread, tuple[Scope, object]] = {}
_inherited: ContextVar[Scope] = ContextVar("countersign_scope")

os.register_at_fork(after_in_child=_executing.clear)


class entering:
    """A class, since a generator would cost more than the work."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        thread = self._thread = threading.current_thread()
        self._outer = _executing.get(thread)
        _executing[thread] = self._scope, asyncio._get_running_loop()
        self._token = _inherited.set(self._scope)

    def __exit__(self, *_: object) -> None:
        _inherited.reset(self._token)
        if self._outer:
            _executing[self._thread] = self._outer
        else:
            _executing.pop(self._thread, None)


def current() -> Scope:
    scope = _traced()
    return None if scope is _UNTRACED else scope


def executing() -> Scope:
    """The scope whose own code this is. None on a thread, process or event loop that it began."""
    here, loop = _executing.get(threading.current_thread(), (None, None))
    return here if loop is asyncio._get_running_loop() else None


def by_thread() -> dict[threading.Thread, Scope]:
    """The scope whose own code each executing thread is in."""
    return {thread: scope for thread, (scope, _) in _executing.copy().items()}


def possible_senders() -> list[Scope]:
    """For a thread that no run started: the scopes that may have sent it work through a queue."""
    return list(by_thread().values()) if _traced() is _UNTRACED else []


def _traced() -> Scope:
    thread = threading.current_thread()
    if here := _executing.get(thread):
        return here[0]
    unmarked = None if thread is threading.main_thread() else _UNTRACED
    return _inherited.get(getattr(thread, "countersign_scope", unmarked))


@cache
def patch_threading() -> None:
    start: Any = threading.Thread.start
    submit: Any = ThreadPoolExecutor.submit

    @wraps(start)
    def start_in_scope(thread: Any) -> None:
        if scope := current():
            thread.countersign_scope = scope
        start(thread)

    @wraps(submit)
    def submit_in_scope(pool: Any, call: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return submit(pool, _call_in, _traced(), call, *args, **kwargs)

    threading.Thread.start = start_in_scope  # type: ignore[assignment]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign]


def _call_in(scope: Scope, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _inherited.set(scope)
    try:
        return call(*args, **kwargs)
    finally:
        _inherited.reset(token)
