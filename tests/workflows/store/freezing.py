"""A process that stops itself at an awkward moment: `python -m ... MOMENT RUN_PK`."""

import os
import signal
import sys

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
django.setup()

from django.db import connection  # noqa: E402
from django.utils import timezone  # noqa: E402

from approvals.accounts.changes import locked_accounts  # noqa: E402
from workflows.db.pipeline import Pipeline  # noqa: E402
from workflows.store import queries  # noqa: E402
from workflows.store.locking import locked  # noqa: E402


def freeze():
    connection.connection.pgconn.flush()
    os.kill(os.getpid(), signal.SIGSTOP)


def idle(pk):
    with locked(pk):
        freeze()


def midway_through_a_pipeline(pk):
    with locked(pk):
        pgconn = connection.connection.pgconn
        pgconn.enter_pipeline_mode()
        pgconn.send_query_params(b"SELECT 1", [])
        pgconn.send_flush_request()
        freeze()


def not_reading(pk):
    with locked(pk):
        connection.connection.pgconn.send_query(b"SELECT repeat('x', 30000000)")
        freeze()


def changing_accounts(pk):
    with locked_accounts():
        freeze()


def claiming(pk):
    connection.ensure_connection()
    Pipeline._results = lambda _: freeze()
    queries.claim(pk, "frozen", timezone.now(), timezone.now().replace(year=9000), ["payment/99"])


globals()[sys.argv[1]](int(sys.argv[2]))
