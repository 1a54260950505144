"""The journal's chain. Each event has a seal, and the run's row has a head that covers them all.

Writing extends whatever head the row has, and checks nothing. So no later write can make an edit
good, and putting the true record back does. No earlier head is stored anywhere, and none can be
worked out without the key, so cutting events off the end shows too.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from workflows import seals
from workflows.errors import Tampered
from workflows.keys import Key
from workflows.models import EMPTY_WORKSPACE, Run

# seq, type, position, step_path, data, workspace_root, at, seal. The JSON is text.
StoredEvent = tuple[int, str, str, str, str, str, datetime, str]


@dataclass(slots=True)
class Chain:
    """A journal as far as one of its events. `root` is the workspace's at that event."""

    length: int = 0
    root: str = EMPTY_WORKSPACE
    head: str = ""
    link: str = ""  # The head is its seal.

    @classmethod
    def of(cls, run: Run) -> Self:
        """As the run's row has it, true or not."""
        return cls(run.event_count, run.workspace_root, run.journal_head)

    def is_at(self, run: Run) -> bool:
        stored = run.event_count, run.workspace_root, run.journal_head
        return (self.length, self.root, self.head) == stored

    def append(
        self, run: Run, type: str, position: str, step_path: str, data: str, at: datetime
    ) -> StoredEvent:
        """Seal the run's next event, and move its row on to it. The caller stores both."""
        event = (self.length + 1, type, position, step_path, data, run.workspace_root, at)
        key = seals.current_key()
        sealed = (*event, seals.make(seals.of_event(run, event), key))
        self._link(sealed, key)
        run.event_count, run.journal_head = self.length, self.head
        return sealed

    def follow(self, run: Run, events: Iterable[StoredEvent], *, to_end: bool = True) -> None:
        """Check the events that come next, or raise `Tampered`.

        With `to_end`, they must lead to the head in `run`. Others may have been written since.
        """
        # Anyone can write the head of an empty journal, so it vouches for nothing.
        key, has_met_head = seals.current_key(), not to_end or (self.length > 0 and self.is_at(run))
        for event in events:
            if event[0] != self.length + 1:
                raise _removed(self.length + 1)
            key = require_sealed(run, event, key)
            self._link(event, key)
            if self.length == run.event_count:
                has_met_head |= self.is_at(run)
        if has_met_head and self.length:
            return
        if not self.length or (isinstance(run.event_count, int) and self.length < run.event_count):
            raise _removed(self.length + 1)
        raise Tampered("The journal's end was cut off, or the run's workspace was put back.")

    def to_json(self) -> list[object]:
        """Without the head, which would let someone cut the journal off here."""
        return [self.length, self.root, self.link]

    @classmethod
    def from_json(cls, length: int, root: str, link: str) -> Self:
        key = seals.key_of(link)
        return cls(length, root, seals.make(link, key), link)

    def _link(self, event: StoredEvent, key: Key) -> None:
        """It covers the root that the run's row had before the event, which must be the last's."""
        linked = hashlib.sha256(f"{self.head} {self.root} {event[7]}".encode()).hexdigest()
        self.link = f"{key.id}:{linked}"[: seals.LENGTH]
        self.length, self.root, self.head = event[0], event[5], seals.make(self.link, key)


def require_sealed(run: Run, event: StoredEvent, likely: Key | None = None) -> Key:
    """Returns the key that sealed it."""
    key = seals.key_of(event[7], likely)
    try:
        if key and seals.make(seals.of_event(run, event), key) == event[7]:
            return key
    except TypeError:  # SQLite lets a column hold bytes.
        pass
    own = ", or the run's own record," if event[0] == 1 else ""
    raise seals.altered(f"Event {event[0]} of the journal{own}")


def _removed(seq: int) -> Tampered:
    return Tampered(f"Event {seq} of the journal was removed from the database.")
