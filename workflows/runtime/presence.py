"""Whether the process that began a call is known to be alive, even if it is frozen.

A worker's supervisor holds a lock for each of its processes: an advisory lock on PostgreSQL, and a
byte of a file beside an SQLite database. Neither outlives the supervisor, and no runner does. A
pooler allows no such lock, and a restart of PostgreSQL drops it, so a fresh report counts as well.
"""

import fcntl
import os
import secrets
from collections.abc import Collection
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.utils import timezone

from workflows.models import Worker
from workflows.store import postgresql

_own_keys: dict[int, str] = {}  # By process ID, so that a fork does not inherit one.


def new_key() -> str:
    return f"{secrets.randbits(60):015x}"


def key() -> str:
    """What identifies this process."""
    return _own_keys.get(os.getpid()) or _own_keys.setdefault(os.getpid(), new_key())


def adopt(given: str) -> None:
    _own_keys[os.getpid()] = given


def recently() -> datetime:
    """A worker that has reported since then is alive."""
    return timezone.now() - timedelta(seconds=settings.COUNTERSIGN_LEASE_SECONDS / 2)


def is_alive(process: str) -> bool:
    """Just after a restart of PostgreSQL no worker has had time to report, so old reports count."""
    workers = Worker.objects.filter(Q() if _has_just_started() else Q(seen_at__gt=recently()))
    reports = workers.values_list("processes", flat=True)
    return is_locked(process) or any(p["key"] == process for report in reports for p in report)


def _has_just_started() -> bool:
    if connection.vendor != "postgresql":
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_postmaster_start_time() > %s", [recently()])
        return bool(cursor.fetchone()[0])


class Locks:
    """The locks of one supervisor."""

    def __init__(self) -> None:
        self._held: set[str] = set()
        self._session: object = None
        self._file = _open_file() if connection.vendor == "sqlite" else None

    def hold_only(self, processes: Collection[str]) -> None:
        if self._file is None:
            if not postgresql.owns_session():
                return
            if self._session is not connection.connection:
                self._session, self._held = connection.connection, set()
        for process in self._held ^ set(processes):
            if self._set(int(process, 16), process in processes):
                self._held ^= {process}

    def _set(self, number: int, locked: bool) -> bool:
        if self._file is None:
            return _ask("pg_try_advisory_lock" if locked else "pg_advisory_unlock", number)
        return _try_byte(self._file, fcntl.LOCK_EX if locked else fcntl.LOCK_UN, number)


def is_locked(process: str) -> bool:
    if connection.vendor == "postgresql":
        return not _ask("pg_try_advisory_xact_lock_shared", int(process, 16))
    file = _open_file()
    try:
        return not _try_byte(file, fcntl.LOCK_SH, int(process, 16))
    finally:
        os.close(file)


def _ask(function: str, number: int) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(%s::bigint)", [number])
        return bool(cursor.fetchone()[0])


def _open_file() -> int:
    database = Path(connection.settings_dict["NAME"]).resolve()
    return os.open(f"{database}.workers", os.O_RDWR | os.O_CREAT, 0o600)


def _try_byte(file: int, operation: int, offset: int) -> bool:
    try:
        fcntl.lockf(file, operation | fcntl.LOCK_NB * (operation != fcntl.LOCK_UN), 1, offset)
    except (BlockingIOError, PermissionError):
        return False
    return True
