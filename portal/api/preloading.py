"""What a reply shows beside a row's own columns, in a fixed number of queries for any number."""

from collections import defaultdict
from collections.abc import Iterable
from copy import copy
from uuid import UUID

from django.db.models import F, FilteredRelation, Q, prefetch_related_objects

from approvals.gates.revisions import sent_back_before
from approvals.models import Account, Approval, Question, Vote
from approvals.outside_engines.people import unmatched_names
from approvals.policy.needs import Progress, progress_of
from portal.web import links
from workflows.models import Callback, Run, Suspension
from workflows.validation.values import Json
from workflows.workers import Workers

Kind = Suspension.Kind

_RUN_NAME = ("workflow__name", "run_id")
_RUN_STATE = ("status", "result", "error", "updated_at", "reported_at")
_WAIT = (
    "step_path",
    "step_key",
    "kind",
    "request",
    "suspended_at",
    "resume_count",
    "requested_by",
    "requested_by_kind",
)


def preload_approvals(approvals: list[Approval]) -> list[Approval]:
    """Annotates each. No query loads a run's input or result, or builds a row just for a name."""
    runs = _runs_named({approval.run_id for approval in approvals}, "starters")
    unmatched = unmatched_names({a: runs[a.run_id]["starters"] for a in approvals})
    people = _usernames({pk for a in approvals for pk in (a.decided_by_id, a.claimed_by_id)})
    progress = progress_of([a for a in approvals if a.needs or a.takes_several])
    votes, sent_back = _counted_votes(approvals, progress), sent_back_before(approvals)
    for approval in approvals:
        vars(approval).update(
            url=links.absolute(links.gate_path(approval)),
            of_run=runs[approval.run_id],
            blocked_because=approval.blocked if approval.is_pending else None,
            decided_at=approval.closed_at if approval.decided_by_id or approval.rule else None,
            claimer_name=people.get(approval.claimed_by_id),
            decider_name=people.get(approval.decided_by_id),
            unmatched_names=unmatched[approval.pk],
            revises=sent_back[approval.pk].pk if approval.pk in sent_back else None,
            counted_votes=votes[approval.pk],
            progress=progress[approval.pk] if approval.needs else None,
        )
    return approvals


def preload_questions(questions: list[Question]) -> list[Question]:
    runs = _runs_named({question.run_id for question in questions})
    people = _usernames({question.answered_by_id for question in questions})
    for question in questions:
        vars(question).update(
            url=links.absolute(links.question_path(question)),
            of_run=runs[question.run_id],
            answerer_name=people.get(question.answered_by_id),
            answered_at=question.closed_at if question.answered_by_id else None,
        )
    return questions


def preload_callbacks(callbacks: list[Callback]) -> list[Callback]:
    runs = _runs_named({callback.run_id for callback in callbacks})
    for callback in callbacks:
        vars(callback)["of_run"] = runs[callback.run_id]
    return callbacks


def preload_waits(waits: list[Suspension]) -> list[Suspension]:
    """For waits for a callback or a child run."""
    runs = _runs_named({wait.run_id for wait in waits})
    started = Run.objects.filter(parent_wait__in=[w for w in waits if w.kind == Kind.CHILD])
    children = {row["parent_wait"]: row for row in started.values("parent_wait", *_RUN_NAME)}
    for wait in waits:
        is_callback = wait.kind == Kind.CALLBACK
        vars(wait).update(
            of_run=runs[wait.run_id],
            child_run=children.get(wait.pk),
            schema=wait.response_schema if is_callback else None,
            deadline=wait.due_at if is_callback else None,
        )
    return waits


def _runs_named(pks: set[int], *also: str) -> dict[int, Json]:
    """No query if there is none."""
    found = Run.objects.filter(pk__in=pks).values("pk", *_RUN_NAME, *also) if pks else ()
    return {row["pk"]: row for row in found}


def _usernames(pks: set[int | None]) -> dict[int | None, str]:
    named = {pk for pk in pks if pk}
    return dict(Account.objects.filter(pk__in=named).values_list("pk", "username")) if named else {}


