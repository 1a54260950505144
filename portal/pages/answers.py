"""A gate's answer as pages need it."""

from datetime import tzinfo

from django.http import QueryDict

from approvals.terms import Call
from portal.schemaform import MISSING, SchemaForm
from portal.schemaform.sheet import INVALID
from workflows import schemas
from workflows.values import Json


def answer_form(
    schema: dict[str, Json],
    calls: list[Call],
    data: QueryDict | None = None,
    *,
    approve: bool = True,
    initial: Json = MISSING,
    zone: tzinfo | None = None,
) -> SchemaForm:
    fixed = {"approved": approve} if schemas.has_approved_flag(schema) else None
    if any(call.answered for call in calls) and SchemaForm(schema, fixed=fixed).is_empty:
        schema = {}  # A call needs arguments that the schema gives no field for: ask for JSON.
    return SchemaForm(schema, data, initial=initial, fixed=fixed, time_zone=zone)


def default_answer(schema: dict[str, Json], calls: list[Call]) -> Json:
    """What approving with the form untouched would store, or MISSING if it has to be filled in."""
    form = answer_form(schema, calls)
    value = form.root.value
    if value is MISSING or value is INVALID:
        return MISSING
    if isinstance(value, dict):
        value = form.fixed | value
    return MISSING if schemas.problems(schema, value) else value


def without_flag(schema: dict[str, Json], answer: Json) -> Json:
    """The part of an answer that says more than the decision does, or MISSING."""
    if isinstance(answer, dict) and "approved" in answer and schemas.has_approved_flag(schema):
        answer = {key: value for key, value in answer.items() if key != "approved"}
    return MISSING if answer == {} else answer
