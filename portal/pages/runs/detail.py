"""The run page, and the pages that hold what it has no room for."""

from typing import Any
from zlib import crc32

from django.db.models import Count, Min, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from approvals.access import Access
from approvals.gates.eligibility import awaiting, eligible_people, standing_votes
from approvals.grants.settling import unsettled_calls
from approvals.models import Approval
from approvals.names import listed
from approvals.runs import offered
from approvals.stuck.detection import find_stuck
from portal.pages.lookup import page_view, paginate, run_or_404
from portal.pages.runs.diagram.captions import caption
from portal.pages.runs.diagram.from_journal import from_journal
from portal.pages.runs.diagram.from_suspensions import from_suspensions
from portal.pages.runs.diagram.nodes import Diagram, Lane
from workflows import positions
from workflows.models import Run, Suspension
from workflows.workers import Body, Workers

from .actions import LABELS
from .diagram import truncation
from .history import history
from .stuck import with_managers

_HISTORY_SHOWN = 12
_GATES_SHOWN = 4
_BODIES_SHOWN = 8
_ATTEMPTS_SHOWN = 10


@page_view
def run_page(request: HttpRequest, access: Access, workflow: str, run_id: str) -> HttpResponse:
    return render(request, "runs/run.html", _context(access, run_or_404(access, workflow, run_id)))


@page_view
def live(request: HttpRequest, access: Access, workflow: str, run_id: str) -> HttpResponse:
    """What the run page polls."""
    run = run_or_404(access, workflow, run_id)
    seen = request.GET.get("seen", "")
    if seen == _version(run, _under_way(run)):
        return HttpResponse(status=204)
    announce = not seen.startswith(run.status)
    return render(request, "runs/_live.html", _context(access, run) | {"announce": announce})


@page_view
def part_page(
    request: HttpRequest, access: Access, workflow: str, run_id: str, part: str
) -> HttpResponse:
    """Every member of one lane or fork, a page at a time."""
    run = run_or_404(access, workflow, run_id)
    container = _diagram(run).parts.get(part)
    if container is None:
        raise Http404
    page = paginate(request, range(len(container.members)), truncation.PAGE)
    selection = truncation.page_of(container, page)
    caption(run, selection.nodes())
    trail: list[Lane] = []
    lane: Lane | None = container if isinstance(container, Lane) else container.parent
    while lane:
        trail.insert(0, lane)
        lane = lane.parent.parent if lane.parent else None
    context = {"run": run, "selection": selection, "page": page, "trail": trail[1:] or trail}
    return render(request, "runs/part.html", context)


@page_view
def event_page(
    request: HttpRequest, access: Access, workflow: str, run_id: str, seq: str
) -> HttpResponse:
    """One step or call, with the values that each of its attempts kept."""
    run = run_or_404(access, workflow, run_id)
    if run.purged_at:
        raise Http404
    first = get_object_or_404(run.events, seq=int(seq))
    same = Q(seq=first.seq)
    if first.position:
        at = positions.parse(first.position)
        call = at.call if at.attempt else first.position
        attempts = Q(position__startswith=positions.attempt(call, ""))
        same = Q(position=call) | (attempts & ~Q(type__startswith="suspension_"))
    events = run.events.filter(same, step_path=first.step_path).order_by("seq")
    page = paginate(request, events, _ATTEMPTS_SHOWN)
    return render(request, "runs/event.html", {"run": run, "first": first, "page": page})


@page_view
def history_page(request: HttpRequest, access: Access, workflow: str, run_id: str) -> HttpResponse:
    run = run_or_404(access, workflow, run_id)
    page = paginate(request, range(run.audit_length, 0, -1), truncation.PAGE)
    lines = history(run, page[0], len(page)) if page else []
    return render(request, "runs/history.html", {"run": run, "page": page, "history": lines})


def _context(access: Access, run: Run) -> dict[str, Any]:
    selection = truncation.overview(_diagram(run).main)
    caption(run, selection.nodes())
    stuck, bodies = find_stuck(access, run=run), _under_way(run)
    return {
        "run": run,
        "selection": selection,
        "is_error_told": any(run.error.endswith(found.why) for found in stuck),
        "waiting_for": None if run.is_final else _waiting_for(access, run),
        "stuck": with_managers(stuck),
        "under_way": bodies[:_BODIES_SHOWN],
        "more_under_way": len(bodies[_BODIES_SHOWN:]),
        "actions": [(action, LABELS[action]) for action in offered(access, run)],
        "held_calls": unsettled_calls(run) if run.is_outside else [],
        "may_change": not run.is_final or run.due_at or bodies,
        "history": history(run, run.audit_length, _HISTORY_SHOWN),
        "has_more_history": run.audit_length > _HISTORY_SHOWN,
        "version": _version(run, bodies),
        # Drawing takes time in step with the journal, so a long run is drawn less often.
        "poll_seconds": 2 + run.event_count // 5_000,
    }


def _diagram(run: Run) -> Diagram:
    return from_suspensions(run) if run.is_outside or run.purged_at else from_journal(run)


def _under_way(run: Run) -> list[Body]:
    """A worker's report lags, so it can list a step that the run has already got past."""
    bodies = Workers().bodies_of(run.pk)
    return [body for body in bodies if run.has_worker or body.is_abandoned or body.is_frozen]


def _version(run: Run, bodies: list[Body]) -> str:
    """Changes when the run does, and twice a minute, since time alone can leave a run stuck."""
    state = (run.status, run.cause, run.event_count, run.audit_length, crc32(repr(bodies).encode()))
    changed = (moment.timestamp() for moment in (run.updated_at, run.reported_at or run.updated_at))
    return "-".join(map(str, (*state, *changed, int(timezone.now().timestamp() // 30))))


def _waiting_for(access: Access, run: Run) -> dict[str, Any]:
    """Its timers, and its first open gates, each with the people whom it still waits for."""
    gates = run.approvals.filter(status=Approval.Status.PENDING)
    mine = Count("pk", filter=Q(pk__in=gates.filter(awaiting(access)).values("pk")))
    gates = gates.defer(*Approval.LARGE_FIELDS)
    ranked = gates.annotate(mine=mine).order_by("-mine", "priority", "id")
    first = list(ranked[:_GATES_SHOWN])
    votes, shown = standing_votes(first), []
    for gate, people in eligible_people(first).items():
        voters = {vote.voter_id for vote in votes[gate.pk]}
        shown.append((gate, listed([p.username for p in people if p.pk not in voters])))
    timers = run.suspensions.filter(state=Suspension.State.OPEN, kind=Suspension.Kind.TIMER)
    gate_count = gates.count()
    return {
        "gates": shown,
        "gate_count": gate_count,
        "more_gates": gate_count - len(shown),
        "timers": timers.aggregate(count=Count("pk"), due=Min("due_at")),
    }
