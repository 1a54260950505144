"""What gates, questions and callbacks share: a schema or a class, a timeout, and an answer."""

from typing import Any

from workflows import limits
from workflows.errors import Expired
from workflows.inputs.typed import Shape, to_json
from workflows.models import Suspension
from workflows.runtime import results
from workflows.runtime.branch import Branch
from workflows.schemas.validation import validate_schema
from workflows.validation.durations import Duration, to_seconds
from workflows.validation.values import Json, validate_for_storage, validate_text

from .suspensions import Data, Ended

Schema = dict[str, Json]


def content(schema: Any, timeout: Duration | None, terms: Data) -> Data:
    shape = Shape(schema)
    if model := shape.model:
        terms = terms | {"model": model}
    published = {
        "responseSchema": validate_schema(shape.schema),
        "seconds": None if timeout is None else to_seconds(timeout, "The timeout"),
    }
    return published | {"terms": terms} if terms else published


def shown(request: Any, title: str | None) -> Data:
    return {
        "request": storable(request, "The request"),
        "title": validate_text(
            "" if title is None else title, "The title", limits.TITLE_CHARACTERS
        ),
    }


def storable(value: Any, what: str) -> Json:
    return validate_for_storage(to_json(value, what), what)


def presented(schema: Any) -> dict[str, Any]:
    """A class's schema changes with its docstring, so it need only read the answer."""
    return {"responseSchema": schema} if isinstance(schema, dict) else {}


def raise_if_expired(branch: Branch, ended: Ended, what: str) -> None:
    if ended.outcome["outcome"] == Suspension.State.EXPIRED:
        branch.retry_from = None
        raise Expired(f"{what} on {' > '.join(branch.step_path)} in time.")


def read(branch: Branch, ended: Ended, schema: Any, what: str = "The answer") -> Any:
    answer = ended.outcome["answer"]
    if isinstance(schema, dict):
        return answer
    return results.read_answer(branch, ended.position, Shape(schema), answer, what)
