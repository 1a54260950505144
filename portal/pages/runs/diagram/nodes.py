"""What a run's diagram is made of: lanes of nodes, where a fork holds further lanes."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from workflows.models import Suspension


class State(StrEnum):
    """In the order in which they deserve room in a diagram that cannot show everything."""

    FAILED = "failed"
    WAITING = "waiting"
    UNDER_WAY = "under-way"
    UNFINISHED = "unfinished"
    SENT_BACK = "sent-back"
    WITHDRAWN = "withdrawn"
    UNKNOWN = "unknown"
    DONE = "done"

    @property
    def words(self) -> str:
        return _STATE_WORDS.get(self, self.replace("-", " "))


_STATE_WORDS = {"failed": "stopped", "unfinished": "not finished", "unknown": "end not recorded"}
_OF_SUSPENSION = {
    Suspension.State.OPEN: State.WAITING,
    Suspension.State.ANSWERED: State.DONE,
    Suspension.State.FIRED: State.DONE,
    Suspension.State.SENT_BACK: State.SENT_BACK,
    Suspension.State.REJECTED: State.FAILED,
    Suspension.State.EXPIRED: State.FAILED,
    Suspension.State.FAILED: State.FAILED,
    Suspension.State.WITHDRAWN: State.WITHDRAWN,
}


@dataclass(slots=True, eq=False)
class Node:
    """Built bare for the whole run. Only the nodes that are shown get their words."""

    kind: str
    state: State = State.DONE
    # Where its words come from: the journal, a suspension or the audit.
    events: list[int] = field(default_factory=list)
    suspension_id: str = ""
    audit_seq: int = 0
    # For a wait that has ended: as much of that event's data as an excerpt holds.
    ending: dict[str, Any] = field(default_factory=dict)

    label: str = ""
    name: str = ""
    outcome: str = ""
    note: str = ""
    value: str = ""
    at: datetime | None = None
    due: datetime | None = None
    due_words: str = ""
    link: str = ""


@dataclass(slots=True, eq=False)
class Lane:
    name: str
    # How the address of its own page names it, and what it lies within.
    part: str
    parent: "Fork | None" = None
    members: "list[Node | Fork]" = field(default_factory=list)
    state: State = State.DONE
    # What it raised, where none of its nodes says so.
    error: str = ""

    def state_without_end(self, otherwise: State) -> State:
        """With no record of its end, a branch stands at its last node only if that holds it."""
        last = self.members[-1].state if self.members else otherwise
        return last if last in (State.WAITING, State.UNDER_WAY, State.WITHDRAWN) else otherwise


@dataclass(slots=True, eq=False)
class Fork:
    part: str
    parent: Lane
    members: list[Lane] = field(default_factory=list)
    state: State = State.DONE
    kind = "fork"

    @property
    def tally(self) -> list[tuple[State, int]]:
        counts = Counter(lane.state for lane in self.members)
        return [(state, counts[state]) for state in State if counts[state]]

    def state_of_branches(self) -> State:
        """It is not over while any branch waits, whatever became of the others."""
        states = {lane.state for lane in self.members}
        ranked = (State.WAITING, State.UNDER_WAY, *State)
        return next((state for state in ranked if state in states), State.DONE)


class Diagram:
    def __init__(self) -> None:
        self.main = Lane("main", "main")
        self.forks: list[Fork] = []  # A fork comes after the one that it lies within.
        self.parts: dict[str, Lane | Fork] = {"main": self.main}

    def fork(self, lane: Lane, names: list[str]) -> Fork:
        fork = Fork(str(len(self.forks) + 1), lane)
        fork.members = [Lane(name, f"{fork.part}-{n}", fork) for n, name in enumerate(names, 1)]
        self.parts[fork.part] = fork
        self.parts.update((branch.part, branch) for branch in fork.members)
        self.forks.append(fork)
        lane.members.append(fork)
        return fork


def state_of_suspension(state: str, kind: str, is_outside: bool) -> State:
    if is_outside and kind == Suspension.Kind.TIMER and state == Suspension.State.WITHDRAWN:
        return State.DONE  # An outside engine ends a timer by no longer listing it.
    return _OF_SUSPENSION[Suspension.State(state)]
