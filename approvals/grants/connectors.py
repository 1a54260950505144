"""Connectors: side effects that run only with a grant."""

import builtins
import inspect
from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import (
    Any,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    get_type_hints,
    is_typeddict,
    overload,
)

import pydantic

from approvals.gates.terms import Call
from workflows.errors import InvalidInput
from workflows.primitives.attempts import check_retries
from workflows.primitives.calls.guarded import guarded_call
from workflows.primitives.calls.protocol import GuardedCall
from workflows.primitives.steps import Implementation
from workflows.runtime.registry import require_no_generator
from workflows.validation.durations import Duration, to_timeout
from workflows.validation.names import check_name
from workflows.validation.values import Json, encode, error_text, pointer

from .native_guard import NativeGuard

P = ParamSpec("P")
R = TypeVar("R")

# Each name's functions, by where they are defined. Two modules may use one name.
_defined: dict[str, dict[tuple[str, str], Callable[..., Any]]] = defaultdict(dict)


@dataclass(frozen=True)
class Answered:
    field: str | None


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
        self.__signature__ = inspect.signature(function)
        self.implementation = Implementation(function)
        self._guard = NativeGuard(self._bind_answer, idempotent)
        _defined[name][function.__module__, function.__qualname__] = function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        body = partial(self.implementation.function, *args, **kwargs)
        options = self.idempotent, self.retries, self.timeout
        call = GuardedCall(self._guard, self.name, self._bind(args, kwargs), body, *options)
        result: R = guarded_call(call)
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
        bound = self._bind(args, kwargs)
        supplied = {
            name: value.field for name, value in bound.items() if isinstance(value, Answered)
        }
        fields = {name: field for name, field in supplied.items() if field is not None}
        if fields != supplied:
            raise TypeError("answered() with no field must be the only argument.")
        fixed = {name: value for name, value in bound.items() if name not in fields}
        return Call(self.name, fixed, fields or False)

    def as_terms(self) -> str:
        """Listed by itself in `connectors`, a connector stands for its name."""
        return self.name

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Arguments by name with defaults applied, so that equal calls read the same."""
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        for name, parameter in self.__signature__.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                extra = arguments.pop(name)
                if clash := extra.keys() & arguments.keys():
                    raise TypeError(f"{self.name} was given two arguments named {min(clash)}.")
                arguments |= extra
        return arguments

    def _bind_answer(self, answer: dict[str, Any]) -> dict[str, Any] | None:
        try:
            return self._bind((), answer)
        except TypeError:
            return None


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


def check_result(name: str, result: Json, *, near: str) -> None:
    """Refuse what the connector's annotation says that it could not have returned.

    Of several connectors with this name, those in the module `near` are meant.
    """
    known = _defined.get(name, {})
    functions = [f for (module, _), f in known.items() if module == near] or [*known.values()]
    misfits = [_misfit(function, result) for function in functions]
    if misfits and all(misfits):
        raise InvalidInput(f"The workflow gets this result in place of {name}'s. {misfits[0]}")


def _misfit(function: Callable[..., Any], result: Json) -> str:
    written = inspect.signature(function).return_annotation
    if written is inspect.Signature.empty:
        return ""
    shown = written if isinstance(written, str) else inspect.formatannotation(written)
    wanted, blank = f"{function.__name__} returns {shown}", result is None
    try:
        _adapter(function, written).validate_json(encode(result), strict=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = f"{pointer(first['loc'])}: " if first["loc"] else ""
        if not blank:
            return error_text(f"It does not fit: {wanted}. {where}{first['msg']}.")
    except (NameError, pydantic.PydanticUserError):  # A type that only a type checker can read.
        if not blank or "None" in shown or "Optional" in shown:
            return ""
    else:
        return ""
    return f"It cannot be blank: {wanted}."


def _adapter(function: Callable[..., Any], written: object) -> pydantic.TypeAdapter[Any]:
    alone = SimpleNamespace(__annotations__={"return": written})
    names = vars(inspect.getmodule(function) or builtins)
    expected = get_type_hints(alone, names, include_extras=True)["return"]
    if is_typeddict(expected):  # Pydantic does not take Python 3.11's own.
        fields: dict[str, Any] = {
            key: (hint, ... if key in expected.__required_keys__ else None)
            for key, hint in get_type_hints(expected).items()
        }
        expected = pydantic.create_model(expected.__name__, **fields)
    return pydantic.TypeAdapter(expected)
