"""Telling a parent that its child run has ended.

A parent's lock comes before its child's, so a child that ends cannot take it. The child marks the
parent's wait as due instead. Whoever ended it then tells the parent, or else the sweep does.
"""

from contextlib import suppress

from django.db import OperationalError
from django.db.models import QuerySet

from workflows.inputs.uploads import paths_in
from workflows.models import Event, Run, Suspension
from workflows.validation.values import Json, digest

from . import files, lock_limits
from .branch_files import View
from .locking import RunChange, locked
from .transitions import end_suspension, end_with_answer, note_child_ended

State = Suspension.State
Type = Event.Type


def tell_parent(child: Run) -> None:
    """Call it with no lock held. Its siblings may be queueing too, each with a connection."""
    if child.is_final and child.parent_id:
        with (
            suppress(OperationalError),
            lock_limits.waiting_at_most(lock_limits.EXECUTOR_WAIT_SECONDS),
            locked(child.parent_id) as change,
        ):
            waits = Suspension.objects.defer(*Suspension.LARGE_FIELDS)
            if wait := waits.filter(pk=child.parent_wait_id, state=State.OPEN).first():
                collect(change, wait)


def collect_if_ended(change: RunChange, wait: Suspension) -> None:
    if wait.kind == Suspension.Kind.CHILD and wait.state == State.OPEN and wait.due_at:
        collect(change, wait)


def collect(change: RunChange, wait: Suspension) -> None:
    """End the parent's open wait as its child ended."""
    child = Run.objects.select_related("workflow").defer("input").get(parent_wait=wait)
    ending = child.events.filter(type=Type.RUN_ENDED).order_by("seq").last()
    ended = ending.data if ending else {}  # Retention may have removed it.
    advancers = ended["advancers"] if "advancers" in ended else _ever_advanced(child.events.all())
    outcome = {
        "runId": child.run_id,
        "status": child.status,
        "version": child.version,
        "advancers": advancers,
    }
    received: dict[str, Json] = {}
    if child.status == Run.Status.COMPLETED:
        copied = files_in(child.result, child.pk, View(child.workspace_version, None))
        received["answer"] = digest(child.result)
        if workspace := end_with_answer(change, wait, child.result, copied, **outcome):
            received["uploads"] = workspace
    else:
        error = child.error or ended.get("reason", "")
        retryable = ended.get("retryFrom") is not None
        end_suspension(change, wait, State.FAILED, error=error, retryable=retryable, **outcome)
    note_child_ended(change, wait, child, **received)


def files_in(value: Json, run_pk: int, view: View) -> dict[str, bytes]:
    """The contents of each `File` in a value that passes from this run to another."""
    found = (files.as_of(run_pk, path, view) for path in paths_in(value))
    return {file.path: files.content(file) for file in found if file}


def advancers_of_abandoned(waits: list[Suspension]) -> dict[str, Json]:
    """For waits that were just withdrawn. Empty if nobody had advanced a child of theirs."""
    of_children = [wait for wait in waits if wait.kind == Suspension.Kind.CHILD]
    events = Event.objects.filter(run__parent_wait__in=of_children)
    return _ever_advanced(events.exclude(type=Type.RUN_STARTED))  # The join has those already.


def _ever_advanced(events: QuerySet[Event]) -> dict[str, Json]:
    """A cancel stops a child at no known place, so everyone who ever advanced it counts."""
    inherited, abandoned, names, barred = list[str](), list[str](), list[str](), set[str]()
    events = events.filter(type__in=(Type.RUN_STARTED, Type.SUSPENSION_ENDED, Type.PARALLEL_JOINED))
    for type, data in events.order_by("run", "seq").values_list("type", "data").iterator():
        handed_on = data.get("advancers", {})
        barred.update(data.get("barred", ()), handed_on.get("stillBarred", ()))
        if type == Type.RUN_STARTED:
            inherited = handed_on.get("by", [])  # Retention may have removed them.
        elif type == Type.PARALLEL_JOINED:
            abandoned += handed_on.get("by", [])
        else:
            names += handed_on.get("by") or data.get("advancedBy", [])
        names += [data["answeredBy"]] if "answeredBy" in data else []
    in_turn = list(dict.fromkeys(reversed(abandoned + inherited + names)))[::-1]
    return {"by": in_turn, "stillBarred": sorted(barred)} if names or abandoned else {}
