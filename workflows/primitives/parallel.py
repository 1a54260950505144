"""`parallel`: branches whose gates can be open, and whose steps can be under way, together."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from workflows import limits, positions
from workflows.errors import Unretainable
from workflows.models import Event, Suspension
from workflows.runtime.advancers import Advancers
from workflows.runtime.bodies.invocation import describe_error
from workflows.runtime.branch import Branch, Descent, OpenWait
from workflows.runtime.context import RunContext
from workflows.runtime.current import current_branch
from workflows.runtime.interrupts import JournalStale, Suspended
from workflows.runtime.registry import require_plain_function
from workflows.store import checkpoints, children
from workflows.store.transitions import end_suspension
from workflows.validation.names import step_key
from workflows.validation.values import Json, validate_text

from .branches import Branches

Type = Event.Type
Functions = dict[str, Callable[[], Any]]
Ran = tuple[Branch, Any, BaseException | None]  # With its result and its error.

# From this many branches, with those beneath them, a resume runs only the ones that it wakes.
WIDE = 32


def parallel(
    mapping: Mapping[str, Callable[[], Any]] | None = None,
    /,
    return_exceptions: bool = False,
    **named: Callable[[], Any] | int,
) -> dict[str, Any]:
    """Run each callable as a branch, and return their results by name.

    Branches begin in the order given, and each runs up to its own unanswered wait. With
    `concurrency=N`, N of them may have a step or call under way at once. If any raised, the waits
    left are withdrawn and the error of the first in that order is raised here. With
    `return_exceptions`, an error is that branch's result instead, and its siblings go on.
    """
    parent = current_branch("parallel()")
    functions, concurrency = _arguments(mapping or {}, return_exceptions, named)
    context, journal = parent.context, parent.context.journal
    fork = parent.position
    if parent.descent and parent.descent.prefix.startswith(positions.any_branch(fork)):
        _descend(parent, parent.descent, functions, concurrency)
    is_partial, is_wide = fork in journal.forks, _is_wide(parent, fork, functions)
    if not is_partial:
        _require_branches(parent, functions)
    _start(parent, parent.next_position(), list(functions))
    join = journal.past_reopened(positions.join(fork))
    joined = journal.at(join)
    context.has_branches = True
    _make_room_on_stack(len(parent.names))

    ran: dict[str, Ran] = {}

    def run(name: str) -> Branch:
        if name not in ran:
            ran[name] = _run_branch(parent, fork, name, functions[name], bool(joined))
        elif concurrency == 1 and not is_wide:
            parent.start_again()  # Here a branch may read what an earlier sibling has set.
        else:
            ran[name] = _run_afresh(context, positions.branch(fork, name))
        branch, _, error = ran[name]
        if not branch.suspended:
            _record_end(branch, join, error)
        return branch

    woken = journal.woken.get(fork, {})
    due = [name for name in functions if name in woken] if is_partial else functions
    running = Branches(context, fork, due, run)
    if concurrency == 1:
        running.run_in_turn()
    else:
        running.run_overlapping(concurrency, only_replays=bool(joined) or not context.lease)

    in_order = {name: ran[name] for name in functions if name in ran}
    branches = [branch for branch, _, _ in in_order.values()]
    ended = {name: outcome for name, outcome in in_order.items() if not outcome[0].suspended}
    raised = {name: branch for name, (branch, _, error) in ended.items() if error is not None}
    results = {name: got if error is None else error for name, (_, got, error) in ended.items()}
    waiting = [name for name in in_order if name not in ended]
    fails = bool(raised) and not return_exceptions

    # Also while they wait: an enclosing join may abandon them, and it counts every branch.
    _hand_back(parent, branches)
    ending = {"raised": list(raised), "abandoned": waiting}
    if is_partial and (joined or fails or not (waiting or _others_wait(parent, fork))):
        checkpoints.take_whole(journal, fork)  # A join takes every branch.
        parent.start_again()
    if joined:
        recorded = joined[0].data()
        _count_abandoned(parent, recorded.pop("advancers", None))
        if recorded != ending or (waiting and not fails):
            parent.diverge(join, "branches that ended otherwise")
    elif is_partial or (waiting and not fails):
        _wait(parent, fork, len(functions), branches)
    elif running.out_of_order:
        # What branches did to the variables that they share must be what each later replay does.
        parent.start_again()
    else:
        _join(parent, join, ending, _suspensions_of(branches))

    if fails:
        name, first = next(iter(raised.items()))
        steps = [at for branch in raised.values() for at in branch.retry_from or ()]
        withdrawn = _suspensions_of(branches)
        # A child that was abandoned has been cancelled, and it starts only once.
        if first.retry_from is None or any(w.kind == Suspension.Kind.CHILD for w in withdrawn):
            parent.retry_from = None
        else:
            parent.retry_from = [*steps, *(wait.position for wait in withdrawn), join]
        raise results[name]
    return results


def _hand_back(parent: Branch, branches: list[Branch]) -> None:
    if branches:
        parent.advancers = parent.advancers.after_join([branch.advancers for branch in branches])
    # Where they differ, the run has taken the old code somewhere, so False comes last.
    patches = (patch for branch in branches for patch in branch.patches.items())
    parent.patches = parent.patches | dict(sorted(patches, key=lambda patch: not patch[1]))


def _count_abandoned(parent: Branch, advancers: Json) -> None:
    """Whoever advanced a child that the join cancelled. They go first, so none is the requester."""
    if advancers:
        parent.advancers = Advancers.joined([Advancers.from_json(advancers, -1), parent.advancers])


def _run_branch(
    parent: Branch, fork: str, name: str, function: Callable[[], Any], joined: bool = False
) -> Ran:
    branch = Branch(
        parent.context,
        parent.advancers,
        names=(*parent.names, name),
        prefix=positions.branch(fork, name),
        last_gate=parent.last_gate,
        patches=parent.patches,
        joined=parent.joined or joined,
        descent=parent.descent,
    )
    return branch, *branch.run_until_blocked(function)


def _run_afresh(context: RunContext, prefix: str) -> Ran:
    """A branch may have changed what its parents gave it, so they make that anew for it."""
    descent = Descent(prefix)
    with suppress(Suspended):
        context.replay(Branch.root(context, descent))
    return descent.found or context.interrupt(JournalStale())


def _is_wide(parent: Branch, fork: str, functions: Functions) -> bool:
    return fork in parent.context.journal.forks or len(functions) >= WIDE


def _descend(parent: Branch, descent: Descent, functions: Functions, concurrency: int) -> NoReturn:
    fork = parent.next_position()
    _start(parent, fork, list(functions))
    name = dict(positions.forks(descent.prefix))[fork]
    if _is_wide(parent, fork, functions):  # Then so is each that encloses it.
        descent.lacks_variables = False
    elif concurrency == 1 and name != next(iter(functions)):
        descent.lacks_variables = True
    if descent.lacks_variables and positions.branch(fork, name) == descent.prefix:
        parent.suspend()  # It takes a new pass.
    found = _run_branch(parent, fork, name, functions[name])
    if found[0].prefix == descent.prefix:
        descent.found = found
    parent.suspend()


def _arguments(
    mapping: Mapping[str, Any], return_exceptions: object, named: dict[str, Any]
) -> tuple[Functions, int]:
    """A callable named `concurrency` is a branch like any other."""
    if not isinstance(mapping, Mapping):
        raise TypeError('parallel() needs named branches: parallel({"a": f}) or parallel(a=f).')
    concurrency = 1 if callable(named.get("concurrency")) else named.pop("concurrency", 1)
    if type(concurrency) is not int or not 1 <= concurrency <= limits.CONCURRENCY:
        raise ValueError(f"concurrency must be a whole number from 1 to {limits.CONCURRENCY:,}.")
    if isinstance(return_exceptions, int) and return_exceptions > 1:
        raise TypeError("return_exceptions must be True or False. Give concurrency by its name.")
    functions = {**mapping, **named}
    if len(functions) < len(mapping) + len(named):
        raise TypeError("parallel() was given one branch name twice.")
    if not all(map(callable, functions.values())) or callable(return_exceptions):
        raise TypeError("Each branch of parallel() must be a callable, such as lambda: step(x).")
    return functions, concurrency


def _require_branches(parent: Branch, functions: Functions) -> None:
    """A refusal journals nothing and takes no position, so replay refuses again in the same way."""
    entries = parent.context.journal.at(parent.position)
    started = entries[0].data() if entries and entries[0].type == Type.PARALLEL_STARTED else {}
    if started.get("branches") != list(functions):
        parent.retry_from = []
        if len(functions) > limits.BRANCHES:
            raise Unretainable(
                f"parallel() was given {len(functions):,} branches, and the limit is "
                f"{limits.BRANCHES:,}."
            )
        if len(parent.names) >= limits.PARALLEL_DEPTH:
            raise Unretainable(
                f"parallel() is nested deeper than the limit of {limits.PARALLEL_DEPTH} levels."
            )
        for name in functions:
            if not validate_text(name, "A branch name", limits.NAME_CHARACTERS):
                raise Unretainable("A branch name cannot be empty.")
            if len(step_key((*parent.names, name)).encode()) > limits.STEP_KEY_BYTES:
                raise Unretainable(
                    f"A step path is longer than the limit of {limits.STEP_KEY_BYTES:,} bytes."
                )
    for function in functions.values():
        require_plain_function(function, "branch")


def _make_room_on_stack(depth: int) -> None:
    """Each level takes some ten frames, so Python's own limit would come before ours."""
    if (frames := 400 + 20 * depth) > sys.getrecursionlimit():
        sys.setrecursionlimit(frames)


