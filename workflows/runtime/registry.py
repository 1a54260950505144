"""The workflow functions that this process has imported."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from workflows.errors import InvalidInput, UnknownWorkflow
from workflows.inputs.annotations import Annotation
from workflows.inputs.encoding import to_json
from workflows.inputs.parameters import Parameters
from workflows.models import Workflow
from workflows.store import queries
from workflows.validation.names import check_name
from workflows.validation.values import Json, validate_for_storage

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Definition:
    name: str
    version: int
    function: Callable[..., Any]

    @cached_property
    def parameters(self) -> Parameters:
        """Built on first use, by when the names in the type hints are all defined."""
        return Parameters(self.name, self.function)

    @cached_property
    def _returns(self) -> Annotation:
        return Annotation(self.function)

    def write_result(self, value: object, *, converts_plain: bool = True) -> Json:
        """As it will be stored, or `Unretainable`."""
        what = "The workflow's result"
        if not converts_plain and to_json(value, what) is value:
            return validate_for_storage(value, what)
        return validate_for_storage(self._returns.write(value, what), what)

    def read_result(self, stored: Json) -> Any:
        """As the function's annotation says, or `Misfit`."""
        what = f"The result of {self.name}"
        return self._returns.read(stored, what) if self._returns.converts(stored) else stored


definitions: dict[str, dict[int, Definition]] = {}


def workflow(name: str, *, version: int = 1) -> Callable[[F], F]:
    """Register a workflow. New runs take the highest version; a run keeps the one it started on."""
    if callable(name):
        raise TypeError('A workflow needs a name: write @workflow("name").')
    check_name(name, "A workflow's name")
    if type(version) is not int or not 0 < version < 2**31:
        raise ValueError("A workflow's version must be a whole number from 1.")

    def register(function: F) -> F:
        require_plain_function(function, "workflow")
        versions = definitions.setdefault(name, {})
        if (other := versions.get(version)) and _origin(other.function) != _origin(function):
            raise ValueError(
                f"Workflow {name!r} version {version} is already {_origin(other.function)}."
            )
        versions[version] = Definition(name, version, function)
        return function

    return register


def require_plain_function(function: Callable[..., Any], kind: str) -> None:
    """Calling a coroutine or generator function runs nothing, which would pass for success."""
    require_no_generator(function, kind)
    if inspect.iscoroutinefunction(function):
        raise TypeError(
            f"A {kind} must be a plain function, not async. It can call async steps plainly."
        )


def require_no_generator(function: Callable[..., Any], kind: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"A {kind} must be a plain function, not a generator.")


def find(name: str, version: int | None) -> Definition | None:
    return definitions.get(name, {}).get(version or 0)


def latest(name: str) -> Definition:
    if versions := definitions.get(name):
        return versions[max(versions)]
    raise UnknownWorkflow(
        f"This server has no code for the workflow {name!r}. Check COUNTERSIGN_WORKFLOWS."
    )


def get_workflow(name: str) -> Workflow:
    """The row for a workflow, made if the code is here and the row is not yet."""
    try:
        check_name(name, "A workflow's name")
    except InvalidInput as error:
        raise UnknownWorkflow(str(error)) from None
    if found := queries.workflow_named(name):
        return found
    if name not in definitions:
        raise UnknownWorkflow(f"There is no workflow named {name!r}.")
    return Workflow.objects.get_or_create(name=name)[0]


def store_workflows() -> None:
    """Give every imported workflow its row."""
    rows = [Workflow(name=name) for name in sorted(definitions)]
    Workflow.objects.bulk_create(rows, ignore_conflicts=True)


def _origin(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"
