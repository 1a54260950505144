"""Telling a parent that its child run has ended.

A parent's lock comes before its child's, so a child that ends cannot take it. The child marks the
parent's wait as due instead. Whoever ended it then tells the parent, or else the sweep does.
"""

import hmac
from contextlib import suppress

from django.db import OperationalError
from django.db.models import QuerySet

from workflows import positions, seals
from workflows.errors import KeyMissing, Tampered
from workflows.inputs.uploads import paths_in
from workflows.models import Event, Run, Suspension
from workflows.replay.chain import StoredEvent
from workflows.validation.values import Json, decode, digest

from . import files, journals, lock_limits
from .branch_files import View
from .locking import RunChange, locked
from .sealed_files import Workspace
from .transitions import end_suspension, end_with_answer, note_child_ended, require_sealed

State = Suspension.State
Type = Event.Type


def tell_parent(child: Run) -> None:
    """Call it with no lock held. Its siblings may be queueing too, each with a connection."""
    if child.is_final and child.parent_id:
        with (
            suppress(OperationalError, Tampered),  # The sweep then meets it.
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
    require_sealed(wait)
    child, ended = _ended_child(change.run, wait)
    advancers = ended["advancers"] if "advancers" in ended else _ever_advanced(child.events.all())
    outcome = {
        "runId": child.run_id,
        "status": child.status,
        "version": child.version,
        "advancers": advancers,
    }
    received: dict[str, Json] = {}
    if child.status == Run.Status.COMPLETED:
        copied = files_in(child.result, child, View(child.workspace_version, None))
        received["answer"] = digest(child.result)
        if workspace := end_with_answer(change, wait, child.result, copied, **outcome):
            received["uploads"] = workspace
    else:
        error = ended.get("error") or ended.get("reason", "")
        retryable = ended.get("retryFrom") is not None
        end_suspension(change, wait, State.FAILED, error=error, retryable=retryable, **outcome)
    note_child_ended(change, wait, child, **received)


def run_id_suffix(parent: Run, position: str) -> str:
    """The same after a restore, and not one that a caller could have taken."""
    return hmac.digest(parent.key.encode(), f"child:{position}".encode(), "sha256").hex()[:12]


def _ended_child(parent: Run, wait: Suspension) -> tuple[Run, dict[str, Json]]:
    """With the data of its `run_ended`. Raises `Tampered` unless both are true."""
    children = Run.objects.select_related("workflow").defer("input")
    child, first_at = children.filter(parent_wait=wait).first(), positions.first(wait.position)
    is_ours = child and child.run_id.endswith(run_id_suffix(parent, first_at))
    if not (child and is_ours and child.parent_id == parent.pk and child.is_final):
        raise seals.altered(f"The child run of the wait {wait.pk}")
    # Retention has removed the journal of one that failed before its parent was retried.
    if child.purged_at and child.status != Run.Status.COMPLETED and first_at != wait.position:
        return child, {}
    endings = [event for event in _checked_journal(child) if event[1] == Type.RUN_ENDED]
    return child, decode(endings[-1][4])


def _checked_journal(child: Run) -> list[StoredEvent]:
    try:
        events = journals.checked(child)
        journals.require_result(child)
    except KeyMissing:
        raise
    except Tampered as found:
        raise Tampered(f"The child run {child.run_id} cannot be relied on. {found}") from None
    return events


def files_in(value: Json, run: Run, view: View) -> dict[str, bytes]:
    """The contents of each `File` in a value that passes from this run to another."""
    workspace = Workspace(run)
    found = (workspace.find(path, view) for path in paths_in(value))
    return {file.path: files.content(file) for file in found if file}


def advancers_of_abandoned(waits: list[Suspension]) -> dict[str, Json]:
    """For waits that were just withdrawn. Empty if nobody had advanced a child of theirs."""
    of_children = [wait for wait in waits if wait.kind == Suspension.Kind.CHILD]
    for child in Run.objects.filter(parent_wait__in=of_children).select_related("workflow"):
        _checked_journal(child)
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
