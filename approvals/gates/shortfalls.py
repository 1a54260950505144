"""Whether enough people can decide one gate to fill all of its places.

A stand-in is never counted beforehand: whoever they could vote for can vote too, and the two are
one person. But one who has voted for another can no longer fill a place of their own. Someone who
has no passkey yet is counted, since they can add one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from approvals.access import Access, holders
from approvals.models import Approval
from approvals.names import fold
from approvals.passkeys import site
from approvals.policy.needs import Need, Progress
from approvals.policy.places import Filling, Place, fill
from approvals.policy.sentences import people as people_for

from .eligibility import RuledOut, permission_for, refusal


class Shortfall(NamedTuple):
    need: Need
    best: Filling  # If everyone who can were to approve.
    no_passkeys: str = ""  # Why nobody can use the passkey that it asks for.


class Reviewers:
    """The people who might decide some gates. Asking about a gate takes no query."""

    def __init__(self, people: list[Access]) -> None:
        self.people = people
        self._pools: dict[object, list[Access]] = {}

    def shortfalls(self, progress: Progress, ruled_out: RuledOut) -> list[Shortfall]:
        """A rule that the right answer would escape is left out."""
        found = []
        for need in (progress.own, *progress.rules):
            if need.passkey and not need.awaits_answer and site.why_unusable():
                return [Shortfall(need, fill([], []), site.why_unusable())]
            if need.is_met or need.awaits_answer:
                continue
            places = [filled.place for filled in need.places]
            # With this many for one place, some are left for it whoever else is seated.
            enough = sum(place.count for place in places)
            able = {
                one.account.pk: one.groups
                for place in places
                for one in islice(self._able(place, progress, ruled_out), enough)
            }
            best = fill(places, [*(set(one.groups) for one in progress.ballots), *able.values()])
            if not best.is_met:
                found.append(Shortfall(need, best))
        return found

    def why_too_few(self, progress: Progress, ruled_out: RuledOut) -> str:
        """Empty if there are enough."""
        return " ".join(_why(progress.approval, *s) for s in self.shortfalls(progress, ruled_out))

    def _able(self, place: Place, progress: Progress, ruled_out: RuledOut) -> Iterator[Access]:
        gate = progress.approval
        key = (permission := permission_for(gate)), gate.workflow_id, place.folded
        if key not in self._pools:  # So that few are asked about each gate.
            permitted = (one for one in self.people if one.may(permission, gate.workflow_id))
            self._pools[key] = [one for one in permitted if place.takes(one.groups)]
        spoken_for = {pk for vote in progress.votes for pk in vote.people}
        for one in self._pools[key]:
            if one.account.pk not in spoken_for and not refusal(one, gate, ruled_out):
                yield one


def reviewers_of(gates: Iterable[Approval]) -> Reviewers:
    workflows = defaultdict(set)
    for gate in gates:
        workflows[permission_for(gate)].add(gate.workflow_id)
    people = {one.account: one for needed in workflows.items() for one in holders(*needed)}
    return Reviewers(list(people.values()))


def _why(gate: Approval, need: Need, best: Filling, no_passkeys: str) -> str:
    if no_passkeys:
        return f"The rule “{need.name}” asks for a passkey. {no_passkeys}"
    if need.name:
        needed = " and ".join(people_for(filled.place) for filled in need.places)
        named = {name: None for filled in need.places for name in filled.place.groups}
        lacking = " or ".join(name for name in named if fold(name) in best.wanted)
        return (
            f"The rule “{need.name}” needs {needed}. It is {sum(best.open)} short, since too few "
            f"people in {lacking} can decide this gate."
        )
    voted = gate.quorum - need.open
    left = need.open - best.open[0]
    groups = f" from {' or '.join(gate.review['groups'])}" if gate.groups else ""
    needed = "one person" if gate.quorum == 1 else f"{gate.quorum} different people"
    others = " else" if voted else ""
    able = f"only {left}{' more' if voted else ''}" if left else f"nobody{others}"
    so_far = f" {voted} {'has' if voted == 1 else 'have'} approved, and {able}" if voted else ""
    return f"It needs {needed}{groups}.{so_far or ' ' + able.capitalize()} can decide it."
