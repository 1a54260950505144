"""Reading a journal off the hot path, and checking it before anything is made of it."""

from collections.abc import Iterable, Iterator

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from workflows import seals
from workflows.errors import Tampered
from workflows.models import Event, Run
from workflows.replay.chain import Chain, StoredEvent
from workflows.validation.values import decode

Type = Event.Type

_ENDED, _RETRIED = Type.RUN_ENDED.value, Type.RUN_RETRIED.value


def stored(events: QuerySet[Event], *more: str) -> QuerySet[Event, StoredEvent]:
    as_text = (Cast(column, TextField()) for column in ("step_path", "data"))
    rest = ("workspace_root", "at", "seal", *more)
    return events.values_list("seq", "type", "position", *as_text, *rest)


def after(run_pk: int, seq: int) -> list[StoredEvent]:
    return list(stored(Event.objects.filter(run_id=run_pk, seq__gt=seq).order_by("seq")))


def checked(run: Run) -> list[StoredEvent]:
    """All of it. Raises `Tampered` unless it, and the run's status, are as they were written."""
    events = after(run.pk, 0)
    Chain().follow(run, events)
    require_status(run, events)
    return events


def require_status(run: Run, events: Iterable[StoredEvent]) -> None:
    """A run is final exactly if its journal says so. `events` are checked, and its latest."""
    ended = None
    for event in _known_to(run, events):
        if event[1] in (_ENDED, _RETRIED):
            ended = decode(event[4]).get("status")
    if ended != (run.status if run.is_final else None):
        raise seals.altered("The run's status")


def require_result(run: Run) -> None:
    if run.status == Run.Status.COMPLETED:
        seals.require(run.result_seal, seals.of_result(run), "The run's result")


def require_intact_since(chain: Chain, run: Run) -> None:
    """Bring `chain` up to a locked run's row. That takes a read only if another has written."""
    if not chain.is_at(run):
        events = after(run.pk, chain.length)
        chain.follow(run, events)
        require_status(run, events)
        if not chain.is_at(run):
            raise Tampered("The journal has events that the run's own record does not count.")


def _known_to(run: Run, events: Iterable[StoredEvent]) -> Iterator[StoredEvent]:
    return (event for event in events if event[0] <= run.event_count)
