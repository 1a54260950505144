"""Side effects inside a graph, which run only with a grant."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from langgraph.config import get_config
from langgraph.func import task

from ..client import Client
from ..errors import GrantDenied, InvalidInput
from ..records import Approval, Json
from .values import as_json

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class ClosedGates:
    """The closed gates of the graph's latest superstep that had any, by the task that asked."""

    client: Client
    by_task: Mapping[str, Sequence[Approval]]


closed_gates: ContextVar[ClosedGates] = ContextVar("countersign_decided")
_token: ContextVar[str | None] = ContextVar("countersign_grant_token")


def idempotency_key() -> str:
    """Inside a connector: the same when the call is retried, and different for each call."""
    where = get_config()["configurable"]
    return hashlib.sha256(f"{where['thread_id']}\0{where['checkpoint_ns']}".encode()).hexdigest()


def grant_token() -> str:
    """Inside a connector or a reviewed tool: a JWT that proves this call's grant."""
    try:
        token = _token.get()
    except LookupError:
        raise GrantDenied("grant_token() works only in a connector or a reviewed tool.") from None
    if token is None:
        raise GrantDenied(
            "This call has no grant token: it was first redeemed over five minutes ago or by "
            "another account, or the server is older than this client."
        )
    return token


def _closed_gates_for(name: str) -> ClosedGates:
    if state := closed_gates.get(None):
        return state
    raise GrantDenied(f"{name} has no grant: the graph was not resumed by Countersign.")


@contextmanager
def redeemed(name: str, arguments: Json, key: str, *, idempotent: bool) -> Iterator[None]:
    """Make the call inside this."""
    state = _closed_gates_for(name)
    # A node that asked for itself never spends what a parallel node was granted.
    inside = get_config()["configurable"]["checkpoint_ns"]
    own = [gates for task_id, gates in state.by_task.items() if task_id in inside]
    approvals = [approval for gates in own or state.by_task.values() for approval in gates]
    arguments = as_json(arguments, f"In {name}, arguments")
    before = _token.set(
        state.client.redeem_among(approvals, name, arguments, call_key=key, idempotent=idempotent)
    )
    try:
        yield
    finally:
        _token.reset(before)


class Connector(Generic[P, R]):
    def __init__(self, name: str, function: Callable[P, R], idempotent: bool) -> None:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInput(f"The connector {name} must be a plain function, not async.")
        self.name = name
        self._signature = inspect.signature(function)

        # LangGraph would fill in a parameter named `config` or `store`, so it is shown none.
        def granted(args: Any, kwargs: Any) -> Any:
            arguments = self.call(*args, **kwargs)["arguments"]
            with redeemed(name, arguments, idempotency_key(), idempotent=idempotent):
                return function(*args, **kwargs)

        # A node runs again from its top on every resume, but a task's result is checkpointed.
        granted.__name__ = name
        self._task = task(granted)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        _closed_gates_for(self.name)
        return self._task(args, kwargs).result()

    def call(self, *args: P.args, **kwargs: P.kwargs) -> dict[str, Json]:
        """An entry for an interrupt's `connectors` that allows exactly this call, once."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = as_json(bound.arguments, f"In {self.name}, arguments")
        return {"connector": self.name, "arguments": arguments}


def connector(
    name: str, *, idempotent: bool = False
) -> Callable[[Callable[P, R]], Connector[P, R]]:
    """Make a function redeem a grant before it runs.

    If the process dies during the call, it is not made again unless it is `idempotent`.
    """
    return lambda function: Connector(name, function, idempotent)
