"""The grammar of a position, which says where in a run a durable call was made.

    position = call ["#" attempt] ["/backoff" | "/join" | "/end" | "/patch"] {"~"}
    call     = branch index
    branch   = "" | call "/" name "/"        The name is a JSON string.

`2/"legal"/0` is the first call in the branch `legal` of the third call. Each `~` stands for an
operator's retry. Positions are stored, and suspension IDs and idempotency keys are derived from
them, so their spelling can never change.
"""

import json
import re
from typing import NamedTuple

from workflows.validation.values import encode

_LEVEL = re.compile(r'\d+/("(?:[^"\\]|\\.)*")/')
_AFTER_BRANCH = re.compile(r"(\d+)(?:#(\d+))?(?:/(backoff|join|end|patch))?(~*)")


class Position(NamedTuple):
    branch: str
    call: str
    attempt: int
    part: str
    reopenings: int


def parse(position: str) -> Position:
    branch = branch_of(position)
    if not (found := _AFTER_BRANCH.fullmatch(position, len(branch))):
        raise ValueError(f"{position!r} is not a position.")
    return Position(branch, branch + found[1], int(found[2] or 0), found[3] or "", len(found[4]))


def call(branch: str, index: int) -> str:
    return f"{branch}{index}"


def attempt(call: str, number: int | str) -> str:
    """A step's attempt after its first. They all begin with `attempt(call, "")`."""
    return f"{call}#{number}"


def backoff(attempt: str) -> str:
    """The timer that follows a failed attempt."""
    return f"{attempt}/backoff"


def join(call: str) -> str:
    return f"{call}/join"


def end(next_call: str, join: str) -> str:
    """Where a branch's end is recorded, anew each time that its join is reopened."""
    return reopened(f"{next_call}/end", parse(join).reopenings)


def patch(next_call: str) -> str:
    """Where the patches are recorded that a branch applied just before that call."""
    return f"{next_call}/patch"


def reopened(position: str, times: int = 1) -> str:
    return position + "~" * times


def first(position: str) -> str:
    """Before any retry reopened it."""
    return position.rstrip("~")


def branch(call: str, name: str) -> str:
    """How every position begins in one branch of the `parallel` at `call`."""
    return f"{call}/{encode(name)}/"


def any_branch(call: str) -> str:
    """How every position begins in all of its branches, and no other position does."""
    return f'{call}/"'


def forks(position: str) -> list[tuple[str, str]]:
    """For each enclosing `parallel`: its own position, and the name of the branch."""
    found = _LEVEL.finditer(position)
    return [(position[: level.start(1) - 1], json.loads(level[1])) for level in found]


def branch_of(position: str) -> str:
    prefix, quote, _ = position.rpartition('"/')  # Branch names are quoted, and nothing else is.
    return prefix + quote


def branch_names(branch: str) -> list[str]:
    return [json.loads(name) for name in _LEVEL.findall(branch)]


def levels(branch: str) -> list[tuple[str, str]]:
    """For each enclosing `parallel`: how all its branches begin, and how this one's does."""
    return [(branch[: level.start(1)], branch[: level.end()]) for level in _LEVEL.finditer(branch)]
