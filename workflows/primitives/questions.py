"""Questions: waits that the requester answers. They decide nothing."""

from collections.abc import Iterable
from typing import Any, TypeVar, overload

from workflows import limits
from workflows.errors import Unretainable
from workflows.models import Run, Suspension
from workflows.runtime.current import current_branch
from workflows.validation.durations import Duration
from workflows.validation.values import Json, validate_for_storage, validate_text

from . import answers
from .suspensions import Data, Request, wait

T = TypeVar("T")


@overload
def ask(
    request: Any,
    response_schema: type[T],
    *,
    title: str | None = None,
    to: str | Iterable[str] = (),
    initial: Any = None,
    timeout: Duration | None = None,
) -> T: ...
@overload
def ask(
    request: Any,
    response_schema: answers.Schema,
    *,
    title: str | None = None,
    to: str | Iterable[str] = (),
    initial: Any = None,
    timeout: Duration | None = None,
) -> Json: ...
def ask(
    request: Any,
    response_schema: Any,
    *,
    title: str | None = None,
    to: str | Iterable[str] = (),
    initial: Any = None,
    timeout: Duration | None = None,
) -> Any:
    """Put a form, filled with `initial`, to the accounts or groups in `to`, and return the answer.

    By default it goes to the run's starter and the person that it was started for. Whoever answers
    cannot decide the run's later gates. It raises `Expired` after `timeout`.
    """
    branch = current_branch("ask()")

    def content() -> Data:
        terms: Data = {"to": _asked(to, branch.context.run)}
        if initial is not None:
            terms["initial"] = answers.storable(initial, "The initial answer")
        return answers.shown(request, title) | answers.content(response_schema, timeout, terms)

    presented = {"request": request, **answers.presented(response_schema)}
    question = Request(Suspension.Kind.QUESTION, content, presented)
    ended = wait(branch, branch.next_position(), question)
    answers.raise_if_expired(branch, ended, "Nobody answered the question")
    branch.advancers = branch.advancers.after_answer(ended.outcome["answeredBy"], ended.seq)
    return answers.read(branch, ended, response_schema)


def _asked(to: object, run: Run) -> Json:
    given = to if isinstance(to, Iterable) and not isinstance(to, str) else [to]
    what = "A name in `to`"
    names = {validate_text(name, what, limits.TITLE_CHARACTERS).strip() for name in given}
    if "" in names:
        raise Unretainable(f"{what} cannot be empty.")
    return validate_for_storage(sorted(names or {run.started_by, run.on_behalf_of} - {""}), what)
