"""Who is mailed about each notice."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cache
from uuid import UUID

from django.contrib.auth.models import Group
from django.db.models import Q

from approvals.access import Access, access_of_each, holders
from approvals.gates.eligibility import ruled_out_of
from approvals.gates.revisions import sent_back_before
from approvals.gates.shortfalls import reviewers_of
from approvals.models import Account, Approval, Comment, Notice, Question, Vote
from approvals.names import fold, fold_all
from approvals.policy.needs import Progress, progress_of
from approvals.questions import answerers
from portal.models import Delivery
from workflows.models import Run

from .events import Described, is_callback_trouble, is_routine
from .transports import mail

Kind = Notice.Kind

# Worth telling even once the gate has closed.
_UPDATES = (Kind.DECIDED, Kind.EXPIRED, Kind.WITHDRAWN, Kind.COMMENTED)
_ASKING = (Kind.FILED, Kind.REVISED)
_CALLS_TO_ACT = (Kind.FILED, Kind.WANTED, Kind.ESCALATED, Kind.DELEGATED)


def of_notices(notices: list[Described]) -> Iterator[tuple[Described, Account]]:
    """Each person once a notice. The number of queries does not grow with a workflow's notices."""
    yield from _of_gates([notice for notice in notices if notice.approval_id])
    yield from _of_questions([n for n in notices if n.kind == Kind.ASKED])
    yield from _to_starters([n for n in notices if _is_for_starters(n)])
    managers_of = cache(managers)
    for notice in notices:
        if notice.kind == Kind.SET_ASIDE:
            yield from ((notice, person) for person in managers_of(notice.workflow_id))


def _of_gates(notices: list[Described]) -> Iterator[tuple[Described, Account]]:
    notices = [notice for notice in notices if notice.kind in (*_UPDATES, *_CALLS_TO_ACT)]
    notices = [notice for notice in notices if not is_routine(notice)]
    gates = (
        Approval.objects.select_related("run")
        .defer(*Approval.LARGE_FIELDS_WITH_RUN)
        .in_bulk({notice.approval_id for notice in notices})
    )
    news = [(notice, gates[notice.approval_id]) for notice in notices]
    news = [(notice, gate) for notice, gate in news if _is_current(notice, gate)]
    progress = progress_of({gate for _, gate in news if gate.is_pending})
    wanted = _wanted_by(progress)
    asked = _asked_before([gate for notice, gate in news if notice.kind == Kind.WANTED])
    participants = _participants([g for notice, g in news if notice.kind == Kind.COMMENTED], wanted)
    revised = sent_back_before([gate for notice, gate in news if notice.kind == Kind.FILED])
    sent_back_by = {pk: earlier.decided_by_id for pk, earlier in revised.items()}
    voters = {pk: {vote.voter_id for vote in each.votes} for pk, each in progress.items()}
    known = [*wanted.values(), *voters.values(), *participants.values(), sent_back_by.values()]
    people = _candidates([gate for _, gate in news], known)
    for notice, gate in news:
        deciders = wanted[gate.pk]
        if notice.kind == Kind.ESCALATED:
            deciders = deciders | voters[gate.pk]
        for person in people:
            if mail.why_skipped(person, gate.workflow_id):
                continue
            pk, kind = person.account.pk, notice.kind
            if notice.kind == Kind.FILED and pk == sent_back_by.get(gate.pk):
                kind = Kind.REVISED
            elif not _concerns(person, notice, gate, deciders, participants[gate.pk]):
                continue
            elif notice.kind == Kind.WANTED:
                if pk in asked[gate.pk]:
                    continue
                kind = Kind.FILED
            if kind in _ASKING:
                asked[gate.pk].add(pk)
            yield _as(kind, notice), person.account


def _is_current(notice: Notice, gate: Approval) -> bool:
    return notice.kind in _UPDATES or (gate.is_pending and not gate.is_blocked_by_policy)


def _as(kind: str, notice: Described) -> Described:
    if kind != notice.kind:
        notice = copy(notice)
        notice.kind = kind
    return notice


def _wanted_by(progress: dict[UUID, Progress]) -> dict[UUID, set[int]]:
    """Whose vote each open gate is waiting for, as in their inbox."""
    gates = [each.approval for each in progress.values()]
    people = reviewers_of(gates).people
    wanted: dict[UUID, set[int]] = defaultdict(set)
    for gate, ruled_out in ruled_out_of(gates).items():
        asks = progress[gate.pk].asks
        wanted[gate.pk] = {one.account.pk for one in people if asks(one, ruled_out)}
    return wanted


