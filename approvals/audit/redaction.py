"""What retention leaves in place of content. Verification holds a purged run to exactly this."""

from collections.abc import Iterable

from django.db.models import Model

from approvals.models import Approval, Comment, Grant, Question, Vote
from workflows.models import Callback, Event, Run, Suspension
from workflows.validation.values import Json, digest

_ASKED: dict[str, Json] = {"title": "(content removed)", "request": None, "response_schema": {}}
_GATE: dict[str, Json] = _ASKED | {"connectors": []}
# What an approval or question has its own copy of, and so need not load with its suspension.
SUSPENSION_CONTENT = [f"suspension__{name}" for name in _GATE]

REDACTED: dict[type[Model], dict[str, Json]] = {
    Run: {"input": {}, "result": None, "error": ""},
    Event: {"data": {}},
    Suspension: _GATE | {"terms": {}},
    Approval: _GATE | {"answer": None, "comment": ""},
    Question: _ASKED | {"initial": None, "answer": None},
    Callback: {"data": None, "problem": ""},
    Vote: {"comment": "", "change": None},
    Comment: {"text": ""},
    Grant: {"arguments": None},
}


def is_redacted(row: Model) -> bool:
    return all(
        getattr(row, name) == placeholder for name, placeholder in REDACTED[type(row)].items()
    )


def grants_digest(grants: Iterable[Grant]) -> str:
    """Pins a run's grants, which cannot be derived from its connectors once those are gone."""
    return digest(sorted([str(g.approval_id), g.entry, g.connector, g.digest] for g in grants))
