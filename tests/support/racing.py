import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from workflows.errors import CountersignError


def race(*calls):
    """Make the calls together, each on its own connection. A refusal is that call's outcome."""
    start = threading.Barrier(len(calls))

    def run(call):
        try:
            connection.ensure_connection()
            start.wait()
            return call()
        except CountersignError as refusal:
            return refusal
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(run, calls))


def elsewhere(call):
    """Make one call on another connection, as another process would."""
    return race(call)[0]
