"""A test's view of a run, a gate and a question. Each reads the database afresh."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from approvals import models as approvals
from approvals import questions, runs
from approvals.gates import decisions
from workflows import models
from workflows.inputs.typed import to_json
from workflows.inputs.uploads import paths_in
from workflows.runtime import registry
from workflows.store import files
from workflows.store.branch_files import View
from workflows.store.sealed_files import Workspace
from workflows.validation.values import Json

from . import reports
from .people import People
from .uploads import Uploads

Row = TypeVar("Row", approvals.Approval, approvals.Question)
Handle = TypeVar("Handle", bound="_Handle")


@dataclass(repr=False)
class _Handle:
    _pk: Any
    _people: People = field(compare=False)
    _uploads: Uploads = field(compare=False)
    _work: Callable[[], None] = field(compare=False)

    def _handle(self, kind: type[Handle], pk: Any) -> Handle:
        return kind(pk, self._people, self._uploads, self._work)


class Run(_Handle):
    @property
    def _row(self) -> models.Run:
        return models.Run.objects.select_related("workflow").get(pk=self._pk)

    @property
    def id(self) -> str:
        return self._row.run_id

    @property
    def status(self) -> str:
        return self._row.status

    @property
    def error(self) -> str:
        """Why it failed, stalled, expired or was rejected."""
        return self._row.error

    @property
    def result(self) -> Any:
        """As the workflow's return annotation says, or None unless it has completed."""
        row = self._row
        if row.status != models.Run.Status.COMPLETED:
            return None
        definition = registry.find(row.workflow.name, row.version)
        return definition.read_result(row.result) if definition else row.result

    @property
    def children(self) -> list["Run"]:
        """In the order in which they started."""
        started = models.Run.objects.filter(parent=self._pk).order_by("pk")
        return [self._handle(Run, pk) for pk in started.values_list("pk", flat=True)]

    def gates(self) -> list["Gate"]:
        """Those that are open, its descendants' too."""
        return [self._handle(Gate, row.pk) for row in self._open(approvals.Approval)]

    def closed_gates(self) -> list["Gate"]:
        """Its own, oldest first. A gate that a rule closes is never open."""
        rows = self._row.approvals.exclude(status=approvals.Approval.Status.PENDING)
        return [self._handle(Gate, pk) for pk in rows.order_by("pk").values_list("pk", flat=True)]

    def gate(self, which: str | None = None) -> "Gate":
        """The only open one, or the one with this branch's name or these words in its title."""
        __tracebackhide__ = True
        found = self._only("gate", self._open(approvals.Approval), which)
        return self._handle(Gate, found.pk)

    def questions(self) -> list["Question"]:
        rows = self._open(approvals.Question)
        return [self._handle(Question, row.pk) for row in rows]

    def question(self, which: str | None = None) -> "Question":
        __tracebackhide__ = True
        found = self._only("question", self._open(approvals.Question), which)
        return self._handle(Question, found.pk)

    def callback(
        self, name: str, data: Any = None, *, key: str = "", by: str | None = None
    ) -> None:
        """Send it as another system would, or `by` a person. An early one is kept."""
        __tracebackhide__ = True
        row = self._row
        sender = self._people.acting(by or "other-system", row.workflow, service=not by)
        runs.send_callback(row, name, to_json(data, "The data"), actor=sender, key=key)
        self._work()

    def cancel(self) -> None:
        self._operate(runs.cancel_run)

    def retry(self) -> None:
        """An operator's Retry, for a run that failed at a step or an idempotent call."""
        self._operate(runs.retry_run)

    def resume(self) -> None:
        """An operator's Resume, which replays the whole run against the code as it is now."""
        self._operate(runs.resume_run)

    def settle(self, *, done: bool, result: Any = None) -> None:
        """An operator's word on a call whose outcome is unknown, as after a lost reply."""
        given = {"done": done, "result": to_json(result, "The result"), "comment": "By a test."}
        self._operate(runs.settle_run, **given)

    def read(self, path: str) -> str | bytes:
        """A file of its workspace."""
        __tracebackhide__ = True
        run = self._row
        latest = View(run.workspace_version, None)
        if file := Workspace(run).find(files.validate_path(path), latest):
            return files.read(file)
        raise FileNotFoundError(f"The workspace has no file {path}.")

    def _operate(self, action: Callable[..., object], **given: Json) -> None:
        __tracebackhide__ = True
        action(self._row, actor=self._people.acting("operator", self._row.workflow), **given)
        self._work()

    def _open(self, model: type[Row]) -> list[Row]:
        family, generation = [], [self._pk]
        while generation:
            family += generation
            children = models.Run.objects.filter(parent__in=generation)
            generation = list(children.values_list("pk", flat=True))
        rows = model.objects.filter(run__in=family, status=model.Status.PENDING)
        return list(rows.defer(*model.LARGE_FIELDS).order_by("run_id", "pk"))

    def _only(self, kind: str, rows: list[Row], which: str | None) -> Row:
        __tracebackhide__ = True
        if which is not None:
            exact = [row for row in rows if which == row.title or which in row.step_path]
            rows = exact or [row for row in rows if which in row.title]
        if len(rows) == 1:
            return rows[0]
        matching = "" if which is None else f" matching {which!r}"
        problem = f"The run has no open {kind}{matching}."
        if rows:
            problem = (
                f"The run has {len(rows)} open {kind}s{matching}. Give {kind}() a branch's name "
                f"or words from one title, or use {kind}s()."
            )
        raise AssertionError(f"{problem}\n{reports.of_run(self._row)}")

    def __repr__(self) -> str:
        return f"<Run of {self._row.workflow.name}: {self.status}>"


