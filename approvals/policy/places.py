"""Which of a rule's places its voters fill. One person fills one place, in whatever order."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache

from approvals.names import fold_all


@dataclass(frozen=True)
class Place:
    """`count` people, each from any of `groups`. With no groups, anyone will do."""

    count: int
    groups: tuple[str, ...] = ()

    @cached_property
    def folded(self) -> frozenset[str]:
        return frozenset(fold_all(self.groups))

    def takes(self, groups: Set[str]) -> bool:
        """Whether someone in these folded groups may fill it."""
        return not self.folded or not self.folded.isdisjoint(groups)


@dataclass(frozen=True)
class Filling:
    filled: tuple[tuple[int, ...], ...]  # For each place, the indexes of its voters.
    open: tuple[int, ...]  # For each place, how many more it needs.
    # Folded groups whose member would fill one more, if only by letting a voter move over.
    wanted: frozenset[str]
    wants_anyone: bool

    @property
    def is_met(self) -> bool:
        return not any(self.open)

    def helps(self, groups: Set[str]) -> bool:
        """Whether one more voter, in these folded groups, would leave fewer places open."""
        return self.wants_anyone or not self.wanted.isdisjoint(groups)


def fill(places: Sequence[Place], voters: Sequence[Set[str]]) -> Filling:
    """Seat as many voters as can be seated. Each voter is the set of their folded groups."""
    return _filling(tuple(places), tuple(map(frozenset, voters)))


@lru_cache(maxsize=256)  # Gate after gate has the same places, and voters from the same groups.
def _filling(places: tuple[Place, ...], voters: tuple[frozenset[str], ...]) -> Filling:
    fits = [[p for p, place in enumerate(places) if place.takes(groups)] for groups in voters]
    seated: list[list[int]] = [[] for _ in places]

    def seat(voter: int, tried: set[int]) -> bool:
        for p in fits[voter]:
            if len(seated[p]) < places[p].count:
                seated[p].append(voter)
                return True
        for p in fits[voter]:
            if p not in tried:
                tried.add(p)
                for other in seated[p]:
                    if seat(other, tried):
                        seated[p].remove(other)
                        seated[p].append(voter)
                        return True
        return False

    empty = sum(place.count for place in places)
    for voter in range(len(voters)):
        if empty and seat(voter, set()):
            empty -= 1
    still_open = [place.count - len(taken) for place, taken in zip(places, seated, strict=True)]
    useful = {p for p, count in enumerate(still_open) if count}
    while freed := {
        p
        for p, taken in enumerate(seated)
        if p not in useful and any(useful.intersection(fits[voter]) for voter in taken)
    }:
        useful |= freed
    return Filling(
        filled=tuple(tuple(sorted(taken)) for taken in seated),
        open=tuple(still_open),
        wanted=frozenset().union(*(places[p].folded for p in useful)),
        wants_anyone=any(not places[p].folded for p in useful),
    )
