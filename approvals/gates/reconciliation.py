"""Bringing a run's approvals in line with its open suspensions, native or reported."""

from collections.abc import Callable
from datetime import timedelta
from functools import cache

from django.conf import settings

from approvals import queries
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.errors import InvalidTerms
from approvals.models import Approval, Notice
from approvals.names import fold, is_system, pack
from approvals.notices import notify
from workflows.models import Run, Suspension
from workflows.store import rows
from workflows.store.locking import Prefetch, RunChange, locked
from workflows.store.queries import suspension
from workflows.validation.values import Json

from . import bars
from .terms import PRIORITIES, Review, calls_of

Status = Approval.Status
FindAccount = Callable[[str], int | None]


def reconcile(change: RunChange, *, only: list[Suspension] | None = None) -> None:
    """File each open gate once, and close what no longer waits. Safe to repeat.

    Given `only` the gates that are new, it does not look through the run's others.
    """
    run = change.run
    named = cache(lambda name: change.prefetched(reading_account_id(name)))
    if only:
        to_file, to_revisit = sorted(only, key=lambda gate: gate.position), list[Approval]()
    else:
        likeliest_requester = named(run.started_by)
        to_file, to_revisit = queries.to_reconcile(run.pk, also=likeliest_requester)
    gates = {gate.pk: gate for gate in to_file}
    blocked = {}
    for approval in to_revisit:
        if approval.suspension_id in gates:
            blocked[approval.suspension_id] = approval
        else:
            _close(change, approval)
    for gate in gates.values():
        approval = _capture(run, gate, lambda name: named(name).get())
        _file(change, gate, approval, blocked.get(gate.pk))
    run.unreconciled = False


def reading_account_id(name: str) -> Prefetch:
    return queries.account_id_named(fold(name))


def reconcile_run(run_pk: int, *, actor: str = "", reason: str = "") -> None:
    """`reconcile` in a transaction of its own. An operator's call is audited."""
    with locked(run_pk) as change:
        if actor:
            trail.record(change, AuditKind.RUN_RECONCILED, actor=actor, reason=reason)
        reconcile(change)


def _close(change: RunChange, approval: Approval) -> None:
    run = change.run
    if suspension(approval.suspension_id).get().state == Suspension.State.EXPIRED:
        approval.status = Status.EXPIRED.value
    else:
        approval.status = Status.WITHDRAWN.value
        approval.withdrawn_because = (
            f"The run is {run.status}." if run.is_final else "The run no longer waits for it."
        )
    approval.closed_at, approval.claimed_by = change.now, None
    rows.update(approval, "status", "withdrawn_because", "closed_at", "claimed_by_id")
    trail.record(change, AuditKind(approval.status), actor="", approval=approval)
    notify(change, Notice.Kind(approval.status), approval)


def _file(
    change: RunChange, gate: Suspension, approval: Approval, earlier: Approval | None
) -> None:
    """File the approval or, if an `earlier` one is blocked, put it in that one's place."""
    approval.created_at = change.now
    if approval.review["sla"] is not None and not approval.blocked:
        approval.escalate_at = change.now + timedelta(seconds=approval.review["sla"])

    if earlier is None:
        rows.insert(approval)
    elif earlier.blocked == approval.blocked:
        return
    else:
        approval.pk, approval.created_at = earlier.pk, earlier.created_at
        approval.save(force_update=True)
    bars.add(approval.pk, bars.called_for(change.run, gate, approval.review["exclude"]))

    refiled = AuditKind.BLOCKED if approval.blocked else AuditKind.UNBLOCKED
    trail.record(
        change,
        AuditKind.FILED if earlier is None else refiled,
        actor="",
        approval=approval,
        **trail.identity(approval),
        shown=trail.shown(approval),
        blocked=bool(approval.blocked),
    )
    notify(change, Notice.Kind.BLOCKED if approval.blocked else Notice.Kind.FILED, approval)


def _capture(run: Run, gate: Suspension, account_id: FindAccount) -> Approval:
    """The approval that `gate` calls for. Who asked is copied, never guessed."""
    blocked = gate.refusal
    try:
        review = Review.from_terms(gate.review)
        connectors = [call.as_terms() for call in calls_of(gate.connectors)]
    except InvalidTerms as error:
        review, connectors = Review(), []
        blocked = blocked or f"Its terms cannot be understood: {error}"

    requester_id = account_id(gate.requested_by) if gate.requested_by else None
    awaited = ""
    if not blocked:
        blocked, awaited = _unknown_person(gate, review, account_id)

    return rows.new(
        Approval,
        workflow_id=run.workflow_id,
        run_id=run.pk,
        suspension_id=gate.pk,
        status=Status.PENDING.value,
        created_by=settings.COUNTERSIGN_SYSTEM_PRINCIPAL,
        step_path=gate.step_path,
        step_key=gate.step_key,
        suspended_at=gate.suspended_at,
        resume_count=gate.resume_count,
        title=gate.title.strip() or _default_title(run, gate.step_path),
        request=gate.request,
        response_schema=gate.response_schema,
        connectors=connectors,
        review=review.as_terms(),
        workspace_root=gate.workspace_root,
        deadline=gate.due_at,
        requested_by=gate.requested_by,
        requester_id=requester_id,
        starter=_unless_requester(run.started_by, gate),
        beneficiary=_unless_requester(run.on_behalf_of, gate),
        groups=pack(review.groups),
        is_distinct=review.distinct,
        priority=PRIORITIES[review.priority],
        blocked=blocked,
        awaited_name=fold(awaited),
    )


def _unless_requester(name: str, gate: Suspension) -> str:
    """Folded, and no longer than an account's name can be, so that it always fits an index."""
    return fold(name)[:254] if name and name != gate.requested_by else ""


def _unknown_person(gate: Suspension, review: Review, account_id: FindAccount) -> tuple[str, str]:
    """Why the gate is blocked and on which name. An unknown person could not be kept from it."""
    if not gate.requested_by:
        return "Nobody is named as its requester. The engine must report requestedBy.", ""
    if is_system(gate.requested_by):
        return "The system principal cannot be a requester. The engine must name who asked.", ""
    remedy = "matches no account. Create the account, or give an existing one that alias."
    if account_id(gate.requested_by) is None and gate.requested_by_kind == "human":
        return f"Its requester, {gate.requested_by}, {remedy}", gate.requested_by
    for name in review.exclude:
        if account_id(name) is None:
            return f"It excludes {name}, which {remedy}", name
    return "", ""


def _default_title(run: Run, step_path: list[Json]) -> str:
    name = run.workflow.name
    return name if step_path == ["main"] else f"{name}: {' > '.join(step_path)}"
