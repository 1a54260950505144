"""Saying what a run waits for, or why it stopped, for a test that expected something else."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from textwrap import indent

from django.utils import timezone

from approvals.models import Approval
from approvals.policy.needs import progress_of
from workflows import errors
from workflows.models import Callback, Event, Run, Suspension
from workflows.store.transitions import open_suspensions

Kind, Type = Suspension.Kind, Event.Type

_MOST_LINES = 12  # Of each kind, so that a wide run stays readable.


def of_all() -> str:
    runs = Run.objects.filter(parent=None).exclude(approvals__is_proposal=True)
    return _some(map(of_run, runs.order_by("pk")))


def of_run(run: Run) -> str:
    return f"The run of {run.workflow.name} {_state(run)}"


def _state(run: Run) -> str:
    if run.status == Run.Status.COMPLETED:
        state = f"completed with {run.result!r:.200}."
    elif run.status == Run.Status.SUSPENDED:
        state = "is suspended."
    else:
        verb = "has" if run.status in (Run.Status.FAILED, Run.Status.EXPIRED) else "is"
        state = f"{verb} {run.status}{_where(run)}. {run.error}".strip()
    details = _waits(run), _errors(run), _callbacks(run), _failed_children(run)
    return "\n".join([state, *(indent(text, "  ") for text in map(_some, details) if text)])


def _where(run: Run) -> str:
    """Not for an error of the engine's own, whose line would be none of the author's."""
    if not run.is_final or hasattr(errors, run.error.partition(":")[0]):
        return ""
    end = run.events.filter(type=Type.RUN_ENDED).order_by("seq").last()
    return f" at {end.data['where']}" if end and end.data.get("where") else ""


def _waits(run: Run) -> Iterator[str]:
    for wait in open_suspensions(run):
        path = " > ".join(wait.step_path)
        branch = "" if path == "main" else f" on the branch {path!r}"
        left = wait.due_at and _duration(wait.due_at - timezone.now())
        timeout = f" It times out in {left}." if left else ""
        if wait.kind == Kind.TIMER:
            yield f"It waits{branch} for a timer, due in {left}. countersign.advance() gets there."
        elif wait.kind == Kind.CALLBACK:
            yield f"It waits{branch} for the callback {wait.title!r}.{timeout}"
        elif wait.kind == Kind.CHILD:
            child = Run.objects.get(parent_wait=wait)
            yield f"It waits{branch} for a child run of {wait.title}, which {_state(child)}"
        elif wait.kind == Kind.QUESTION:
            asked = f"{' or '.join(wait.terms['to'])} to answer the question"
            yield f"It waits{branch} for {asked} {wait.question.title!r}.{timeout}"
        else:
            yield f"It waits{branch} at the gate {_gate(wait.approval)}{timeout}"


def _gate(approval: Approval) -> str:
    if approval.blocked:
        return f"{approval.title!r}, which is blocked. {approval.blocked}"
    votes = approval.votes.filter(void=False).count()
    lacking = f", which has {votes} of {approval.quorum} approvals" if approval.quorum > 1 else ""
    progress = progress_of([approval])[approval.pk]
    places = [
        f"The rule {rule.name!r} needs {one.open} more from {' or '.join(one.place.groups)}."
        for rule in progress.rules
        for one in rule.places
        if one.open
    ]
    return " ".join([f"{approval.title!r}{lacking}.", *places, *progress.notes])


def _errors(run: Run) -> Iterator[str]:
    """Also those that the workflow caught, or that will be retried."""
    types = Type.STEP_FAILED, Type.CALL_FAILED, Type.GRANT_DENIED, Type.SUSPENSION_REFUSED
    for event in run.events.filter(type__in=types).order_by("seq"):
        if error := event.data.get("error"):
            where = f" at {error['where']}" if error.get("where") else ""
            yield f"{event.data['name']} raised {error['type']}{where}: {error['message']}"
        elif (reason := event.data.get("reason") or event.data["withheld"]) not in run.error:
            yield f"This was refused: {reason}"


def _callbacks(run: Run) -> Iterator[str]:
    for callback in run.callbacks.exclude(state=Callback.State.TAKEN).order_by("pk"):
        fate = f"was set aside. {callback.problem}" if callback.problem else "has not been taken."
        yield f"A callback {callback.name!r} came early, and {fate}"


def _failed_children(run: Run) -> Iterator[str]:
    failed = Run.objects.filter(parent=run, status__in=Run.FINAL - {Run.Status.COMPLETED})
    for child in failed.order_by("pk"):
        yield f"A child run of {child.workflow.name} {_state(child)}"


def _duration(length: timedelta) -> str:
    return str(length).removesuffix(", 0:00:00")


def _some(lines: Iterable[str]) -> str:
    shown = list(lines)
    if (hidden := len(shown) - _MOST_LINES) > 0:
        shown[_MOST_LINES:] = [f"And {hidden:,} more."]
    return "\n".join(shown)
