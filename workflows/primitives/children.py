"""Child runs: another workflow's run, which the branch waits for as a join waits for a branch."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, overload

from django.utils.text import slugify

from workflows import actions, limits, positions
from workflows.errors import ChildFailed, InvalidInput, UnknownWorkflow
from workflows.inputs.typed import Misfit, to_json
from workflows.models import Run, Suspension
from workflows.runtime import registry, results
from workflows.runtime.advancers import Advancers
from workflows.runtime.branch import Branch
from workflows.runtime.current import current_branch
from workflows.signals import WaitEvent
from workflows.store import branch_files, children
from workflows.store.locking import RunChange, locked
from workflows.validation.values import Json

from .suspensions import Data, Ended, Request, require_same, wait

T = TypeVar("T")


@overload
def child_run(workflow: Callable[..., T], input: Any = None) -> T: ...
@overload
def child_run(workflow: str, input: Any = None) -> Any: ...
def child_run(workflow: Any, input: Any = None) -> Any:
    """Start a run of a workflow, given as its function or name, and return that run's result.

    `input` holds its keyword arguments. It raises `ChildFailed` if the run ends in any other way.
    """
    branch = current_branch("child_run()")
    name, input = _name_of(workflow), {} if input is None else input
    position = branch.next_position()
    retried = _retried(branch, position)

    def content() -> Data:
        if retried:
            return {part: retried[part] for part in ("title", "request")}
        start = _checked_start(branch, name, input)
        return {
            "title": name,
            "request": start.pop("input"),
            "start": start | {"advancers": branch.advancers.to_json()},
        }

    def on_open(change: RunChange, suspension: Suspension, published: Data) -> None:
        if retried:
            child = _take_over(retried["suspensionId"], suspension)
        else:
            child = _start(change, suspension, published, _run_id(branch, position))
        detail = {"workflow": name, "runId": child.run_id, "suspensionId": suspension.pk}
        change.announce(WaitEvent.CHILD_STARTED, **detail)
        if child.is_final:
            children.collect(change, suspension)

    child = Request(Suspension.Kind.CHILD, content, {"title": name, "request": input}, on_open)
    if retried:
        require_same(branch, position, retried, child)
    ended = wait(branch, position, child)
    # If nobody advanced the child, the branch's own keep their place among those beside it.
    if advancers := ended.outcome["advancers"]:
        branch.advancers = Advancers.from_json(advancers, ended.seq)
    return _result(branch, ended) if "answer" in ended.outcome else _raise_failure(branch, ended)


def _name_of(workflow: object) -> str:
    if isinstance(workflow, str):
        return workflow
    for name, versions in registry.definitions.items():
        if any(definition.function is workflow for definition in versions.values()):
            return name
    raise TypeError("child_run() takes a function that has @workflow, or a workflow's name.")


def _checked_start(branch: Branch, name: str, input: Any) -> Data:
    run, journal = branch.context.run, branch.context.journal
    depth = journal.started.get("depth", 0) + 1
    if depth > limits.CHILD_DEPTH:
        raise InvalidInput(f"Child runs are nested past the limit of {limits.CHILD_DEPTH} levels.")
    try:
        definition = registry.latest(name)
    except UnknownWorkflow as error:
        raise InvalidInput(str(error)) from None
    with branch.context.connections.for_engine():
        if registry.get_workflow(name).outside:
            raise InvalidInput(f"{name} runs on another engine, so it cannot be a child.")
        if journal.family_size is None:
            journal.family_size = Run.objects.filter(root=run.root_id or run.pk).count()
    if journal.family_size >= limits.CHILDREN:
        raise InvalidInput(
            f"The run is at the limit of {limits.CHILDREN:,} child runs, which it shares with its "
            "own children and parents."
        )
    start = actions.checked_input(definition, to_json(input, "The child's input"))
    journal.family_size += 1
    return start | {"version": definition.version, "depth": depth}


def _run_id(branch: Branch, position: str) -> str:
    run = branch.context.run
    label = slugify(branch.names[-1])[:40] if branch.names else ""
    parts = run.run_id[:140], label, children.run_id_suffix(run, position)
    return ".".join(filter(None, parts))


def _start(change: RunChange, suspension: Suspension, published: Data, run_id: str) -> Run:
    started = {"input": published["request"], **published["start"]}
    view = branch_files.view_of(suspension)
    copied = children.files_in(published["request"], change.run, view)
    workflow = registry.get_workflow(suspension.title)
    return actions.start_child(change.run, suspension, workflow, run_id, started, copied)


def _retried(branch: Branch, position: str) -> Data | None:
    """What the last wait here for a child published, if an operator's retry has set it aside."""
    journal, found = branch.context.journal, None
    while position in journal.reopened:
        for entry in journal.at(position)[:1]:
            if (published := entry.data()).get("kind") == Suspension.Kind.CHILD:
                found = published
        position = positions.reopened(position)
    return found


def _take_over(earlier_wait: str, suspension: Suspension) -> Run:
    """An operator's retry of the parent goes on with the child that it has, and starts no other."""
    pk = Run.objects.values_list("pk", flat=True).get(parent_wait=earlier_wait)
    with locked(pk) as its_change:
        its_change.run.parent_wait_id = suspension.pk
        actions.retry_child(its_change)
    return its_change.run


def _result(branch: Branch, ended: Ended) -> Json:
    name = ended.published["title"]
    try:
        definition = registry.find(name, ended.outcome["version"]) or registry.latest(name)
        return definition.read_result(ended.outcome["answer"])
    except UnknownWorkflow:
        branch.diverge(ended.position, f"no code for {name}, by which to read its result")
    except Misfit as misfit:
        results.stall_at_misfit(branch, ended.position, misfit)


def _raise_failure(branch: Branch, ended: Ended) -> NoReturn:
    outcome = ended.outcome
    branch.retry_from = [ended.position] if outcome["retryable"] else None
    name = ended.published["title"]
    raise ChildFailed(name, outcome["runId"], outcome["status"], outcome["error"])
