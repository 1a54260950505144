"""What each notice is about, and the webhook event that reports it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypedDict

from django.db.models import F, QuerySet, TextField
from django.db.models.functions import Coalesce

from approvals.models import Approval, Notice, Question
from approvals.times import rfc3339
from portal.api import serializers
from workflows.models import Callback, Run, Suspension
from workflows.validation.values import Json, encode

Kind, State = Notice.Kind, Suspension.State


class _Facts(TypedDict):
    workflow_id: int
    name: str  # Of its callback, or of who commented.
    wait_kind: str | None
    wait_state: str | None
    gate_rule: str | None
    gate_status: str | None


if TYPE_CHECKING:
    from django_stubs_ext import WithAnnotations

    Described = WithAnnotations[Notice, _Facts]
else:
    Described = Notice

# A notice is about the first of these that it names.
_SUBJECTS: dict[str, tuple[Any, Any]] = {
    "approval_id": (Approval, serializers.ApprovalSerializer),
    "question_id": (Question, serializers.QuestionSerializer),
    "callback_id": (Callback, serializers.CallbackSerializer),
    "suspension_id": (Suspension, serializers.WaitSerializer),
    "run_id": (Run, serializers.SummarySerializer),
}
_OF_GATES = (Kind.FILED, Kind.BLOCKED, Kind.DECIDED, Kind.EXPIRED, Kind.WITHDRAWN)
_OF_WAITS: dict[tuple[str | None, str | None], str] = {
    ("callback", Kind.WAITING): "callback.awaited",
    ("callback", State.ANSWERED): "callback.taken",
    ("callback", State.EXPIRED): "callback.expired",
    ("callback", State.WITHDRAWN): "callback.withdrawn",
    ("child", Kind.WAITING): "child.started",
    ("child", State.ANSWERED): "child.completed",
    ("child", State.FAILED): "child.failed",
}
_OTHERS: dict[str, str] = {Kind.STALLED: "run.stalled", Kind.SET_ASIDE: "callback.set_aside"}


def described(notices: QuerySet[Notice]) -> QuerySet[Described]:
    return notices.annotate(
        workflow_id=F("run__workflow_id"),
        name=Coalesce("callback__name", "suspension__title", "author", output_field=TextField()),
        wait_kind=F("suspension__kind"),
        wait_state=F("suspension__state"),
        gate_rule=F("approval__rule"),
        gate_status=F("approval__status"),
    )


def type_of(notice: Described) -> str | None:
    """None if webhooks are not told of it."""
    if notice.approval_id:
        return f"approval.{notice.kind}" if notice.kind in _OF_GATES else None
    if notice.question_id:
        return f"question.{notice.kind}"
    stage = notice.wait_state if notice.kind == Kind.WAIT_ENDED else notice.kind
    return _OTHERS.get(notice.kind) or _OF_WAITS.get((notice.wait_kind, stage))


def is_callback_trouble(notice: Described) -> bool:
    """People are told of a callback only if it did not fit, or did not come."""
    return type_of(notice) in ("callback.set_aside", "callback.expired")


def is_routine(notice: Described) -> bool:
    """A rule approved its gate. Webhooks hear of that, and people only of comments on it."""
    is_allowed = bool(notice.gate_rule) and notice.gate_status == Approval.Status.APPROVED
    return is_allowed and notice.kind != Kind.COMMENTED


def bodies(notices: list[Described]) -> Iterator[str]:
    """One body a notice, holding what the API would now say of its subject."""
    subjects = [next((k, pk) for k in _SUBJECTS if (pk := getattr(n, k))) for n in notices]
    data: dict[tuple[str, object], Json] = {}
    for key, (model, serializer) in _SUBJECTS.items():
        rows = model.objects.in_bulk({pk for of, pk in subjects if of == key})
        shown = serializer(rows.values(), many=True).data
        data.update(zip(((key, pk) for pk in rows), shown, strict=True))
    for notice, subject in zip(notices, subjects, strict=True):
        event = {"type": type_of(notice), "timestamp": rfc3339(notice.at), "data": data[subject]}
        yield encode(event)
