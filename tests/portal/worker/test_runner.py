"""A runner's threads, with real pipes."""

import threading

from portal.worker import runner
from portal.worker.forking import Pipe
from tests.support.processes import wait_for


def test_a_thread_that_could_not_start_does_not_limit_later_runs(monkeypatch):
    orders = Pipe(runner.ORDER, drops_when_full=True)
    reports = Pipe(runner.REPORT, drops_when_full=False)
    began, released = [], threading.Event()
    monkeypatch.setattr(runner, "execute", lambda pk, _: (began.append(pk), released.wait()))
    runner._start(runner.Runner(orders, reports)._serve)

    def refuse(_):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(runner, "_start", refuse)
        orders.send(runner.EXECUTE, 1, b"")
        assert reports.receive(1)[0][0] == runner.DONE
    try:
        for pk in (2, 3, 4):
            orders.send(runner.EXECUTE, pk, b"")
        wait_for(lambda: sorted(began) == [2, 3, 4], "three runs at once", seconds=10)
    finally:
        released.set()
