"""Who brought a branch to where it is. They ask for its next gate, so they cannot decide it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from workflows.validation.values import Json


class Advancers(NamedTuple):
    # Who last advanced the branch, with the journal sequence at which each did.
    by: dict[str, int]
    # Those of them who only sent a gate back. A question frees them to decide its revision.
    sent_back: frozenset[str] = frozenset()
    # Whoever was barred from that gate.
    still_barred: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        """The last is `requestedBy`."""
        return sorted(self.by, key=self.by.__getitem__)

    @classmethod
    def of_decision(cls, deciders: Sequence[str], seq: int) -> Self:
        return cls(dict.fromkeys(deciders, seq))

    @classmethod
    def of_sending_back(cls, reviewers: Sequence[str], barred: Sequence[str], seq: int) -> Self:
        return cls(dict.fromkeys(reviewers, seq), frozenset(reviewers), frozenset(barred))

    def after_answer(self, answerer: str, seq: int) -> Self:
        kept = {name: at for name, at in self.by.items() if name not in self.sent_back}
        return self._replace(by=kept | {answerer: seq}, sent_back=frozenset())

    def after_join(self, branches: Sequence[Self]) -> Self:
        """Called on what the branches began with. A question in any of them frees for them all."""
        undecided = (one for one in branches if one.still_barred == self.still_barred)
        freed = {(name, self.by[name]) for one in undecided for name in self.sent_back - {*one.by}}
        left = ({n: at for n, at in one.by.items() if (n, at) not in freed} for one in branches)
        return self.joined([one._replace(by=by) for one, by in zip(branches, left, strict=True)])

    @classmethod
    def joined(cls, branches: Sequence[Self]) -> Self:
        """Everyone who last advanced any of the branches, in the order in which they did."""
        entries = [entry for branch in branches for entry in branch.by.items()]
        by: dict[str, int] = {}
        for name, seq in sorted(entries, key=lambda entry: entry[1]):
            by.pop(name, None)
            by[name] = seq
        did_more = {name for one in branches for name in one.by if name not in one.sent_back}
        still_barred = frozenset(name for branch in branches for name in branch.still_barred)
        return cls(by, frozenset(by.keys() - did_more), still_barred)

    def to_json(self) -> dict[str, Json]:
        """For another run, whose journal has its own sequence."""
        return {
            "by": self.names,
            "sentBack": sorted(self.sent_back),
            "stillBarred": sorted(self.still_barred),
        }

    def handed_back(self) -> dict[str, Json]:
        """What a child gives its parent: nothing, if it has only those that it began with."""
        return self.to_json() if any(self.by.values()) else {}

    @classmethod
    def from_json(cls, data: dict[str, Json], seq: int) -> Self:
        by = dict.fromkeys(data["by"], seq)
        return cls(by, frozenset(data.get("sentBack", ())), frozenset(data.get("stillBarred", ())))
