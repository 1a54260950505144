"""What the model keeps of waits, calls and branches."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Advance(NamedTuple):
    turn: int
    only_sent_back: bool = False


@dataclass
class Family:
    """What a run shares with its children. No two of their statements have the same label."""

    starter: str
    now: int = 0
    turn: int = 0
    runs: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    calls: list = field(default_factory=list)

    def advance(self, only_sent_back=False):
        self.turn += 1
        return Advance(self.turn, only_sent_back)

    def waits(self, kind, *states):
        every = (wait for run in self.runs for wait in run.waits if wait.kind == kind)
        return [wait for wait in every if not states or wait.state in states]


@dataclass(eq=False)
class Wait:
    run: Any
    kind: str
    label: str
    path: tuple
    resume_count: int
    opened: int
    due: int | None
    state: str = "open"
    ended_by: dict = field(default_factory=dict)  # Whoever advanced the run by ending it.
    still_barred: frozenset = frozenset()  # What it leaves for the branch's next gate.
    value: Any = None
    # A gate's.
    requester: str = ""
    barred: frozenset = frozenset()
    quorum: int = 0
    calls: int = 0
    revisable: bool = False
    votes: list = field(default_factory=list)
    retired: bool = False
    spent: Counter = field(default_factory=Counter)
    # A question's, a callback's and a child's.
    asked: tuple = ()
    name: str = ""
    child: Any = None


@dataclass(eq=False)
class Callback:
    name: str
    key: str
    value: Any
    fits: bool
    state: str = "early"


@dataclass(eq=False)
class Call:
    """One that stalls its run."""

    gate: Wait
    is_running: bool = False
    is_held: bool = False
    outcome: str | None = None


@dataclass
class Branch:
    path: tuple
    advanced_by: dict  # Each person's `Advance`.
    still_barred: frozenset = frozenset()
    gate: Wait | None = None
    forks: list = field(default_factory=list)

    def join(self):
        """Everyone behind any of its branches is behind it. The latest of each person counts."""
        for fork in self.forks:
            fork.join()
        if forks := self.forks:
            undecided = [fork for fork in forks if fork.still_barred == self.still_barred]
            freed = {  # By a question in any of them.
                (person, how)
                for person, how in self.advanced_by.items()
                if how.only_sent_back and any(person not in fork.advanced_by for fork in undecided)
            }
            self.advanced_by = merged(dict(fork.advanced_by.items() - freed) for fork in forks)
            self.still_barred = frozenset().union(*(fork.still_barred for fork in forks))
            self.forks = []


def merged(several):
    found = {}
    for person, advance in sorted(
        (item for each in several for item in each.items()), key=lambda item: item[1]
    ):
        only_sent_back = advance.only_sent_back and found.get(person, advance).only_sent_back
        found[person] = Advance(advance.turn, only_sent_back)
    return found


def in_turn(advanced_by):
    return sorted(advanced_by, key=advanced_by.get)
