"""Signals that unwind workflow code.

They pass through `except Exception`, and the run's context remembers them, so code that swallows
one meets it again at its next durable call.
"""


class Interrupt(BaseException):
    pass


class Suspended(Interrupt):
    """This branch waits. Its siblings go on."""


class Stall(Interrupt):
    """The run needs an operator."""

    def __init__(self, cause: str, reason: str, position: str = "") -> None:
        super().__init__(reason)
        self.cause = cause
        self.position = position


class JournalFull(Interrupt):
    """The journal is full, so the run fails."""


class JournalStale(Interrupt):
    """A suspension ended after the journal was read, and what comes next depends on it."""


class ShuttingDown(Interrupt):
    """The worker is stopping, and hands the run back before the next step."""


class Aborted(Interrupt):
    """This executor can write no more: its lease is gone, or the database is."""


def gravity(interrupt: Interrupt) -> int:
    """Of several in one pass, the one that says most must be recorded."""
    kinds = JournalStale, ShuttingDown, JournalFull, Stall, Aborted
    return max(rank for rank, kind in enumerate((Interrupt, *kinds)) if isinstance(interrupt, kind))
