"""Standing in for the body of a step or connector. All that the engine does around it is real."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from workflows.primitives.steps import Implementation


class Stub:
    """`calls` has the arguments of each time that the body ran, by name and with their defaults."""

    def __init__(
        self,
        target: Callable[..., Any],
        function: Callable[..., Any] | None,
        returns: Any,
        raises: BaseException | type[BaseException] | None,
    ) -> None:
        __tracebackhide__ = True
        implementation = getattr(target, "implementation", None)
        if not isinstance(implementation, Implementation):
            name = getattr(target, "__name__", repr(target))
            raise TypeError(f"stub takes a step or a connector itself, and {name} is neither.")
        if sum(given is not None for given in (function, returns, raises)) > 1:
            raise TypeError("stub takes only one of a function, returns= and raises=.")
        self.calls: list[dict[str, Any]] = []
        self._implementation = implementation
        self._signature = inspect.signature(getattr(target, "__func__", target))
        self._function, self._returns, self._raises = function, returns, raises

    def in_place(self) -> AbstractContextManager[object]:
        return mock.patch.object(self._implementation, "function", self._run)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        self.calls.append(dict(bound.arguments))
        if self._raises is not None:
            raise self._raises
        return self._function(*bound.args, **bound.kwargs) if self._function else self._returns

    def __repr__(self) -> str:
        return f"<Stub called with {self.calls}>"
