"""Partial passes, which read and run only the branches in which a wait has ended.

A pass that leaves every branch waiting or ended saves a checkpoint on the run. It names the forks,
or positions, of the wide `parallel`s that still wait, and keeps totals of the whole journal.

A partial pass checks the seal of each event that it reads. The checkpoint's counts tell it how
many it should have found, so one that was removed shows too.
"""

from collections.abc import Iterable

from django.db.models import Q

from workflows import positions, seals
from workflows.errors import Tampered
from workflows.fields import begins
from workflows.models import Event, Run, Suspension
from workflows.replay import checked_before
from workflows.replay.chain import Chain, StoredEvent, require_sealed
from workflows.replay.event_counts import EventCounts
from workflows.replay.journal import Journal

from . import journals, sealed_files

# With more branches to pick out than this, reading them all is quicker.
_MOST_PICKED = 50


def save(run: Run, journal: Journal, forks: Iterable[str], *, missed_news: bool) -> None:
    """With `missed_news`, a wait ended during the pass, and its branch may not have gone on."""
    # Which order of sets replays a journal of the first format takes all of it to tell.
    if run.journal_format > 1 and (still_open := sorted({*forks, *journal.forks})):
        run.checkpoint_seq = journal.began_at if missed_news else journal.read_to
        counts = journal.counts_at(still_open)
        saved = {
            "counts": {fork: [one.total, one.text] for fork, one in counts.items()},
            "wokenAfter": journal.began_at if missed_news else run.event_count,
            "chain": journal.chain.to_json(),
            "openSuspensions": journal.open_suspensions,
            "size": journal.size,
        }
        run.checkpoint = saved | {"seal": seals.make(seals.of_checkpoint(run, saved))}


def journal_from(run: Run, rows: list[StoredEvent]) -> Journal:
    """`rows` begin at the run's checkpoint, if it has one. Raises `Tampered`."""
    if not run.checkpoint_seq:
        return _whole(run, rows)
    if not _is_sealed(run):  # It only saves work, so none is as good as a false or an older one.
        return _whole(run, journals.after(run.pk, 0))
    saved = run.checkpoint
    journal = Journal([], Chain.from_json(*saved["chain"]))
    journal.counts = {fork: EventCounts(*one) for fork, one in saved["counts"].items()}
    journal.forks, journal.read_to = set(journal.counts), journal.chain.length
    journal.open_suspensions, journal.size = saved["openSuspensions"], saved["size"]
    rows = [row for row in rows if row[0] > run.checkpoint_seq]
    for row in rows:
        if row[0] <= journal.read_to:
            require_sealed(run, row)
    journal.chain.follow(run, (row for row in rows if row[0] > journal.read_to))
    journals.require_status(run, rows)
    journal.extend(rows, woken_after=saved["wokenAfter"])
    journal.began_at = journal.length = journal.read_to
    journal.replace(_needed_rows(run, journal))
    return journal


def _whole(run: Run, rows: list[StoredEvent]) -> Journal:
    chain = checked_before.chain_of(run, rows)
    journals.require_status(run, rows)
    sealed_files.forget(run)
    return Journal(rows, chain)


def read_whole(run: Run) -> Journal:
    return _whole(run, journals.after(run.pk, 0))


def _is_sealed(run: Run) -> bool:
    saved = dict(run.checkpoint) if isinstance(run.checkpoint, dict) else {}
    return seals.holds(saved.pop("seal", None), seals.of_checkpoint(run, saved))


def catch_up(run: Run, journal: Journal, rows: list[StoredEvent]) -> None:
    """Add what has been written since the journal was read, and the branches that this wakes."""
    journal.chain.follow(run, rows, to_end=False)
    journal.extend(rows)
    if _picked(journal) != journal.picked:
        journal.replace(_needed_rows(run, journal))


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


def _needed_rows(run: Run, journal: Journal) -> list[StoredEvent]:
    events, skipped = Event.objects.filter(run_id=run.pk, seq__lte=journal.read_to), 0
    picked = journal.picked = _picked(journal)
    if sum(map(len, picked.values())) <= _MOST_PICKED:
        for fork, names in picked.items():
            woken = (begins("position", positions.branch(fork, name)) for name in names)
            outside = ~begins("position", positions.any_branch(fork))
            events = events.filter(Q(outside, *woken, _connector=Q.OR))
            counted = journal.counts[fork]
            skipped += counted.total - sum(map(counted.count, names))
    rows, key = list(journals.stored(events.order_by("seq"))), None
    for row in rows:
        key = require_sealed(run, row, key)
    if len({row[0] for row in rows}) + skipped != journal.read_to:
        raise Tampered("An event of the journal was moved, or removed from the database.")
    return rows
