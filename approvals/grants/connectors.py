"""Connectors: side effects that run only with a grant."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from approvals.gates.terms import Call
from workflows.errors import InvalidInput, Unretainable
from workflows.inputs.annotations import Annotation, Misfit
from workflows.models import Run
from workflows.primitives.attempts import check_retries
from workflows.primitives.calls.guarded import guarded_call
from workflows.primitives.calls.protocol import GuardedCall
from workflows.primitives.steps import Implementation
from workflows.runtime.registry import require_no_generator
from workflows.schemas.validation import summarize
from workflows.validation.durations import Duration, to_timeout
from workflows.validation.names import check_name
from workflows.validation.values import Json, error_text, validate_for_storage

from .arguments import Arguments, Signature
from .defined import define, functions_named
from .native_guard import NativeGuard

P = ParamSpec("P")
R = TypeVar("R")


class Answered:
    """No dataclass, so that one inside another argument is refused and not stored."""

    def __init__(self, field: str | None) -> None:
        self.field = field


def answered(field: str | None = None) -> Any:
    """In `fn.call(...)`: this field of the approved answer or, alone, the whole answer."""
    return Answered(field)


class Connector(Generic[P, R]):
    def __init__(
        self,
        name: str,
        function: Callable[P, Any],
        idempotent: bool,
        retries: int = 0,
        timeout: float | None = None,
    ) -> None:
        require_no_generator(function, "connector")
        self.name = name
        self.idempotent, self.retries, self.timeout = idempotent, retries, timeout
        # No `__wrapped__`: tools that unwrap decorators would call the body past its guard.
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self._signature, self._returns = Signature(name, function), Annotation(function)
        self.__signature__ = self._signature.declared
        self.implementation = Implementation(function)
        define(name, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = Arguments(self._signature, args, kwargs)
        guard = NativeGuard(self._signature, arguments, self.idempotent)
        body = partial(arguments.apply, self.implementation.function)
        options = self._returns, self.idempotent, self.retries, self.timeout
        result: R = guarded_call(GuardedCall(guard, self.name, arguments.given, body, *options))
        return result

    def call(self, /, *args: Any, **kwargs: Any) -> Call:
        """Describe one exact call, for a gate's `connectors`."""
        if (
            not kwargs
            and len(args) == 1
            and isinstance(args[0], Answered)
            and args[0].field is None
        ):
            return Call(self.name, {}, True)
        arguments = Arguments(self._signature, args, kwargs)
        bound = arguments.given
        supplied = {
            name: value.field for name, value in bound.items() if isinstance(value, Answered)
        }
        fields = {name: field for name, field in supplied.items() if field is not None}
        if fields != supplied:
            raise TypeError("answered() with no field must be the only argument.")
        fixed = {name: value for name, value in bound.items() if name not in fields}
        for name in fixed:
            arguments.check(name)  # Before anyone is asked to approve a call that cannot be made.
        return Call(self.name, fixed, fields or False)

    def as_terms(self) -> str:
        """Listed by itself in `connectors`, a connector stands for its name."""
        return self.name


class _Decorator(Protocol):
    """A workflow calls an async connector plainly, and gets its result."""

    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Connector[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Connector[P, R]: ...


def connector(
    name: str, *, idempotent: bool = False, retries: int = 0, timeout: Duration | None = None
) -> _Decorator:
    """Make a function, plain or async, a connector: each call spends one grant before it starts.

    If the worker dies, the reply is lost or `timeout` passes, the run stalls for an operator. An
    `idempotent` connector is called again instead, or fails, and may have `retries` as a step does.
    Every repeat has the same `idempotency_key()`.
    """
    if callable(name):
        raise TypeError('A connector needs a name: write @connector("name").')
    check_name(name, "A connector's name")
    if type(idempotent) is not bool:
        raise TypeError("idempotent must be True or False.")
    check_retries(retries)
    if retries and not idempotent:
        raise ValueError(
            f"{name} has retries but is not idempotent, so a retry could make the call twice. "
            "Remove retries, or add idempotent=True if its service honours idempotency_key()."
        )
    seconds = to_timeout(timeout)
    return cast(
        _Decorator, lambda function: Connector(name, function, idempotent, retries, seconds)
    )


def check_result(name: str, result: Json, run: Run) -> Json:
    """An operator's result as it is stored, unless the connector could not have returned it."""
    refusals = []
    for function in functions_named(name, run):
        try:
            return _as_returned(function, result)
        except Unretainable as refusal:
            refusals.append(refusal)
    if refusals:
        raise InvalidInput(f"The workflow gets this result in place of {name}'s. {refusals[0]}")
    return result


def _as_returned(function: Callable[..., Any], result: Json) -> Json:
    returns = Annotation(function)
    wanted = f"{function.__name__} returns {returns.shown}"
    # Of a type that only a type checker can read, only whether it may be None is known.
    may_be_blank = "None" in returns.shown or "Optional" in returns.shown
    if not returns.is_usable and (result is not None or may_be_blank):
        return result
    try:
        returns.read(result, "It")
    except Misfit as misfit:
        if result is None:
            raise Unretainable(f"It cannot be blank: {wanted}.") from None
        summary = summarize(misfit.problems, most=1).removesuffix(".")
        raise Unretainable(error_text(f"It does not fit: {wanted}. {summary}.")) from None
    return validate_for_storage(returns.write(result, "The result"), "The result")
