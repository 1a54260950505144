"""The calls that a gate allows, in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from django.utils.safestring import SafeString

from approvals.gates.terms import Call
from approvals.models import Grant
from portal.pages.readable import HTML_LIMIT, labels, readable, truncate
from portal.schemaform import MISSING
from portal.schemaform.display import title_of
from workflows.validation.values import Json

from .answers import formatter_for

_CALL_OVERHEAD = 600  # What a call takes on the page apart from its arguments.


@dataclass
class AnsweredArgument:
    """An argument that the answer sets. `value` is there once an answer stands."""

    label: str
    source: str
    value: SafeString | None


@dataclass
class ShownCall:
    call: Call
    arguments: SafeString | None = None
    answered: list[AnsweredArgument] = field(default_factory=list)
    grant: Grant | None = None
    is_repeat: bool = False


@dataclass
class ShownCalls:
    calls: list[ShownCall] = field(default_factory=list)
    left_out: int = 0
    is_complete: bool = True


def show_calls(
    calls: list[Call],
    schema: dict[str, Json],
    answer: Json = MISSING,
    limit: int = HTML_LIMIT,
    links: Mapping[str, str] | None = None,
) -> ShownCalls:
    shown, formatter = ShownCalls(), formatter_for(schema)

    def html(value: Json) -> SafeString:
        nonlocal limit
        drawn = readable(value, limit, links)
        limit -= len(drawn.html)
        shown.is_complete &= drawn.is_complete
        return drawn.html

    for call in calls:
        if limit <= 0:
            break
        limit -= _CALL_OVERHEAD
        entry = ShownCall(call)
        if call.arguments:
            entry.arguments = html(call.arguments)
        if isinstance(call.answered, dict):
            names = list(call.answered)
            for name, label in zip(names, labels(names), strict=True):
                if (limit := limit - _CALL_OVERHEAD // 2) <= -_CALL_OVERHEAD:
                    shown.is_complete = False
                    break
                key = call.answered[name]
                is_set = isinstance(answer, dict) and key in answer
                value = html(formatter.format_field(schema, answer, key)) if is_set else None
                entry.answered.append(AnsweredArgument(html(label), _title(schema, key), value))
        shown.calls.append(entry)
    shown.left_out = len(calls) - len(shown.calls)
    shown.is_complete &= not shown.left_out
    return shown


def _title(schema: dict[str, Json], key: str) -> str:
    """What the form calls a top-level field."""
    return truncate(title_of(schema, key) or labels([key])[0], 200)
