"""Answering a question. Who may is decided in `approvals.questions`."""

from workflows.inputs import uploads
from workflows.inputs.typed import conform
from workflows.schemas.answers import check_answer
from workflows.store.locking import RunChange
from workflows.store.transitions import end_with_answer
from workflows.validation.values import Json, validate_for_storage

from .models import Run, Suspension

Prepared = tuple[Json, dict[str, bytes]]


def prepare(suspension: Suspension, answer: Json) -> Prepared:
    """The answer as it will be kept, and its uploads. Screening them is slow, so hold no lock."""
    schema, initial = suspension.response_schema, suspension.terms.get("initial")
    answer, uploaded = uploads.separate(answer, schema, kept=initial)
    answer = check_answer(schema, validate_for_storage(answer, "The answer"))
    uploads.refuse_others(answer, {*uploaded, *uploads.paths_in([suspension.request, initial])})
    return conform(suspension.terms.get("model", ""), schema, answer), uploaded


def answer(change: RunChange, suspension: Suspension, prepared: Prepared, *, actor: str) -> Json:
    """End an open question, and return its answer."""
    kept, uploaded = prepared
    change.run.bar({actor: Run.Barred.ANSWERER})
    end_with_answer(change, suspension, kept, uploaded, answeredBy=actor)
    return kept
