"""Lets a stopping worker finish its current steps and hand the rest of each run back."""

import mmap
import threading

_flag = mmap.mmap(-1, 1)  # Shared memory, so that a worker's processes all see it.
_only_here = threading.Event()


def request() -> None:
    _flag[0] = 1


def request_of_this_process() -> None:
    _only_here.set()


def withdraw() -> None:
    _flag[0] = 0


def requested() -> bool:
    return bool(_flag[0]) or _only_here.is_set()
