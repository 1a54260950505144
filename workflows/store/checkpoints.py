"""Partial passes, which read and run only the branches in which a wait has ended.

A pass that leaves every branch waiting or ended saves a checkpoint on the run. It names the forks,
or positions, of the wide `parallel`s that still wait, and keeps totals of the whole journal.
"""

from collections.abc import Iterable

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from workflows import positions
from workflows.fields import begins
from workflows.models import Event, Run, Suspension
from workflows.replay.journal import Journal, JournalRow

# With more branches to pick out than this, reading them all is quicker.
_MOST_PICKED = 50


def save(run: Run, journal: Journal, forks: Iterable[str], *, missed_news: bool) -> None:
    """With `missed_news`, a wait ended during the pass, and its branch may not have gone on."""
    # Which order of sets replays a journal of the first format takes all of it to tell.
    if run.journal_format > 1 and (still_open := sorted({*forks, *journal.forks})):
        run.checkpoint_seq = journal.began_at if missed_news else run.event_count
        run.checkpoint = {
            "forks": still_open,
            "countedTo": journal.read_to,
            "openSuspensions": journal.open_suspensions,
            "size": journal.size,
        }


def journal_from(run: Run, rows: list[JournalRow]) -> Journal:
    """`rows` begin at the run's checkpoint, if it has one."""
    if not run.checkpoint_seq:
        return Journal(rows)
    journal, saved = Journal([]), run.checkpoint
    journal.forks, journal.read_to = set(saved["forks"]), saved["countedTo"]
    journal.open_suspensions, journal.size = saved["openSuspensions"], saved["size"]
    journal.extend(rows[1:])
    journal.began_at = journal.length = journal.read_to = rows[-1][0]
    journal.replace(_needed_rows(run.pk, journal))
    return journal


def rows_after(run_pk: int, seq: int) -> list[JournalRow]:
    return _rows(Event.objects.filter(run_id=run_pk, seq__gt=seq))


def catch_up(run_pk: int, journal: Journal, rows: list[JournalRow]) -> None:
    """Add what has been written since the journal was read, and the branches that this wakes."""
    journal.extend(rows)
    if _picked(journal) != journal.picked:
        journal.replace(_needed_rows(run_pk, journal))


def take_whole(journal: Journal, fork: str) -> None:
    """Skip nothing at `fork` or beneath it, from the next `catch_up` on."""
    beneath = positions.any_branch(fork)
    journal.forks = {at for at in journal.forks if at != fork and not at.startswith(beneath)}


def has_open_wait(run_pk: int, fork: str) -> bool:
    waits = Suspension.objects.filter(run_id=run_pk, state=Suspension.State.OPEN)
    return waits.filter(begins("position", positions.any_branch(fork))).exists()


def _picked(journal: Journal) -> dict[str, set[str]]:
    """The woken branches at each fork that the pass will come to."""
    return {fork: set(names) for fork, names in journal.woken.items() if fork in journal.forks}


def _needed_rows(run_pk: int, journal: Journal) -> list[JournalRow]:
    events = Event.objects.filter(run_id=run_pk, seq__lte=journal.read_to)
    picked = journal.picked = _picked(journal)
    if sum(map(len, picked.values())) <= _MOST_PICKED:
        for fork, names in picked.items():
            woken = (begins("position", positions.branch(fork, name)) for name in names)
            outside = ~begins("position", positions.any_branch(fork))
            events = events.filter(Q(outside, *woken, _connector=Q.OR))
    return _rows(events)


def _rows(events: QuerySet[Event]) -> list[JournalRow]:
    as_text = (Cast(column, TextField()) for column in ("step_path", "data"))
    return list(events.order_by("seq").values_list("seq", "type", "position", *as_text))