class _Asked(_Handle, Generic[Row]):
    """What a gate and a question have in common."""

    _model: type[Row]

    @property
    def _row(self) -> Row:
        return self._model.objects.get(pk=self._pk)

    @property
    def title(self) -> str:
        return self._row.title

    @property
    def status(self) -> str:
        return self._row.status

    @property
    def request(self) -> Json:
        return self._row.request

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.title!r}: {self.status}>"


class Gate(_Asked[approvals.Approval]):
    _model = approvals.Approval

    @property
    def id(self) -> str:
        """What `last_decision().approval_id` gives."""
        return str(self._pk)

    @property
    def connectors(self) -> Json:
        """The calls that approving allows, as the API lists them."""
        return self._row.connectors

    @property
    def rule(self) -> str | None:
        """The rule of the policy that closed it."""
        return self._row.rule or None

    def approve(
        self,
        answer: Any = decisions.ABSENT,
        *,
        by: str | Iterable[str] | None = None,
        comment: str = "",
    ) -> None:
        """One vote for each person in `by`. With none, as many eligible people as it takes."""
        __tracebackhide__ = True
        for name in [by] if isinstance(by, str) or by is None else by:
            self._vote(answer, name, comment)
        while by is None and self._row.is_pending:
            self._vote(answer, None, comment)

    def reject(
        self, comment: str = "", *, by: str | None = None, answer: Any = decisions.ABSENT
    ) -> None:
        __tracebackhide__ = True
        self._decide(decisions.decide, by, approve=False, answer=_json(answer), comment=comment)

    def request_changes(self, comment: str, *, by: str | None = None) -> None:
        __tracebackhide__ = True
        self._decide(decisions.request_changes, by, comment=comment)

    def _vote(self, answer: Any, by: str | None, comment: str) -> None:
        """With no answer, a later voter approves the earlier ones', as on the gate's page."""
        __tracebackhide__ = True
        if answer is decisions.ABSENT and (standing := self._row.answer) is not None:
            answer = standing
        self._decide(decisions.decide, by, approve=True, answer=_json(answer), comment=comment)

    def _decide(self, action: Callable[..., object], by: str | None, **given: Any) -> None:
        __tracebackhide__ = True
        row, people = self._row, self._people
        action(row, actor=people.reviewer(by, row) if by else people.next_reviewer(row), **given)
        self._work()


class Question(_Asked[approvals.Question]):
    _model = approvals.Question

    @property
    def initial(self) -> Json:
        """What its form starts with. `answer(question.initial | changes)` corrects that."""
        return self._row.initial

    def answer(self, answer: Any, *, by: str | None = None) -> None:
        """With no `by`, the first person asked answers."""
        __tracebackhide__ = True
        row = self._row
        actor = self._people.account(by) if by else self._people.answerer(row)
        given = self._uploads.attach(_json(answer), kept=paths_in(row.initial))
        questions.answer(row, actor=actor, answer=given)
        self._work()


def _json(answer: Any) -> Any:
    return answer if answer is decisions.ABSENT else to_json(answer, "The answer")
