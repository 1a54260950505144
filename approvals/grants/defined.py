"""The connectors that this process has imported, for those who know one only by its name."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from workflows.errors import Unretainable
from workflows.inputs.typed import to_json
from workflows.models import Run
from workflows.runtime import registry
from workflows.validation.values import Json, is_same

# Each name's functions, by where they are defined. Two modules may use one name.
_defined: dict[str, dict[tuple[str, str], Callable[..., Any]]] = defaultdict(dict)


def define(name: str, function: Callable[..., Any]) -> None:
    _defined[name][function.__module__, function.__qualname__] = function


def functions_named(name: str, run: Run) -> list[Callable[..., Any]]:
    """Of several connectors with this name, those in the module of the run's workflow are meant."""
    code = registry.find(run.workflow.name, run.version)
    near, known = code and code.function.__module__, _defined.get(name, {})
    return [f for (module, _), f in known.items() if module == near] or [*known.values()]


def defaults_of(name: str, run: Run) -> dict[str, Json]:
    """As a grant would hold them. Only those on which every function that may be meant agrees."""
    first, *others = [*map(_defaults, functions_named(name, run))] or [{}]
    return {
        key: value
        for key, value in first.items()
        if all(key in other and is_same(value, other[key]) for other in others)
    }


def _defaults(function: Callable[..., Any]) -> dict[str, Json]:
    found = {}
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.default is not parameter.empty:
            with suppress(Unretainable):
                found[key] = to_json(parameter.default, key)
    return found
