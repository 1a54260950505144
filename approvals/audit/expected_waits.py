"""What a run's audit says of its questions, callbacks and children, and of whom they barred."""

from dataclasses import dataclass, field
from datetime import datetime

from approvals.models import AuditEntry, Question
from workflows.models import Callback

from .kinds import AuditKind, Subject

_OF_QUESTIONS = AuditKind.about(Subject.QUESTION)
_OPENS_OR_ANSWERS = (
    *(AuditKind.CALLBACK_AWAITED, AuditKind.CALLBACK_TAKEN),
    *(AuditKind.CHILD_STARTED, AuditKind.CHILD_ENDED),
)
_CALLBACK_STATES: dict[str, str] = {
    AuditKind.CALLBACK_TAKEN: Callback.State.TAKEN,
    AuditKind.CALLBACK_SET_ASIDE: Callback.State.SET_ASIDE,
}


@dataclass
class AuditedQuestion:
    filing: AuditEntry
    closing: AuditEntry | None = None

    @property
    def status(self) -> str:
        closing = self.closing
        return closing.kind.removeprefix("question_") if closing else Question.Status.PENDING


@dataclass
class AuditedCallback:
    """`data` is a digest of what was sent."""

    name: str
    data: str
    sent_by: str
    received_at: datetime
    state: str = Callback.State.EARLY
    suspension: str | None = None


@dataclass
class AuditedWaits:
    questions: dict[str, AuditedQuestion] = field(default_factory=dict)
    callbacks: dict[int, AuditedCallback] = field(default_factory=dict)
    # By workflow and run ID: the latest suspension to wait for each child.
    children: dict[tuple[str, str], str] = field(default_factory=dict)
    # By suspension: the latest entry of each wait for a callback or a child.
    unattended: dict[str, AuditEntry] = field(default_factory=dict)
    # Those who cannot decide any gate that is filed from now on.
    barred: set[str] = field(default_factory=set)
    # By version: the workspace's root as each upload left it.
    uploads: dict[int, str] = field(default_factory=dict)

    def add(self, entry: AuditEntry) -> None:
        kind, detail = entry.kind, entry.detail
        self._note_bars(entry)
        if uploaded := detail.get("uploads"):
            self.uploads[uploaded["workspaceVersion"]] = uploaded["workspaceRoot"]
        if kind in _OPENS_OR_ANSWERS:
            self.unattended[detail["suspensionId"]] = entry
        if kind == AuditKind.QUESTION_FILED:
            self.questions[detail["questionId"]] = AuditedQuestion(entry)
        elif kind in _OF_QUESTIONS and (question := self.questions.get(detail["questionId"])):
            question.closing = entry
        elif kind == AuditKind.CALLBACK_RECEIVED:
            received = AuditedCallback(detail["name"], detail["data"], entry.actor, entry.at)
            self.callbacks[detail["callback"]] = received
        elif kind in _CALLBACK_STATES and (callback := self.callbacks.get(detail["callback"])):
            callback.state, callback.suspension = _CALLBACK_STATES[kind], detail["suspensionId"]
        elif kind == AuditKind.CHILD_STARTED:
            self.children[detail["workflow"], detail["runId"]] = detail["suspensionId"]

    def _note_bars(self, entry: AuditEntry) -> None:
        if entry.kind in (AuditKind.QUESTION_ANSWERED, AuditKind.CALLBACK_RECEIVED):
            self.barred.add(entry.actor)
        elif entry.kind in (AuditKind.RUN_STARTED, AuditKind.CHILD_ENDED):
            self.barred.update(entry.detail.get("barred", ()))
