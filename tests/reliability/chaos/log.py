"""The file in which steps, connectors and faults note what they do. It is also the bank's books."""

import json
import os
import secrets
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial


def write(path, id, **facts):
    """One write a line, so that no kill or other process can split it."""
    with open(path, "ab", buffering=0) as file:
        file.write(json.dumps([id, facts]).encode() + b"\n")


@contextmanager
def body(kind, name, key, arguments):
    """Yields a function that notes more about it. Only a ValueError is a plain failure."""
    note = partial(write, os.environ["CHAOS_LOG"], secrets.token_hex(8))
    where = {"worker": os.getpgid(0), "pid": os.getpid()}
    note(kind=kind, name=name, key=key, arguments=arguments, began=time.time(), **where)
    outcome = "lost"
    try:
        yield note
        outcome = "done"
    except ValueError:
        outcome = "failed"
        raise
    finally:
        note(ended=time.time(), outcome=outcome)


@contextmanager
def fault(path, kind, target=None):
    id, start = secrets.token_hex(8), time.time()
    write(path, id, fault=kind, target=target, start=start, end=start)
    try:
        yield
    finally:
        write(path, id, end=time.time())


class Reader:
    def __init__(self, path):
        self._path, self._read_to, self._lock = path, 0, threading.Lock()
        self._entries, self._of_run = {}, defaultdict(list)

    def entries(self, run=None):
        """Each body and fault, or one run's bodies, with all that has been noted so far."""
        with self._lock, open(self._path, "rb") as file:
            file.seek(self._read_to)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read_to += len(line)
                id, facts = json.loads(line)
                self._entries.setdefault(id, {}).update(facts)
                if "arguments" in facts:
                    self._of_run[facts["arguments"]["run"]].append(self._entries[id])
            return list(self._of_run[run] if run else self._entries.values())

    def is_about_to_pay(self, worker):
        """Whether that worker has just asked for a payment that the bank will take time over."""
        return any(
            (entry.get("kind"), entry.get("worker")) == ("call", worker)
            and entry["arguments"]["fate"] in ("slow", "late")
            and entry["began"] > time.time() - 0.5
            for entry in self.entries()[-200:]
        )