def _start(parent: Branch, position: str, names: list[str]) -> None:
    if not (entries := parent.recorded(position, "parallel()", Type.PARALLEL_STARTED)):
        parent.defer_event(Type.PARALLEL_STARTED, {"branches": names}, position)
    elif entries[0].data()["branches"] != names:
        parent.diverge(position, "it with other branches")


def _others_wait(parent: Branch, fork: str) -> bool:
    if not parent.names:  # Every wait of the run is in one of these branches.
        return parent.context.journal.open_suspensions > 0
    with parent.context.abort_on_error():
        return checkpoints.has_open_wait(parent.context.run.pk, fork)


def _wait(parent: Branch, fork: str, width: int, branches: list[Branch]) -> NoReturn:
    parent.suspensions += _suspensions_of(branches)
    parent.width = width + sum(branch.width for branch in branches)
    if parent.width >= WIDE:
        parent.wide_forks = [fork, *(inner for branch in branches for inner in branch.wide_forks)]
    parent.suspend()


def _suspensions_of(branches: list[Branch]) -> list[OpenWait]:
    return [suspension for branch in branches for suspension in branch.suspensions]


def _record_end(branch: Branch, join: str, error: BaseException | None) -> None:
    """For the run's page, and for `patched`. A retry of the join records it anew."""
    if branch.joined or not branch.context.lease:
        return
    position = positions.end(branch.position, join)
    entries = branch.recorded(position, "the end", Type.BRANCH_ENDED)
    if not entries or ("error" in entries[-1].data()) != (error is not None):
        ending = {} if error is None else {"error": describe_error(error)}
        branch.defer_event(Type.BRANCH_ENDED, ending, position)


