"""Numbered places that a worker's processes share. Those of a process that dies are free again."""

import fcntl
import mmap
import os
import struct
import tempfile
import time

# Of the processes that wait, the one with the fewest places: its ID, how many, and when it asked.
_REQUEST = struct.Struct("qqd")
_REQUEST_LASTS_SECONDS = 0.25


class Places:
    """Each is a lock on one byte of a file. Make this before the processes are forked."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._request = mmap.mmap(-1, _REQUEST.size)
        self._own: set[int] = set()
        os.register_at_fork(after_in_child=self._own.clear)

    def take(self, numbers: range) -> int | None:
        for number in numbers:
            if number not in self._own:
                try:
                    fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
                except (BlockingIOError, PermissionError):
                    continue
                self._own.add(number)
                return number
        return None

    def free(self, number: int) -> None:
        self._own.discard(number)
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, number)

    def ask_for_more(self) -> None:
        """Repeat this while waiting, or a process that always has work would keep every place."""
        if not self.another_needs_more():
            _REQUEST.pack_into(self._request, 0, os.getpid(), len(self._own), time.monotonic())

    def another_needs_more(self) -> bool:
        """Whether a process that has fewer places than this one is waiting."""
        pid, count, asked_at = _REQUEST.unpack(self._request)
        is_fresh = time.monotonic() - asked_at < _REQUEST_LASTS_SECONDS
        return bool(is_fresh and pid != os.getpid() and count < len(self._own))

    def should_give_one_up(self) -> bool:
        """Not if the two would only swap their counts, unless the other has none."""
        count = _REQUEST.unpack(self._request)[1]
        return self.another_needs_more() and (count == 0 or count + 1 < len(self._own))
