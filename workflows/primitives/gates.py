"""Gates: waits that a reviewer decides. Only they lead to grants."""

from collections.abc import Iterable
from typing import Any, TypeVar, overload

from workflows import limits
from workflows.errors import ChangesRequested, Rejected, Unretainable
from workflows.inputs.uploads import refuse_files
from workflows.models import Run, Suspension
from workflows.runtime.advancers import Advancers
from workflows.runtime.branch import Branch, Denials, LastGate
from workflows.runtime.current import current_branch
from workflows.runtime.interrupts import Stall
from workflows.store.branch_files import View
from workflows.store.files import root_in, validate_patterns, why_unmatched
from workflows.validation.durations import Duration
from workflows.validation.values import Json, validate_for_storage

from . import answers
from .suspensions import Data, Ended, Request, wait

T = TypeVar("T")

ANY_OBJECT = {"type": "object"}


@overload
def suspend_for(
    request: Any,
    response_schema: type[T],
    *,
    title: str | None = None,
    connectors: Iterable[Any] | None = (),
    timeout: Duration | None = None,
    review: Any = None,
    files: Any = None,
    revisable: bool = False,
) -> T: ...
@overload
def suspend_for(
    request: Any,
    response_schema: answers.Schema = ...,
    *,
    title: str | None = None,
    connectors: Iterable[Any] | None = (),
    timeout: Duration | None = None,
    review: Any = None,
    files: Any = None,
    revisable: bool = False,
) -> Json: ...
def suspend_for(
    request: Any,
    response_schema: Any = ANY_OBJECT,
    *,
    title: str | None = None,
    connectors: Iterable[Any] | None = (),
    timeout: Duration | None = None,
    review: Any = None,
    files: Any = None,
    revisable: bool = False,
) -> Any:
    """Stop at a gate, and return its answer once there is one.

    Until then this does not return: the run is parked and holds nothing. It raises `Rejected`,
    `ChangesRequested` or `Expired` if the gate ends with no answer, and `Unretainable` if the
    request cannot be kept.
    """
    branch = current_branch("suspend_for()")
    entries = _connector_entries(connectors)

    def content() -> Data:
        terms = _gate_terms(branch, files, revisable)
        published = {
            **answers.shown(request, title),
            **answers.content(response_schema, timeout, terms),
            "connectors": _validate_connectors(entries),
            "review": validate_for_storage({} if review is None else _terms(review), "The review"),
        }
        _stop_endless_asking(branch, published)
        refuse_files(published["responseSchema"], "A gate's answer")
        if "files" in terms:
            run = branch.context.run
            with branch.context.connections.for_engine():
                view = View(run.workspace_version, branch.prefix, terms["files"])
                if why := why_unmatched(run.pk, view):
                    raise Unretainable(why)
                published["workspaceRoot"] = root_in(run.pk, view)
        return published

    presented = {"request": request, **answers.presented(response_schema), "connectors": entries}
    ended = wait(branch, branch.next_position(), Request(Suspension.Kind.GATE, content, presented))
    _move_past(branch, ended)
    return answers.read(branch, ended, response_schema)


def _move_past(branch: Branch, ended: Ended) -> None:
    """Raises unless the gate has an answer."""
    _, published, outcome, seq = ended
    only = published.get("terms", {}).get("files")
    shown = View(published["workspaceVersion"], published.get("workspaceBranch"), only)
    branch.last_gate = LastGate(published["suspensionId"], shown, outcome)
    answers.raise_if_expired(branch, ended, "Nobody decided the gate")

    if rule := outcome.get("rule"):  # It advances nobody, so it lifts no bar.
        _count_denial(branch, ended)
    else:
        _advance(branch, outcome, seq)
    if "answer" not in outcome:
        branch.retry_from = None
        if outcome["outcome"] == Suspension.State.SENT_BACK:
            raise ChangesRequested(outcome["decidedBy"], outcome["comment"])
        by = f"the rule “{rule}”" if rule else outcome["decidedBy"]
        raise Rejected(by, outcome["comment"], rule)


def _advance(branch: Branch, outcome: Data, seq: int) -> None:
    if outcome["outcome"] == Suspension.State.SENT_BACK:
        branch.advancers = Advancers.of_sending_back(outcome["advancedBy"], outcome["barred"], seq)
    else:
        branch.advancers = Advancers.of_decision(outcome["advancedBy"], seq)
    # The latest stands, since a branch that is run again replays earlier decisions.
    known, path = branch.context.still_barred, tuple(branch.step_path)
    if path not in known or known[path][0] < seq:
        known[path] = seq, branch.advancers.still_barred


def _asked(published: Data) -> Json:
    return [published["request"], published["connectors"]]


def _count_denial(branch: Branch, ended: Ended) -> None:
    asked, earlier = _asked(ended.published), branch.denials
    is_denial = ended.outcome["outcome"] == Suspension.State.REJECTED
    if is_denial and ended.seq > branch.context.journal.resumed_at:
        branch.denials = Denials(asked, earlier.times + 1 if earlier.asked == asked else 1)
    else:
        branch.denials = Denials()


def _stop_endless_asking(branch: Branch, published: Data) -> None:
    """A rule answers at once, so code that asks until it is approved would never stop."""
    if branch.denials.times >= limits.SAME_DENIALS and branch.denials.asked == _asked(published):
        assert branch.last_gate
        reason = (
            f"The rule “{branch.last_gate.outcome['rule']}” has rejected the same gate "
            f"{branch.denials.times} times in a row, and the workflow is asking again. Have the "
            "policy changed and resume the run, or cancel it."
        )
        branch.context.interrupt(Stall(Run.Cause.POLICY, reason))


def _gate_terms(branch: Branch, files: Any, revisable: object) -> Data:
    if not isinstance(revisable, bool):
        raise Unretainable("revisable must be True or False.")
    terms: Data = {"revisable": True} if revisable else {}
    if files is not None:
        terms["files"] = validate_for_storage(validate_patterns(files), "The list of files")
    # A gate in a branch or a child may have come between this one and the one that it revises.
    _, revised = branch.context.still_barred.get(tuple(branch.step_path), (0, frozenset[str]()))
    if barred := branch.advancers.still_barred | revised:
        terms["stillBarred"] = sorted(barred)
    return terms


def _terms(value: Any) -> Any:
    """Connector entries and review terms say how they read as JSON. The engine reads no further."""
    return value.as_terms() if hasattr(value, "as_terms") else value


def _connector_entries(connectors: Any) -> list[Any]:
    if connectors is None:
        return []
    if isinstance(connectors, str | dict) or not isinstance(connectors, Iterable):
        return [_terms(connectors)]
    entries = [_terms(entry) for entry in connectors]
    # A set's order differs from one process to the next.
    return sorted(entries, key=repr) if isinstance(connectors, set | frozenset) else entries


def _validate_connectors(entries: list[Any]) -> Json:
    if not all(isinstance(entry, str | dict) for entry in entries):
        raise Unretainable("Each entry of connectors must be a connector, its name, or a call.")
    return answers.storable(entries, "The connector list")
