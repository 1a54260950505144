"""Trying a step or an idempotent call again: after a backoff, or on an operator's retry."""

from collections.abc import Callable

from workflows import positions
from workflows.runtime.branch import Branch
from workflows.validation.values import Json

from .suspensions import wait_for_timer

# Given the first attempt's position, its own, and the seconds to record as `retryIn` if it fails.
Attempt = Callable[[str, str, int | None], dict[str, Json]]

_LONGEST_BACKOFF_SECONDS = 300


def check_retries(retries: object) -> None:
    if type(retries) is not int or retries < 0:
        raise ValueError("retries must be a whole number from 0.")


def until_final(branch: Branch, retries: int, attempt: Attempt) -> tuple[str, dict[str, Json]]:
    """Replay or make attempts until one stands. Returns its position and its outcome."""
    first = position = branch.next_position()
    attempts = failures = 0
    while True:
        backoff = min(2**failures, _LONGEST_BACKOFF_SECONDS) if failures < retries else None
        data = attempt(first, position, backoff)
        if position in branch.context.journal.reopened:
            failures = 0
        elif "retryIn" in data:
            wait_for_timer(branch, positions.backoff(position), data["retryIn"])
            failures += 1
        else:
            return position, data
        attempts += 1
        position = positions.attempt(first, attempts)
