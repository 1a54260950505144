"""Checking a whole journal without working out again the seals that this process has checked.

Every resume reads all of the journal. An event that is just as it was when it was checked is as
sound as it was then, and comparing the two costs a small part of checking it.
"""

import threading
from dataclasses import replace
from typing import NamedTuple

from workflows.keys import secret_keys
from workflows.models import Run

from .chain import Chain, StoredEvent, require_sealed

_FEWEST_EVENTS = 16  # A shorter journal is not worth keeping.
_MOST_KEPT = 8 * 2**20  # Bytes, roughly, of all runs together.
_BYTES_AN_EVENT = 700  # Besides its position, step path and data.


class _Checked(NamedTuple):
    events: list[StoredEvent]
    chain: Chain  # At the last of them.
    keys: list[str]  # Those that the process had.
    size: int


_kept: dict[int, _Checked] = {}  # By run. The last used is last.
_lock = threading.Lock()


def chain_of(run: Run, events: list[StoredEvent]) -> Chain:
    """`events` begin at the first. Raises `Tampered` just as `Chain.follow` would."""
    with _lock:
        before = _kept.pop(run.pk, None)
    if before and _is_start_of(before, run, events):
        require_sealed(run, events[0])  # It vouches for the run's own columns.
        chain, size = replace(before.chain), before.size
    else:
        chain, size = Chain(), 0
    new = events[chain.length :]
    chain.follow(run, new)
    if len(events) >= _FEWEST_EVENTS:
        size += sum(_BYTES_AN_EVENT + len(e[2]) + len(e[3]) + len(e[4]) for e in new)
        _keep(run.pk, _Checked(events.copy(), replace(chain), secret_keys(), size))
    return chain


def _is_start_of(before: _Checked, run: Run, events: list[StoredEvent]) -> bool:
    length = before.chain.length
    is_reached = isinstance(run.event_count, int) and length <= run.event_count
    return is_reached and before.keys == secret_keys() and before.events == events[:length]


def _keep(run_pk: int, checked: _Checked) -> None:
    if checked.size > _MOST_KEPT:
        return
    with _lock:
        _kept[run_pk] = checked
        excess = sum(one.size for one in _kept.values()) - _MOST_KEPT
        while excess > 0:
            excess -= _kept.pop(next(iter(_kept))).size
