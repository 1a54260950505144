"""Checking native runs' journals, and the rows that follow from them, as replay would."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from workflows import seals
from workflows.errors import KeyMissing, Tampered
from workflows.models import Callback, Event, Run, Suspension
from workflows.replay.chain import Chain, StoredEvent
from workflows.store import journals, sealed_files, transitions
from workflows.validation.values import Json, decode, digest

from .comparison import RunRecords

Type = Event.Type

# Rows fetched at once where each may hold megabytes.
_LARGE = 20
# The parts of a `suspension_request` that its wait's row holds, and what it holds for none.
_PUBLISHED: dict[str, Json] = {
    "title": "",
    "request": None,
    "responseSchema": {},
    "connectors": [],
    "review": {},
    "terms": {},
    "advancedBy": [],
}


class _Wait(NamedTuple):
    """What the journal says of one."""

    content: str  # A digest.
    position: str
    has_row: bool  # Middleware may have refused the others.
    state: str = Suspension.State.OPEN


def check_journals(
    records: dict[int, RunRecords], missing_keys: Container[str]
) -> Iterator[tuple[int, str]]:
    """Each problem with its run's key. The lack of `missing_keys` is reported elsewhere."""
    runs = {pk: one.run for pk, one in records.items() if _has_journal(one)}
    waits: dict[int, dict[str, _Wait]] = {}  # Of the runs whose journals hold.
    problems: dict[tuple[int, str], None] = {}

    def attempt(pk: int, check: Callable[[], object]) -> None:
        try:
            check()
        except Tampered as found:
            if not (isinstance(found, KeyMissing) and found.key_id in missing_keys):
                text = str(found)
                problems[pk, text[0].lower() + text[1:]] = None

    def read(pk: int, events: Iterable[StoredEvent]) -> None:
        waits[pk] = _check_journal(records[pk], events)

    events: Any = journals.stored(Event.objects.filter(run__in=runs).order_by("run", "seq"), "run")
    unread = set(runs)
    for pk, rows in groupby(events.iterator(_LARGE), itemgetter(8)):
        unread.remove(pk)
        attempt(pk, partial(read, pk, rows))
    for pk in sorted(unread):
        attempt(pk, partial(read, pk, ()))

    # The rest is sealed over columns of the run, so it would repeat a fault that is in those.
    for pk in waits:
        attempt(pk, partial(sealed_files.require_all, runs[pk], records[pk].files))
    completed = Run.objects.filter(pk__in=waits, status=Run.Status.COMPLETED)
    for run in completed.only("status", "key", "result", "result_seal").iterator(_LARGE):
        attempt(run.pk, partial(journals.require_result, run))
    early = Callback.objects.filter(run__in=waits, state=Callback.State.EARLY)
    for callback in early.iterator(_LARGE):
        covered, what = (
            seals.of_callback(runs[callback.run_id], callback),
            f"Callback {callback.pk}",
        )
        attempt(callback.run_id, partial(seals.require, callback.seal, covered, what))
    seen = defaultdict(set)
    for wait in Suspension.objects.filter(run__in=waits).iterator(_LARGE):
        seen[wait.run_id].add(wait.pk)
        attempt(wait.run_id, partial(_check_wait, wait, waits[wait.run_id].get(wait.pk)))
    for pk, journaled in waits.items():
        for id in sorted(journaled.keys() - seen[pk]):
            if journaled[id].has_row:
                problems[pk, f"the wait {id} is in the journal, but its record is gone."] = None
    yield from problems


def _has_journal(one: RunRecords) -> bool:
    """By the audit too, since a run's own record could be made to say that it has none."""
    is_native = bool(one.audited.start) and not one.audited.is_proposal
    return (is_native or not one.run.is_outside) and not one.audited.purge


def _check_journal(one: RunRecords, events: Iterable[StoredEvent]) -> dict[str, _Wait]:
    run, start, waits, endings = one.run, one.audited.start, dict[str, _Wait](), []

    taken: set[int] = set()

    def note_end(position: str, data: Json) -> None:
        id, callback = data["suspensionId"], data.get("callback")
        if not (wait := waits.get(id)) or wait.position != position:
            raise seals.altered(f"The position of the wait {id}")
        if callback in taken:
            raise seals.altered(f"Callback {callback}, which was taken already,")
        taken.update([callback] if callback else ())
        if wait.state == Suspension.State.OPEN:
            waits[id] = wait._replace(has_row=True, state=data["outcome"])

    def noting() -> Iterator[StoredEvent]:
        for event in events:
            yield event  # By the time that this goes on, the event has been checked.
            if event[1] == Type.SUSPENSION_REQUEST:
                data = decode(event[4])
                has_row = run.is_sealed_from_start and not data.get("screened")
                waits[data["suspensionId"]] = _Wait(_published(data), event[2], has_row)
            elif event[1] == Type.SUSPENSION_ENDED:
                note_end(event[2], decode(event[4]))
            elif event[1] in (Type.RUN_ENDED, Type.RUN_RETRIED):
                endings.append(event)

    Chain().follow(run, noting())
    journals.require_status(run, endings)
    if start and start.detail.get("journalFormat", run.journal_format) != run.journal_format:
        raise Tampered("The run was passed off as an older one, and an upgrade sealed it again.")
    return waits


def _check_wait(wait: Suspension, journaled: _Wait | None) -> None:
    what = f"The wait {wait.pk}"
    if not journaled:
        raise Tampered(f"{what} is not in the journal.")
    transitions.require_sealed(wait)
    if wait.state != journaled.state:
        raise seals.altered(f"The state of the wait {wait.pk}")
    kept = [wait.title, wait.request, wait.response_schema, wait.connectors, wait.review]
    if digest([*kept, wait.terms, wait.advanced_by]) != journaled.content:
        raise seals.altered(f"What the wait {wait.pk} asks")


def _published(data: Json) -> str:
    return digest([data.get(part, absent) for part, absent in _PUBLISHED.items()])
