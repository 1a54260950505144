import os
import threading

import pytest

from approvals.sdk import connector
from workflows.runtime import presence
from workflows.sdk import StepFailed, idempotency_key, suspend_for, workspace


class SlowBank:
    """Its first call outlasts the connector's timeout, and goes on until `answer` is called."""

    def __init__(self, **options):
        self.keys, self.declines_repeats = [], False
        self._began, self._answered = threading.Event(), threading.Event()
        self._thread = self._error = None

        @connector("wire", timeout=0.2, **options)
        def wire(amount):
            self.keys.append(idempotency_key())
            if len(self.keys) > 1:
                if self.declines_repeats:
                    raise ValueError("declined")
                return "wired again"
            self._thread = threading.current_thread()
            self._began.set()
            self._answered.wait()
            workspace.write("receipt.txt", "paid")
            if self._error:
                raise self._error
            return "wired"

        def transfer(amount: int = 10):
            """Asks again for as long as the call fails."""
            while True:
                suspend_for({}, connectors=[wire.call(amount)])
                try:
                    return wire(amount)
                except StepFailed:
                    continue

        self.wire, self.transfer = wire, transfer

    def answer(self, error=None):
        """Returns once the worker has recorded it."""
        assert self._began.wait(60)
        self._error = error
        self._answered.set()
        self._thread.join()


@pytest.fixture
def slow_bank(world):
    banks = []

    def make(**options):
        banks.append(SlowBank(**options))
        return banks[-1]

    yield make
    for bank in banks:
        if bank.keys:
            bank.answer()


@pytest.fixture
def elsewhere(monkeypatch):
    """Call it to become another process, which does not know that this one is alive."""
    return lambda: monkeypatch.setitem(presence._own_keys, os.getpid(), presence.new_key())
