"""Results and answers, between workflow code and the journal.

Workflow code only gets what is read from the stored JSON, so that replay gives it the same.
"""

from contextlib import suppress
from typing import Any, NoReturn

from workflows.errors import Unretainable
from workflows.inputs.annotations import Annotation
from workflows.inputs.typed import Misfit, Shape, to_json
from workflows.models import Run
from workflows.validation.values import Json, validate_for_storage

from .branch import Branch
from .interrupts import Stall

_FIRST_TYPED_FORMAT = 3


def converts_plain_json(run: Run) -> bool:
    """In a run that began before there were types, plain JSON stays so whatever its annotation."""
    return run.journal_format >= _FIRST_TYPED_FORMAT


def outcome(branch: Branch, returns: Annotation | None, name: str, result: object) -> Json:
    """`result`, and `typed` if it was more than plain JSON. Or `withheld`, with the reason."""
    what = f"The result of {name}"
    try:
        is_plain = to_json(result, what) is result
        if returns is None or (is_plain and not _converts(branch, returns, result)):
            return {"result": validate_for_storage(result, what)}
        return {"result": validate_for_storage(returns.write(result, what), what), "typed": True}
    except Unretainable as refusal:
        withheld = {"withheld": str(refusal)}
    with suppress(Unretainable):  # It only does not fit, and may hold a payment's reference.
        withheld["returned"] = validate_for_storage(to_json(result, what), what)
    return withheld


def read_result(branch: Branch, position: str, returns: Annotation, data: dict[str, Json]) -> Any:
    may_convert = "settledBy" in data or converts_plain_json(branch.context.run)
    if "typed" not in data and not (may_convert and returns.converts(data["result"])):
        return data["result"]
    try:
        return returns.read(data["result"], f"The result of {data['name']}")
    except Misfit as misfit:
        if "typed" not in data and not converts_plain_json(branch.context.run):
            return data["result"]
        stall_at_misfit(branch, position, misfit)


def read_answer(branch: Branch, position: str, shape: Shape, answer: Json, what: str) -> Any:
    try:
        return shape.read(answer, what)
    except Misfit as misfit:
        stall_at_misfit(branch, position, misfit)


def stall_at_misfit(branch: Branch, position: str, misfit: Misfit) -> NoReturn:
    """What is stored cannot change, so it is the code that no longer matches."""
    reason = (
        f"The code no longer matches the journal on {' > '.join(branch.step_path)}, at position "
        f"{position}. {misfit} Change the type so that it takes this value, then resume the run."
    )
    branch.context.interrupt(Stall(Run.Cause.DIVERGED, reason, position))


def _converts(branch: Branch, returns: Annotation, plain: Json) -> bool:
    return converts_plain_json(branch.context.run) and returns.converts(plain)
