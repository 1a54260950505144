"""Open gates whose places too few people can fill, and why.

Gates with the same workflow, barred names, review terms and needs have the same eligible people, so
`shortfalls` is asked about each such kind of gate, however many there are of it.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, TypeVar
from uuid import UUID

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from approvals.access import Access, access_of
from approvals.models import Account, Approval, Question, Vote
from approvals.names import listed
from approvals.policy.needs import Progress, progress_of
from approvals.questions import asked_of
from approvals.questions.unanswerable import unanswerable

from . import bars
from .eligibility import (
    RuledOut,
    has_votes_elsewhere,
    permission_for,
    refusal,
    ruled_out_of,
    voters_elsewhere,
)
from .shortfalls import Shortfall, reviewers_of

# Past this it is quicker to read a workflow's open gates than to name the kinds wanted.
_KINDS_IN_A_FILTER = 200

# What a change to accounts has left with too few people.
Stranded = list[Approval | Question]
_Row = TypeVar("_Row", Approval, Question)


class Shortage(NamedTuple):
    run_pk: int
    shortfalls: list[Shortfall]


class Explanation(NamedTuple):
    why: str
    ruled_out: str  # Which of its workflow's reviewers cannot decide it, and why.


class _Kind(NamedTuple):
    workflow_id: int
    is_proposal: bool
    groups: str
    terms: str
    rules: str
    is_distinct: bool
    barred: str


def shortages(gates: QuerySet[Approval]) -> dict[UUID, Shortage]:
    """Those of these open gates that have too few, oldest first. The queries are constant."""
    described = gates.annotate(
        terms=Cast("review", TextField()),
        rules=Cast("needs", TextField()),
        barred=bars.names_as_lines(),
    )
    kinds = [_Kind(*row) for row in described.values_list(*_Kind._fields).distinct()]
    if not kinds:
        return {}
    example = cache(_example)
    reviewers = reviewers_of(example(*kind[:5]).approval for kind in kinds)
    found: dict[UUID, Shortage] = {}

    def lacks(kind: _Kind, voters: Collection[int] = ()) -> list[Shortfall]:
        # A real gate's requester is among these. Why each is barred makes no difference here.
        barred = dict.fromkeys(kind.barred.split("\n"), bars.Reason.UNKNOWN.value)
        return reviewers.shortfalls(example(*kind[:5]), RuledOut(barred, voters))

    if lacking := {kind: short for kind in kinds if (short := lacks(kind))}:
        suspects = described.filter(workflow__in={kind.workflow_id for kind in lacking})
        if len(lacking) <= _KINDS_IN_A_FILTER:
            suspects = suspects.filter(
                barred__in={kind.barred for kind in lacking},
                terms__in={kind.terms for kind in lacking},
                rules__in={kind.rules for kind in lacking},
            )
        for pk, run_pk, *kind in suspects.values_list("pk", "run_id", *_Kind._fields):
            if of_kind := lacking.get(_Kind(*kind)):
                found[pk] = Shortage(run_pk, of_kind)

    if any(kind.is_distinct for kind in kinds):
        rows = described.filter(has_votes_elsewhere(), is_distinct=True)
        narrowed = {
            Approval(id=pk, run_id=run_pk, is_distinct=True): _Kind(*kind)
            for pk, run_pk, *kind in rows.values_list("pk", "run_id", *_Kind._fields)
        }
        for gate, voters in voters_elsewhere(narrowed).items():
            if short := lacks(narrowed[gate], voters):
                found[gate.pk] = Shortage(gate.run_id, short)

    if any(one.stands_for for one in reviewers.people):
        for_another = Vote.objects.filter(void=False, stands_for__isnull=False)
        voted = gates.filter(pk__in=for_another.values("approval")).defer(*Approval.LARGE_FIELDS)
        for progress, ruled_out in _as_they_stand(list(voted)):
            if short := reviewers.shortfalls(progress, ruled_out):
                found[progress.approval.pk] = Shortage(progress.approval.run_id, short)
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
    """Those with too few people that this account could help decide or answer, were it active."""
    access = access_of(account)
    access.is_active, access.is_person = True, not account.is_service
    permitted = access.where("review") | Q(access.where("govern"), is_proposal=True)
    unbarred = Approval.objects.filter(permitted, ~bars.against(access.names))
    helped = (
        pk
        for pk, shortage in shortages(unbarred.filter(status=Approval.Status.PENDING)).items()
        if any(shortfall.best.helps(access.groups) for shortfall in shortage.shortfalls)
    )
    short = _load(Approval, helped)
    voters = voters_elsewhere(short)
    return [
        *(gate for gate in short if not refusal(access, gate, RuledOut({}, voters[gate]))),
        *_load(Question, unanswerable(Question.objects.filter(asked_of(access)))),
    ]


def explain(gates: list[Approval]) -> dict[Approval, Explanation]:
    """For those of these gates that have too few people."""
    reviewers = reviewers_of(gates)
    return {
        progress.approval: Explanation(why, _why_not(reviewers.people, progress, ruled_out))
        for progress, ruled_out in _as_they_stand(gates)
        if (why := reviewers.why_too_few(progress, ruled_out))
    }


def _why_not(people: list[Access], progress: Progress, ruled_out: RuledOut) -> str:
    gate, permission = progress.approval, permission_for(progress.approval)
    own = [access for access in people if access.may(permission, gate.workflow_id)]
    voted_for = {vote.voter_id: vote.stands_for for vote in progress.votes}
    by_reason = defaultdict(list)
    for access in own:
        if other := voted_for.get(access.account.pk):
            by_reason[f"voted as a stand-in for {other}"].append(access.account.username)
        elif refused := refusal(access, gate, ruled_out):
            by_reason[refused.brief].append(access.account.username)
    reasons = "; ".join(f"{listed(names)} ({why})" for why, names in by_reason.items())
    nobody = f"No {'other ' if own else ''}active person has the {permission} permission."
    if progress.rules:  # Others may have it, and be in none of a rule's groups.
        return f"Ruled out: {reasons}." if reasons else ""
    return f"Ruled out: {reasons}. {nobody}" if reasons else nobody


def _example(workflow_id: int, is_proposal: bool, groups: str, terms: str, rules: str) -> Progress:
    gate = Approval(workflow_id=workflow_id, is_proposal=is_proposal, groups=groups)
    gate.review, gate.needs = json.loads(terms), json.loads(rules)
    return Progress(gate, [])


def _as_they_stand(gates: list[Approval]) -> list[tuple[Progress, RuledOut]]:
    progress = progress_of(gates)
    return [(progress[gate.pk], ruled_out) for gate, ruled_out in ruled_out_of(gates).items()]


def _load(model: type[_Row], pks: Iterable[UUID]) -> list[_Row]:
    rows = model.objects.select_related("run__workflow", "workflow")
    found = rows.defer(*model.LARGE_FIELDS_WITH_RUN).in_bulk(list(pks))
    return [found[pk] for pk in sorted(found)]
