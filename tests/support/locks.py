import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.racing import elsewhere
from workflows.store.locking import locked


@contextmanager
def held(run):
    """Hold the run's lock on another connection. It gives way to a wait that has no limit."""
    is_held, is_done = threading.Event(), threading.Event()

    def hold():
        with locked(run.pk):
            is_held.set()
            assert is_done.wait(10), "Something went on waiting for the lock."

    with ThreadPoolExecutor(1) as thread:
        holding = thread.submit(elsewhere, hold)
        assert is_held.wait(60)
        try:
            yield
        finally:
            is_done.set()
            holding.result()