def _asked_before(gates: list[Approval]) -> dict[UUID, set[int]]:
    """Who has been sent a mail that asks them to decide each gate, or is about to be."""
    asked: dict[UUID, set[int]] = defaultdict(set)
    # The runs are named for the sake of their index.
    mails = Delivery.objects.filter(run__in={gate.run_id for gate in gates}, approval__in=gates)
    mails = mails.filter(event__in=_ASKING, status__in=["pending", "sent"]).exclude(recipient=None)
    for gate, person in mails.values_list("approval", "recipient"):
        asked[gate].add(person)
    return asked


def _of_questions(notices: list[Described]) -> Iterator[tuple[Described, Account]]:
    pending = Question.objects.filter(status=Question.Status.PENDING).defer(*Question.LARGE_FIELDS)
    asked = answerers(pending.in_bulk({notice.question_id for notice in notices}).values())
    people: dict[UUID | None, list[Account]] = {q.pk: accounts for q, accounts in asked.items()}
    for notice in notices:
        for account in people.get(notice.question_id, ()):
            if mail.takes_mail(account):
                yield notice, account


def _is_for_starters(notice: Described) -> bool:
    """A question has closed, or a callback never came."""
    if notice.question_id:
        return notice.kind != Kind.ASKED
    return notice.kind == Kind.WAIT_ENDED and is_callback_trouble(notice)


def _to_starters(notices: list[Described]) -> Iterator[tuple[Described, Account]]:
    """The run's starter and the person it was started for. Nobody is told of their own answer."""
    runs = Run.objects.only("started_by", "on_behalf_of").in_bulk({n.run_id for n in notices})
    closed = Question.objects.defer(*Question.LARGE_FIELDS).in_bulk(
        {n.question_id for n in notices}
    )
    names = {pk: fold_all([run.started_by, run.on_behalf_of]) for pk, run in runs.items()}
    named = Account.objects.filter(names__folded__in=set().union(*names.values()))
    people = access_of_each(named.distinct())
    for notice in notices:
        question = closed.get(notice.question_id)
        for person in people:
            is_own = question and question.answered_by_id == person.account.pk
            concerns = person.names & names[notice.run_id] and not is_own
            if concerns and not mail.why_skipped(person, notice.workflow_id, question):
                yield notice, person.account


def managers(workflow_id: int) -> list[Account]:
    """Those who were given `manage`. Where nobody who reads mail was, the superusers."""

    def mailable(people: list[Access]) -> list[Account]:
        return [person.account for person in people if not mail.why_skipped(person, workflow_id)]

    given = mailable(holders("manage", [workflow_id]))
    return given or mailable(access_of_each(Account.objects.filter(is_superuser=True)))


def _participants(gates: list[Approval], wanted: dict[UUID, set[int]]) -> dict[UUID, set[int]]:
    """Who has claimed, commented on or voted on each gate.

    Until someone whose vote is awaited has taken it up, a comment is for all of them too.
    """
    participants = defaultdict(set, {g.pk: {g.claimed_by_id} for g in gates if g.claimed_by_id})
    for gate, pk in Comment.objects.filter(approval__in=gates).values_list("approval", "author"):
        participants[gate].add(pk)
    for gate, pk in Vote.objects.filter(approval__in=gates).values_list("approval", "voter"):
        participants[gate].add(pk)
    for gate in {approval.pk for approval in gates}:
        if participants[gate].isdisjoint(wanted[gate]):
            participants[gate] |= wanted[gate]
    return participants


def _concerns(
    person: Access, notice: Notice, gate: Approval, wanted: set[int], participants: set[int]
) -> bool:
    pk = person.account.pk
    if notice.kind in _UPDATES:
        asked = pk == gate.requester_id or person.is_named(gate.run.on_behalf_of)
        if notice.kind != Kind.COMMENTED:
            return asked
        started = person.is_named(gate.run.started_by)
        return (asked or started or pk in participants) and not person.is_named(notice.author)
    if notice.kind == Kind.DELEGATED:
        return pk == gate.claimed_by_id
    if notice.kind == Kind.ESCALATED and pk not in wanted:
        named = {fold(name) for name in gate.review["escalateTo"]}
        return bool(named & (person.names | person.groups))
    return pk in wanted


def _candidates(gates: list[Approval], known: Iterable[Iterable[int | None]]) -> list[Access]:
    pks = {pk for people in known for pk in people}
    pks |= {pk for gate in gates for pk in (gate.requester_id, gate.claimed_by_id) if pk}
    escalated = {fold(n) for g in gates if g.escalated_at for n in g.review["escalateTo"]}
    names = escalated | {fold(n) for g in gates for n in (g.run.on_behalf_of, g.run.started_by)}
    groups = [group for group in Group.objects.all() if fold(group.name) in escalated]
    found = Q(pk__in=pks) | Q(names__folded__in=names) | Q(groups__in=groups)
    return access_of_each(Account.objects.filter(found).distinct())
