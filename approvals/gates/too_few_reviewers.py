"""Open gates that fewer people can decide than their quorum needs, and why.

Gates with the same workflow, barred names and review terms have the same eligible people, so
`eligibility.refusal` is asked about each such kind of gate, however many there are of it.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import NamedTuple, TypeVar
from uuid import UUID

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from approvals.access import Access, access_of, holders
from approvals.models import Account, Approval, Question
from approvals.names import listed
from approvals.questions import asked_of
from approvals.questions.unanswerable import unanswerable

from . import bars
from .eligibility import RuledOut, has_votes_elsewhere, refusal, ruled_out_of, voters_elsewhere

# Past this it is quicker to read a workflow's open gates than to name the kinds wanted.
_KINDS_IN_A_FILTER = 200

# What a change to accounts has left with too few people.
Stranded = list[Approval | Question]
_Row = TypeVar("_Row", Approval, Question)


class Shortage(NamedTuple):
    run_pk: int
    eligible: list[int]  # The few accounts, those that have voted included.


class _Kind(NamedTuple):
    workflow_id: int
    groups: str
    terms: str
    is_distinct: bool
    barred: str


def too_few(gate: Approval, eligible: Sized) -> bool:
    return len(eligible) < gate.quorum


def shortages(gates: QuerySet[Approval]) -> dict[UUID, Shortage]:
    """Those of these open gates that have too few, oldest first. At most six queries."""
    gates = gates.annotate(terms=Cast("review", TextField()), barred=bars.names_as_lines())
    kinds = [_Kind(*row) for row in gates.values_list(*_Kind._fields).distinct()]
    if not kinds:
        return {}
    the_few = _checker(holders("review", {kind.workflow_id for kind in kinds}))
    found: dict[UUID, Shortage] = {}

    if lacking := {kind: few for kind in kinds if (few := the_few(kind, ())) is not None}:
        suspects = gates.filter(workflow__in={kind.workflow_id for kind in lacking})
        if len(lacking) <= _KINDS_IN_A_FILTER:
            suspects = suspects.filter(
                barred__in={kind.barred for kind in lacking},
                terms__in={kind.terms for kind in lacking},
            )
        for pk, run_pk, *kind in suspects.values_list("pk", "run_id", *_Kind._fields):
            if (few := lacking.get(_Kind(*kind))) is not None:
                found[pk] = Shortage(run_pk, few)

    if any(kind.is_distinct for kind in kinds):
        rows = gates.filter(has_votes_elsewhere(), is_distinct=True)
        narrowed = {
            Approval(id=pk, run_id=run_pk, is_distinct=True): _Kind(*kind)
            for pk, run_pk, *kind in rows.values_list("pk", "run_id", *_Kind._fields)
        }
        for gate, voters in voters_elsewhere(narrowed).items():
            if (few := the_few(narrowed[gate], voters)) is not None:
                found[gate.pk] = Shortage(gate.run_id, few)
    return {pk: found[pk] for pk in sorted(found, key=int)}


@contextmanager
def stranding() -> Iterator[Stranded]:
    """Afterwards the list holds the gates and questions that no longer have enough people."""
    gates = Approval.objects.filter(status=Approval.Status.PENDING, blocked="")
    before = {*shortages(gates), *unanswerable(Question.objects.all())}
    stranded: Stranded = []
    yield stranded
    stranded += _load(Approval, shortages(gates).keys() - before)
    stranded += _load(Question, unanswerable(Question.objects.all()).keys() - before)


def stranded_without(account: Account) -> Stranded:
    """Those with too few people that this account could decide or answer, were it active."""
    access = access_of(account)
    access.is_active, access.is_person = True, not account.is_service
    unbarred = Approval.objects.filter(access.where("review"), ~bars.against(access.names))
    short = _load(Approval, shortages(unbarred.filter(status=Approval.Status.PENDING)))
    voters = voters_elsewhere(short)
    return [
        *(gate for gate in short if not refusal(access, gate, RuledOut({}, voters[gate]))),
        *_load(Question, unanswerable(Question.objects.filter(asked_of(access)))),
    ]


def why_too_few(gate: Approval, voted: int, left: int) -> str:
    groups = f" from {' or '.join(gate.review['groups'])}" if gate.groups else ""
    needed = "one person" if gate.quorum == 1 else f"{gate.quorum} different people"
    others = " else" if voted else ""
    able = f"only {left}{' more' if voted else ''}" if left else f"nobody{others}"
    so_far = f" {voted} {'has' if voted == 1 else 'have'} approved, and {able}" if voted else ""
    return f"It needs {needed}{groups}.{so_far or ' ' + able.capitalize()} can decide it."


def why_not_the_others(gates: list[Approval]) -> dict[Approval, str]:
    """For each gate, which of its workflow's reviewers cannot decide it, and why."""
    reviewers = holders("review", {gate.workflow_id for gate in gates})
    explained = {}
    for gate, ruled_out in ruled_out_of(gates).items():
        own = [access for access in reviewers if access.may("review", gate.workflow_id)]
        by_reason = defaultdict(list)
        for access in own:
            if refused := refusal(access, gate, ruled_out):
                by_reason[refused.brief].append(access.account.username)
        reasons = "; ".join(f"{listed(names)} ({why})" for why, names in by_reason.items())
        nobody = f"No {'other ' if own else ''}active person has the review permission."
        explained[gate] = f"Ruled out: {reasons}. {nobody}" if reasons else nobody
    return explained


def _checker(reviewers: list[Access]) -> Callable[[_Kind, Collection[int]], list[int] | None]:
    """Gives everyone who is eligible for a kind of gate if they are too few, and otherwise None."""
    pools: dict[tuple[int, str], list[Access]] = {}

    @cache
    def example(workflow_id: int, groups: str, terms: str) -> Approval:
        return Approval(workflow_id=workflow_id, groups=groups, review=json.loads(terms))

    def the_few(kind: _Kind, voters: Collection[int]) -> list[int] | None:
        gate, key = example(*kind[:3]), (kind.workflow_id, kind.groups)
        if key not in pools:  # Those who could but for the bars, so that few are asked about each.
            pools[key] = [r for r in reviewers if not refusal(r, gate, RuledOut({}, ()))]
        # A real gate's requester is among these. Why each is barred makes no difference here.
        barred = dict.fromkeys(kind.barred.split("\n"), bars.Reason.UNKNOWN.value)
        allowed = (r for r in pools[key] if not refusal(r, gate, RuledOut(barred, voters)))
        people = [access.account.pk for access in islice(allowed, gate.quorum)]
        return people if too_few(gate, people) else None

    return the_few


def _load(model: type[_Row], pks: Iterable[UUID]) -> list[_Row]:
    rows = model.objects.select_related("run__workflow", "workflow")
    found = rows.defer(*model.LARGE_FIELDS_WITH_RUN).in_bulk(list(pks))
    return [found[pk] for pk in sorted(found)]
