"""What the engine asks of the layer that knows what a gate allows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from workflows.inputs.annotations import Annotation
from workflows.models import Run
from workflows.store.locking import Prefetch, RunChange
from workflows.validation.values import Json


class GrantRequest(Protocol):
    """One call's request for a grant. Its `reads` are loaded with the run's lock."""

    reads: tuple[Prefetch, ...]
    # After `spend`, as the grant spells them.
    arguments: dict[str, Json]
    # After `spend`, who allowed the call. The journal keeps it for each run of the body.
    authority: dict[str, Json]

    def spend(self, change: RunChange, key: str) -> str:
        """Use up a grant and return the idempotency key.

        Raises `GrantDenied`, `CallRefused` or `CallHeld`.
        """


class Guard(Protocol):
    """Each `key` is the idempotency key of a call that has spent its grant."""

    def write_arguments(self) -> dict[str, Json]:
        """The call's arguments as they are stored. Raises `Unretainable`."""

    def request_grant(
        self, run: Run, suspension_id: str, name: str, arguments: dict[str, Json]
    ) -> GrantRequest: ...

    def request_retry(self, workflow_id: int, key: str, arguments: dict[str, Json]) -> GrantRequest:
        """For another attempt at an idempotent call, under the same grant."""

    def allow_retry(self, change: RunChange, key: str) -> None:
        """The idempotent call has failed, so the workflow may make the same call again."""

    def stands_failed(self, change: RunChange, key: str) -> bool:
        """Whether `allow_retry` was called, and no attempt under the key has begun since."""

    def contradict(self, change: RunChange, key: str, outcome: str) -> None:
        """The call ended as "done", "failed" or "unknown", and the run was told otherwise."""


@dataclass(slots=True)
class GuardedCall:
    guard: Guard
    name: str
    arguments: dict[str, Any]
    function: Callable[[dict[str, Json]], Any]  # It takes the arguments that were granted.
    returns: Annotation
    idempotent: bool
    retries: int
    timeout: float | None
