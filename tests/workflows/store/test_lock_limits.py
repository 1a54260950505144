"""An executor gives up on a locked run, and a lost connection is always an OperationalError."""

import os
import socket
from contextlib import nullcontext, suppress

import pytest
from django.db import Error, OperationalError, connection

from approvals.runs import start_run
from tests.support.locks import held
from tests.support.processes import wait_for
from tests.support.racing import elsewhere
from workflows.db import transactions
from workflows.models import Run
from workflows.runtime import leases
from workflows.store import lock_limits, queries
from workflows.store.locking import Busy

pytestmark = pytest.mark.django_db(transaction=True)


def test_an_executor_gives_up_on_a_locked_run_and_can_try_again(world, monkeypatch):
    monkeypatch.setattr(queries, "EXECUTOR_WAIT_SECONDS", 0.02)
    run, _ = start_run(world.define(lambda: None), {}, actor=world.requester)
    event = (run, "clock_read", "0", "[]", "{}")
    # On SQLite every run waits for the one lock, so an executor has no limit of its own.
    with lock_limits.waiting_at_most(0.02) if connection.vendor == "sqlite" else nullcontext():
        with held(run):
            assert leases.claim(run.pk) is None
        lease = leases.claim(run.pk)[1]
        with held(run):
            with pytest.raises(Busy), lease.fenced():
                pass
            with pytest.raises(Busy):
                lease.append(*event, is_call=False)
    assert lease.append(*event, is_call=False) and run.event_count == 2


def after_a_caught_error():
    with suppress(Error):
        transactions.query("SELECT 1", ())
    Run.objects.count()


if connection.vendor == "postgresql":

    @pytest.mark.parametrize("how", ["terminated", "timed out", "socket closed"])
    @pytest.mark.parametrize(
        "then",
        [lambda: transactions.query("SELECT 'new'", ()), Run.objects.count, after_a_caught_error],
        ids=["prepare", "orm", "caught"],
    )
    def test_a_lost_connection_is_an_operational_error(how, then):
        with pytest.raises(OperationalError), transactions.transaction():
            [(pid,)] = transactions.query("SELECT pg_backend_pid()", ())
            if how == "terminated":
                elsewhere(lambda: transactions.query("SELECT pg_terminate_backend(%s)", [pid]))
            elif how == "timed out":
                transactions.query("SET LOCAL idle_in_transaction_session_timeout = 1", ())
            else:
                with socket.socket(fileno=os.dup(connection.connection.fileno())) as ours:
                    ours.shutdown(socket.SHUT_RDWR)
            alive = "SELECT 1 FROM pg_stat_activity WHERE pid = %s"
            wait_for(lambda: not elsewhere(lambda: transactions.query(alive, [pid])))
            then()
        assert Run.objects.count() == 0
