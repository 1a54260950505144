"""The bodies that a process is running, on a board in memory that its supervisor shares.

So the supervisor can name a step that holds the GIL, and posting one costs no message or write.
"""

import mmap
import struct
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from django.conf import settings

STEP, CALL, WORKFLOW = KINDS = "step", "call", "workflow"

_PLACES = 4_096
_ENTRY = struct.Struct("qddB?230p")
# How many leases' lengths a body gets to end by itself once nothing waits for it.
_LAST_CHANCE = {STEP: 2, CALL: 10, WORKFLOW: 0.2}


class Entry(NamedTuple):
    run_pk: int
    since: float
    # From when its process may be ended over it, or 0 for never.
    give_up_at: float
    kind: str
    abandoned: bool
    name: str

    def is_hopeless(self, needs_room: bool) -> bool:
        """Whether its process may be ended over it.

        A cancelled run's call has no time limit, unless its process keeps another from retiring.
        """
        if self.abandoned and (self.kind != CALL or (needs_room and self._is_old)):
            return True
        return self.is_overdue

    @property
    def is_overdue(self) -> bool:
        return 0 < self.give_up_at < time.time()

    @property
    def _is_old(self) -> bool:
        return self.since + _last_chance(self.kind) < time.time()


class Board:
    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, _PLACES * _ENTRY.size)
        self._taken = mmap.mmap(-1, _PLACES)
        self._free = list(reversed(range(_PLACES)))

    def entries(self) -> list[Entry]:
        found, place = [], -1
        while (place := self._taken.find(b"\1", place + 1)) >= 0:
            run_pk, since, give_up_at, kind, abandoned, name = _ENTRY.unpack_from(
                self.memory, place * _ENTRY.size
            )
            name = name.decode(errors="ignore")
            found.append(Entry(run_pk, since, give_up_at, KINDS[kind], abandoned, name))
        return found

    def post(self, entry: Entry, place: int | None = None) -> int | None:
        """Returns its place, or None if the board is full."""
        if place is None:
            try:
                place = self._free.pop()
            except IndexError:
                return None
        *start, kind, abandoned, name = entry
        packed = _ENTRY.pack(*start, KINDS.index(kind), abandoned, name.encode(errors="replace"))
        self.memory[place * _ENTRY.size : (place + 1) * _ENTRY.size] = packed
        self._taken[place] = 1
        return place

    def remove(self, place: int) -> None:
        self._taken[place] = 0
        self._free.append(place)


board: Board | None = None  # Only a worker's runner has one.


class Body:
    """A step, call or workflow function, from when it begins until it has really ended."""

    def __init__(self, run_pk: int, kind: str, name: str, timeout: float | None = None) -> None:
        self.kind = kind
        self._lock = threading.Lock()
        self._stops: list[Callable[[], object]] | None = []
        give_up_at = 0 if timeout is None else time.time() + timeout + _last_chance(kind)
        self._entry = Entry(run_pk, time.time(), give_up_at, kind, False, name)
        self._place = board.post(self._entry) if board else None

    def on_stop(self, stop: Callable[[], object]) -> None:
        """Say how some of its work can be stopped. `stop` must not block."""
        with self._lock:
            if self._stops is not None:
                return self._stops.append(stop)
        stop()

    def abandon(self) -> None:
        """Nothing waits for it any more. A call is left to finish, so that its outcome is known."""
        stop = self.kind == STEP
        with self._lock:
            if board and self._place is not None and not self._entry.abandoned:
                self._entry = self._entry._replace(abandoned=True)
                if self.kind != CALL:
                    give_up_at = time.time() + _last_chance(self.kind)
                    self._entry = self._entry._replace(give_up_at=give_up_at)
                board.post(self._entry, self._place)
            stops = (self._stops or []) if stop else []
            if stop:
                self._stops = None
        for each in stops:
            each()

    def await_record(self) -> None:
        """The call has returned. Nothing may end its process until its outcome is recorded."""
        with self._lock:
            if board and self._place is not None:
                self._entry = self._entry._replace(give_up_at=0, abandoned=False)
                board.post(self._entry, self._place)

    def end(self) -> None:
        with self._lock:
            if board and self._place is not None:
                board.remove(self._place)
            self._place, self._stops = None, []


def _last_chance(kind: str) -> float:
    return float(_LAST_CHANCE[kind] * settings.COUNTERSIGN_LEASE_SECONDS)
