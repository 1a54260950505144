"""What a gate keeps of an answer: it must fit the schema, and leave read-only parts alone."""

from workflows.errors import InvalidAnswer
from workflows.validation.values import Json, Problems

from . import decimal_text, read_only, validation
from .references import Node


def examine(schema: Node, answer: Json) -> tuple[Json, Problems]:
    """`answer` with any read-only part that it left out, and what is wrong with it."""
    if not read_only.has_read_only(schema):
        return answer, _problems(schema, answer)
    kept, changed = restored(schema, answer)
    if changed:
        return answer, changed
    schema = read_only.not_requiring_unset(schema)
    found = _problems(schema, kept)
    if found and not _problems(schema, answer):  # Pydantic does not check its defaults.
        return answer, []
    return kept, found


def check_answer(schema: Node, answer: Json, what: str = "The answer") -> Json:
    """Return `answer` as it will be kept, or raise `InvalidAnswer`."""
    kept, found = examine(schema, answer)
    if found:
        raise InvalidAnswer(
            f"{what} does not fit the schema: {validation.summarize(found)}.", found
        )
    return kept


def restored(schema: Node, answer: Json) -> tuple[Json, Problems]:
    """`read_only.restore` for an answer, whose `approved` flag belongs to the decision."""
    return read_only.restore(schema, answer, ["approved"] * validation.has_approved_flag(schema))


def _problems(schema: Node, answer: Json) -> Problems:
    return validation.problems(schema, answer) or decimal_text.problems(schema, answer)
