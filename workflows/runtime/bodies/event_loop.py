"""The one event loop on which a process runs all of its async bodies.

A client that a module makes at import, such as `httpx.AsyncClient()`, works on only one loop.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from workflows.runtime import scopes

# For `asyncio.to_thread` and name look-ups. Python's default is so few that they would queue.
_MOST_THREADS = 1_000

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process ID: a fork has no threads.
# What the body whose context this is has given to the loop's threads.
_on_threads = contextvars.ContextVar[set[Future[Any]]]("countersign_on_threads")


class _Threads(ThreadPoolExecutor):
    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        work, unfinished = super().submit(call, *args, **kwargs), _on_threads.get(set())
        unfinished.add(work)
        work.add_done_callback(unfinished.discard)
        return work


def run(awaitable: Awaitable[Any], on_stop: Callable[[Callable[[], object]], None]) -> Any:
    """Wait until it has ended, in this thread's context. `on_stop` is given a way to cancel it."""
    loop, ended, stopped = _loop(), Future[Any](), threading.Event()
    on_threads: set[Future[Any]] = set()

    async def settle() -> None:
        task = asyncio.current_task()
        assert task
        _on_threads.set(on_threads)
        on_stop(stopped.set)
        on_stop(lambda: loop.call_soon_threadsafe(task.cancel))
        try:
            ended.set_result(await awaitable)
        except BaseException as error:
            ended.set_exception(error)

    started = asyncio.run_coroutine_threadsafe(settle(), loop)  # The loop holds tasks weakly.
    try:
        return ended.result()
    finally:
        del started
        if stopped.is_set():  # A cancel does not reach `asyncio.to_thread`, whose work goes on.
            wait(on_threads.copy())


def call_unless_blocked(function: Callable[[], object]) -> None:
    """Call it now or, if this process has a loop, once that gets round to it."""
    if loop := _loops.get(os.getpid()):
        loop.call_soon_threadsafe(function)
    else:
        function()


def off_the_loop(function: Callable[[], Any]) -> Any:
    """Django refuses to query on a thread that runs an event loop."""
    if not asyncio._get_running_loop():
        return function()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def _loop() -> asyncio.AbstractEventLoop:
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            loop.set_default_executor(_Threads(_MOST_THREADS))
            thread = threading.Thread(target=_serve, args=[loop], name="async", daemon=True)
            with scopes.entering(None):  # It belongs to no step.
                contextvars.Context().run(thread.start)
        return _loops[os.getpid()]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # From a task that a body started.
            loop.run_forever()