def _join(
    parent: Branch, position: str, ending: dict[str, list[str]], suspensions: list[OpenWait]
) -> None:
    context = parent.context
    parent.recorded(position, "the end of parallel()")
    if not suspensions:
        parent.defer_event(Type.PARALLEL_JOINED, ending, position)
        return
    with context.commit() as change:
        ids = [wait.suspension_id for wait in suspensions]
        found = Suspension.objects.defer(*Suspension.LARGE_FIELDS).in_bulk(ids)
        left = [found[suspension_id] for suspension_id in ids]
        # An answer that was accepted meanwhile gets its turn before the branches are abandoned.
        for suspension in left:
            children.collect_if_ended(change, suspension)
        overtaken = any(suspension.state != Suspension.State.OPEN for suspension in left)
        if not overtaken:
            for suspension in left:
                end_suspension(change, suspension, Suspension.State.WITHDRAWN)
            advancers = children.advancers_of_abandoned(left)
            data = {**ending, "advancers": advancers} if advancers else ending
            change.record(Type.PARALLEL_JOINED, data, position, parent.step_path)
    if overtaken:
        if context.bodies:  # A new pass would have to wait for them.
            parent.start_again()
        context.interrupt(JournalStale())
    context.journal.open_suspensions -= len(suspensions)
    _count_abandoned(parent, advancers)
