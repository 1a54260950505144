"""Saving a transaction's first round trip, by presuming what it would have read.

The server checks each presumption before the writes that rest on it, and a wrong one undoes the
transaction with `Outdated`. That logs an error on the server, so presume only what rarely changes.
"""

from collections.abc import Sequence
from typing import Any

from .pipeline import OUTDATED
from .transactions import Read, execute

_MOST_REMEMBERED = 1_000

_last_seen: dict[tuple[object, ...], Any] = {}


def presume(condition: str, values: Sequence[object]) -> None:
    """Plain SQL has no way to raise an error but to cause one."""
    execute(f"SELECT (CASE WHEN {condition} THEN '0' ELSE '{OUTDATED}' END)::int", values)


class Steady(Read[Any]):
    """A read of one value, or None, that can be presumed to be as this process last saw it."""

    def __init__(self, statement: str, values: Sequence[object]) -> None:
        super().__init__(statement, values, lambda rows: rows[0][0] if rows else None)
        self._key = (statement, *values)

    def get(self) -> Any:
        if len(_last_seen) >= _MOST_REMEMBERED:
            _last_seen.clear()
        value = _last_seen[self._key] = super().get()
        return value

    def was_seen(self) -> bool:
        return self._key in _last_seen

    def presume(self) -> None:
        (statement, values), value = self.statement, _last_seen.get(self._key)
        presume(f"({statement}) IS NOT DISTINCT FROM %s", [*values, value])
        self.rows = [(value,)]
