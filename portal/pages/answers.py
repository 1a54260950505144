"""A gate's answer as pages need it: the form for it, and the votes that stand behind it."""

from collections import defaultdict
from collections.abc import Collection
from datetime import tzinfo
from uuid import UUID

from django.http import QueryDict

from approvals import eligibility
from approvals.access import access_of_each
from approvals.models import Approval, Vote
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


def standing_votes(approvals: Collection[Approval]) -> dict[UUID, list[Vote]]:
    """The votes that would count if each open gate were decided now. At most three queries."""
    shared = {a.pk: a for a in approvals if a.is_pending and a.quorum > 1}
    standing: dict[UUID, list[Vote]] = defaultdict(list)
    if not shared:
        return standing
    cast = Vote.objects.filter(approval__in=shared, void=False).select_related("voter")
    if votes := list(cast.defer("comment")):
        voters = {access.account.pk: access for access in access_of_each(v.voter for v in votes)}
        elsewhere = eligibility.voters_elsewhere(shared.values())
        for vote in votes:
            approval = shared[vote.approval_id]
            if not eligibility.refusal(voters[vote.voter_id], approval, elsewhere[approval]):
                standing[approval.pk].append(vote)
    return standing
