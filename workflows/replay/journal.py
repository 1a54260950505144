"""A run's journal as replay reads it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from workflows import limits, positions
from workflows.models import Event, Suspension
from workflows.validation.values import Json, decode, encode

from .chain import Chain, StoredEvent
from .event_counts import EventCounts

Type = Event.Type

# A call that was held has not begun, so replay meets it as new. The rest change no outcome.
_NOT_REPLAYED = {
    *(Type.CALL_HELD.value, Type.CALL_RELEASED.value, Type.CALL_REPEATED.value),
    *(Type.CALL_UNKNOWN.value, Type.CALL_ENDED_LATE.value, Type.CALL_CONTRADICTED.value),
}
_REQUESTED, _ENDED = Type.SUSPENSION_REQUEST.value, Type.SUSPENSION_ENDED.value


class Entry(NamedTuple):
    seq: int
    type: str
    text: str

    def data(self) -> dict[str, Json]:
        """A new copy each time, so that workflow code cannot alter what replay holds."""
        data: dict[str, Json] = decode(self.text)
        return data


class Journal:
    """A snapshot. A suspension that ends after it was read sets the run's `needs_replay`."""

    def __init__(self, rows: list[StoredEvent], chain: Chain) -> None:
        self.chain = chain  # It has checked the rows, as far as `read_to`.
        self.started: dict[str, Json] = {}  # The data of `run_started`.
        # Each patch that the pass has asked about, with whether it applies.
        self.patches: set[tuple[str, bool]] = set()
        # How many descendants the run's root has, once a new child has needed to know.
        self.family_size: int | None = None
        # Positions whose failure an operator's retry set aside.
        self.reopened: set[str] = set()
        self.resumed_at = 0  # The sequence of an operator's latest resume.
        # In a partial pass, the forks at which only the woken branches are read and run.
        self.forks: set[str] = set()
        # By fork and branch name, the latest wait to end since the branch may last have run.
        self.woken: dict[str, dict[str, int]] = {}
        # The names, by fork, of the woken branches whose rows it has read.
        self.picked: dict[str, set[str]] = {}
        # By each of `forks`, how many events each branch has, whether or not they were read.
        self.counts: dict[str, EventCounts] = {}
        self.replace(rows)

        # The last event that it had read when the pass began, and that it has read by now.
        self.began_at = self.read_to = rows[-1][0] if rows else 0
        # These count the whole journal, with what the pass has added.
        self.length, self.size = self.read_to, sum(map(_size, rows))
        types = [row[1] for row in rows]
        self.open_suspensions = types.count(_REQUESTED) - types.count(_ENDED)

    @property
    def input(self) -> Json:
        return self.started.get("withDefaults", self.started.get("input"))

    def replace(self, rows: list[StoredEvent]) -> None:
        """Have replay find these rows, and no others."""
        self._positions: list[str] = []
        self._at: dict[str, list[Entry]] = defaultdict(list)
        # The positions of the calls that were held as repeats, and that nobody has released.
        self.held_repeats: set[str] = set()
        self.held_calls: set[str] = set()  # Those of all that were ever held, for any reason.
        # How many suspensions each step path (as JSON text) has had.
        self.suspensions_on = Counter(row[3] for row in rows if row[1] == _REQUESTED)
        self._index(rows)

    def extend(self, rows: list[StoredEvent], woken_after: int = 0) -> None:
        """Add the rows that follow `read_to`. The executor has counted those that it wrote."""
        self._index(rows)
        for row in rows:
            seq, type, position, _, text = row[:5]
            for fork, name in positions.forks(position) if self.counts else ():
                if (counted := self.counts.get(fork)) is not None and seq > self.read_to:
                    counted.add_one(name)
            is_news = type == _ENDED and seq > woken_after
            if is_news and decode(text)["outcome"] != Suspension.State.WITHDRAWN:
                for fork, name in positions.forks(position):
                    self.woken.setdefault(fork, {})[name] = seq
                if seq > self.read_to:
                    self.open_suspensions -= 1
                    self.size += _size(row)
        if rows:
            self.length = self.read_to = rows[-1][0]

    def _index(self, rows: list[StoredEvent]) -> None:
        self._positions += [row[2] for row in rows]
        for seq, type, position, _, text, _, _, _ in rows:
            if position and type not in _NOT_REPLAYED:
                self._at[position].append(Entry(seq, type, text))
            elif type == Type.CALL_HELD:
                self.held_calls.add(position)
                if "contradictions" in decode(text):
                    self.held_repeats.add(position)
            elif type == Type.CALL_RELEASED:
                self.held_repeats.discard(position)
            elif type == Type.RUN_STARTED:
                self.started = decode(text)
            elif type == Type.RUN_RESUMED:
                self.resumed_at = max(self.resumed_at, seq)
            elif type == Type.RUN_RETRIED:
                self.reopened.update(decode(text)["reopened"])

    def counts_at(self, forks: Collection[str]) -> dict[str, EventCounts]:
        """A fork that has no counts yet was read whole."""
        counted = {fork: Counter[str]() for fork in forks if fork not in self.counts}
        for position in self._positions if counted else ():
            for fork, name in positions.forks(position):
                if fork in counted:
                    counted[fork][name] += 1
        return {fork: self.counts.get(fork) or EventCounts.of(counted[fork]) for fork in forks}

    def count(self, position: str, step_path: list[str], data: dict[str, Json]) -> None:
        """Add an event that this pass writes to `size`."""
        self.size += len(encode([position, step_path, data]).encode(errors="replace"))

    def why_full(self, under_way: int) -> str:
        """Empty if something new may begin. What has begun can always record its end."""
        # Room is left for the ends of the open suspensions, of this call and of the run.
        if self.length + self.open_suspensions + under_way + 3 > limits.EVENTS:
            return f"The run reached the limit of {limits.EVENTS:,} events."
        if self.size > limits.JOURNAL_BYTES:
            return (
                f"The run's journal is past the limit of {limits.JOURNAL_BYTES:,} bytes. "
                "Keep large data in files, or divide the work among several runs."
            )
        return ""

    def at(self, position: str) -> list[Entry]:
        """What happened at `position`: how a call began and then, if it has, how it ended."""
        return self._at.get(position, [])

    def text(self) -> str:
        """All that was recorded at any position."""
        return "".join(entry.text for entries in self._at.values() for entry in entries)

    def past_reopened(self, position: str) -> str:
        while position in self.reopened:
            position = positions.reopened(position)
        return position


def _size(row: StoredEvent) -> int:
    return len((row[2] + row[3] + row[4]).encode())
