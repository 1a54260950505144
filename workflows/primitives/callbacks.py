"""Waits for data that another system sends."""

from typing import Any, TypeVar, overload

from workflows import callbacks, seals
from workflows.inputs.uploads import refuse_files
from workflows.models import Suspension
from workflows.runtime.current import current_branch
from workflows.validation.durations import Duration
from workflows.validation.values import Json

from . import answers
from .suspensions import Data, Request, wait

T = TypeVar("T")


@overload
def wait_for_callback(name: str, schema: type[T], *, timeout: Duration | None = None) -> T: ...
@overload
def wait_for_callback(
    name: str, schema: answers.Schema | None = None, *, timeout: Duration | None = None
) -> Json: ...
def wait_for_callback(name: str, schema: Any = None, *, timeout: Duration | None = None) -> Any:
    """Return the data of the run's next callback with this name, which may have come already.

    With no schema, any JSON fits. It raises `Expired` after `timeout`.
    """
    branch = current_branch("wait_for_callback()")
    schema = {} if schema is None else schema

    def content() -> Data:
        published = {"title": callbacks.validate_name(name), **answers.content(schema, timeout, {})}
        refuse_files(published["responseSchema"], "A callback")
        return published

    callback = Request(
        Suspension.Kind.CALLBACK,
        content,
        {"title": name, **answers.presented(schema)},
        lambda change, suspension, _: callbacks.take_early(change, suspension),
    )
    ended = wait(branch, branch.next_position(), callback)
    taken, known = ended.outcome.get("callback"), branch.context.callbacks_taken
    if taken and known.setdefault(taken, ended.position) != ended.position:
        branch.context.distrust(seals.altered(f"Callback {taken}, which was taken already,"))
    answers.raise_if_expired(branch, ended, f"The callback {name} did not come")
    return answers.read(branch, ended, schema, callbacks.DATA)