def _counted_votes(
    approvals: list[Approval], progress: dict[UUID, Progress]
) -> dict[UUID, list[Vote]]:
    votes: dict[UUID, list[Vote]] = defaultdict(list)
    # A gate that needs one person has a vote only once it is decided.
    if voted_on := [a for a in approvals if a.decided_by_id or a.takes_several]:
        # An open gate's vote lapses with its voter's right to decide, before anything voids it.
        standing = [vote.pk for each in progress.values() for vote in each.votes]
        by_id = {approval.pk: approval for approval in voted_on}
        closed = [a.pk for a in voted_on if not a.is_pending]
        counted = Vote.objects.filter(Q(approval_id__in=closed) | Q(pk__in=standing), void=False)
        names = {"username": F("voter__username"), "principal_name": F("stands_for__username")}
        for vote in counted.defer("change").annotate(**names):
            vote.approval = by_id[vote.approval_id]  # Its `decision` reads this.
            votes[vote.approval_id].append(vote)
    return votes


def preload_runs(runs: list[Run]) -> list[Run]:
    """Annotates a copy of each. At most four queries for any number.

    A run may have moved on since the caller read it, so its status is read again in the same
    statement as its waits, and the two always agree.
    """
    prefetch_related_objects(runs, "workflow")
    copies = {run.pk: copy(run) for run in runs}
    waits = defaultdict(list)
    # A native run with only its first event has yet to wait for anything.
    may_wait = [r.pk for r in runs if not r.is_final and (r.is_outside or r.event_count > 1)]
    for row in _with_waits(may_wait) if may_wait else ():
        run = copies[row["pk"]]
        vars(run).update({name: row[name] for name in _RUN_STATE})
        if row["wait__step_key"] is not None and not run.is_final:
            waits[run.pk].append(Suspension(**{name: row[f"wait__{name}"] for name in _WAIT}))
    running = {
        pk for pk, r in copies.items() if r.status == Run.Status.RUNNING and not r.is_outside
    }
    workers = Workers() if running else None
    parents = _runs_named({run.parent_id for run in runs if run.parent_id})
    for pk, run in copies.items():
        vars(run)["parent_run"] = parents[run.parent_id] if run.parent_id else None
        vars(run)["under_way"] = workers.bodies_of(pk) if workers and pk in running else []
    return [_annotated(copies[run.pk], waits[run.pk]) for run in runs]


def _annotated(run: Run, waits: list[Suspension]) -> Run:
    """`waits` are oldest first."""
    latest = next((wait for wait in reversed(waits) if wait.requested_by), None)
    vars(run).update(
        url=links.absolute(links.run_path(run)),
        suspended=[wait.step_path for wait in waits],
        suspension_timers=[wait.step_key for wait in waits if wait.kind in Suspension.UNATTENDED],
        suspension_kinds={wait.step_key: wait.kind for wait in waits},
        suspend_payload={wait.step_key: wait.request for wait in waits},
        suspended_at={w.step_key: w.suspended_at for w in waits if w.suspended_at is not None},
        resume_count={wait.step_key: wait.resume_count for wait in waits},
        requested_by=latest.requested_by if latest else None,
        requested_by_kind=latest.requested_by_kind if latest and run.is_outside else None,
        updated_at=run.reported_at or run.updated_at,
    )
    return run


def _with_waits(run_pks: list[int]) -> Iterable[Json]:
    """An outside run waits until its engine reports otherwise, even on a gate that is decided."""
    native = Q(~Run.outside(), suspensions__state=Suspension.State.OPEN)
    outside = Q(Run.outside(), suspensions__superseded=False)
    return (
        Run.objects.filter(pk__in=run_pks)
        .annotate(wait=FilteredRelation("suspensions", condition=native | outside))
        .order_by("wait__created_at", "wait__step_key")
        .values("pk", *_RUN_STATE, *(f"wait__{name}" for name in _WAIT))
    )
