"""Turning what a summary lists into suspensions, for reconciliation to file."""

from dataclasses import replace
from datetime import timedelta
from functools import cached_property

from approvals.models import Approval
from workflows import limits
from workflows.errors import InvalidInput
from workflows.models import EMPTY_WORKSPACE, Run, Suspension
from workflows.store import files
from workflows.store.locking import RunChange
from workflows.store.transitions import end_suspension

from .middleware import Screening
from .payloads import Content
from .summaries import ListedSuspension, Summary

State = Suspension.State

# Stored suspensions are recognised by this text, so it must not change.
CONFLICT = Content(
    refusal="The engine reported this same suspension twice, with different content. "
    "It has to suspend again, with a higher resumeCount."
)
_CONTENT_FIELDS = (
    "request",
    "response_schema",
    "connectors",
    "title",
    "review",
    "refusal",
    "due_at",
    "workspace_root",
)


class ReportedSuspensions:
    """One summary against the latest suspension of each step that the run has reported.

    Such a suspension has `reported` set to its `fullPath`, its `suspendedAt` as far as that is
    known, the `digest` of its content and, while `middleware` refuses it, the reason.
    """

    def __init__(self, change: RunChange, summary: Summary, screening: Screening) -> None:
        self.change = change
        self.summary = summary
        self.screening = screening
        self.new_gates = 0
        now, before = summary.updated_at, change.run.reported_at
        self._is_newest = bool(now and before and now > before)
        latest = change.run.suspensions.filter(reported__startswith="{")
        self.known = list(latest.defer(*Suspension.LARGE_FIELDS))
        self.by_full_path = {(w.kind, *w.reported["fullPath"]): w for w in self.known}

    def is_stale(self) -> bool:
        """Whether the summary lists a step as it was before one already seen."""
        on_path: dict[tuple[str, ...], list[Suspension]] = {}
        for wait in self.known:
            for path in {tuple(wait.step_path), tuple(wait.reported["fullPath"])}:
                on_path.setdefault(path, []).append(wait)
        return any(
            _compare(listed, wait) < 0
            for listed in self.summary.suspensions
            for path in (listed.step_path, listed.full_path)
            for wait in on_path.get(tuple(path), ())
        )

    def apply(self) -> set[str]:
        """Returns the IDs of the suspensions that the summary lists."""
        keys = {listed.step_key for listed in self.summary.suspensions}
        current = [self._match(listed, keys) for listed in self.summary.suspensions]
        kept = {wait.pk for wait in current}
        # One that lists a gate which the engine was seen to leave may be an old copy, so what it
        # omits proves nothing, unless its time shows that it is the latest.
        is_complete = self.summary.status == Run.Status.SUSPENDED and (
            self._is_newest or not any(wait.superseded for wait in current)
        )
        for wait in self.known:
            if wait.pk not in kept and (is_complete or wait.step_key in keys):
                self._retire(wait)
        if len(kept | {wait.pk for wait in self.known if not wait.superseded}) > limits.OPEN_WAITS:
            raise InvalidInput(f"The run is past the limit of {limits.OPEN_WAITS:,} open waits.")
        return kept

    def _match(self, listed: ListedSuspension, keys: set[str]) -> Suspension:
        earlier = self.by_full_path.get((listed.kind, *listed.full_path))
        if earlier is None or _compare(listed, earlier) > 0:
            return self._open(listed, listed.content, earlier, same=False)

        was_conflict = earlier.refusal == CONFLICT.refusal
        may_fix = bool(earlier.refusal) and not was_conflict
        conflicts = not may_fix and (was_conflict or _differs(listed.content, earlier))
        # It was filed under its outer step's key, which now stands for another gate.
        displaced = earlier.state == State.OPEN and listed.step_key != earlier.step_key in keys
        if earlier.state == State.WITHDRAWN or displaced or (conflicts and not was_conflict):
            content = CONFLICT if conflicts else _with_files_of(earlier, listed.content)
            return self._open(listed, content, earlier, same=True)

        if earlier.reported["suspendedAt"] is None and listed.suspended_at is not None:
            earlier.reported["suspendedAt"] = listed.suspended_at
            earlier.save(update_fields=["reported"])
        if earlier.state == State.OPEN and earlier.kind == Suspension.Kind.GATE:
            if may_fix and _differs(listed.content, earlier):
                self._set_content(earlier, listed.content)
                self.screening.apply(earlier)
                earlier.save(update_fields=[*_CONTENT_FIELDS, "reported"])
                files.attach(earlier, listed.content.attachments)
                self.change.note_gates_changed()
            elif "middleware" in earlier.reported:
                self.screening.apply_again(self.change, earlier)
            if not earlier.requested_by and self.summary.requested_by:
                self._set_requester(earlier)
                earlier.save(update_fields=["requested_by", "requested_by_kind"])
                self.change.note_gates_changed()
        return earlier

    def _open(
        self, listed: ListedSuspension, content: Content, earlier: Suspension | None, *, same: bool
    ) -> Suspension:
        """Add a suspension in place of `earlier`. For the `same` one, who asked carries over."""
        wait = Suspension(
            id=self.screening.new_id(listed.step_key),
            run=self.change.run,
            step_path=listed.step_path,
            step_key=listed.step_key,
            kind=listed.kind.value,
            state=State.OPEN.value,
            suspended_at=listed.suspended_at,
            resume_count=listed.resume_count,
            created_at=self.change.now,
            advanced_by=self._latest_deciders,
            reported={"fullPath": listed.full_path, "suspendedAt": listed.suspended_at},
        )
        self._set_content(wait, content)
        self._set_requester(wait)
        if earlier:
            if same:
                wait.advanced_by = list(dict.fromkeys([*earlier.advanced_by, *wait.advanced_by]))
                if earlier.requested_by:
                    wait.requested_by = earlier.requested_by
                    wait.requested_by_kind = earlier.requested_by_kind
            self._retire(earlier)
            earlier.reported = None
            earlier.save(update_fields=["reported"])
        self.screening.apply(wait)
        wait.save(force_insert=True)
        if wait.kind == Suspension.Kind.GATE:
            self.new_gates += 1
            files.attach(wait, content.attachments)
            self.change.note_gates_changed()
        return wait

    def _retire(self, wait: Suspension) -> None:
        """The engine has moved on: withdraw the gate if it is open, and retire its grants."""
        if wait.state == State.OPEN:
            end_suspension(self.change, wait, State.WITHDRAWN)
        if not wait.superseded:
            wait.superseded = True
            wait.save(update_fields=["superseded"])

    def _set_content(self, wait: Suspension, content: Content) -> None:
        wait.request, wait.response_schema = content.request, content.response_schema
        wait.connectors, wait.review = content.connectors, content.review
        wait.title, wait.refusal = content.title, content.refusal
        wait.workspace_root = files.root_of(content.attachments)
        if content.timeout is not None:  # From now, so that the engine's clock plays no part.
            wait.due_at = self.change.now + timedelta(seconds=content.timeout)
        wait.reported["digest"] = content.digest()

    def _set_requester(self, wait: Suspension) -> None:
        wait.requested_by = self.summary.requested_by
        wait.requested_by_kind = self.summary.requested_by_kind

    @cached_property
    def _latest_deciders(self) -> list[str]:
        """Who made the run's latest decision. They advanced it here, whatever the engine says.

        A rule advances nobody, so the gates that one closed are passed over.
        """
        decided = Approval.objects.filter(run=self.change.run, decided_by__isnull=False)
        latest = decided.only("status").order_by("-closed_at", "-pk").first()
        if latest is None:
            return []
        votes = latest.votes.filter(void=False, approves=latest.status == Approval.Status.APPROVED)
        pairs = votes.values_list("stands_for__username", "voter__username")
        return [name for pair in pairs for name in pair if name]


def _compare(listed: ListedSuspension, wait: Suspension) -> int:
    """Positive if `listed` is the later suspension of the step, zero if they are the same one."""
    if listed.resume_count != wait.resume_count:
        return listed.resume_count - wait.resume_count
    known_at: int | None = wait.reported["suspendedAt"]
    return 0 if listed.suspended_at is None or known_at is None else listed.suspended_at - known_at


def _differs(content: Content, wait: Suspension) -> bool:
    digest, root = (not wait.refusal and content.refused_hashes) or content.hashes()
    return digest != wait.reported["digest"] or root not in (EMPTY_WORKSPACE, wait.workspace_root)


def _with_files_of(wait: Suspension, content: Content) -> Content:
    """A gate that is listed again keeps its attachments, though this view may leave them out."""
    if content.attachments or content.refusal:
        return content
    shown = {file.path: files.read(file) for file in files.shown_at(wait)}
    return replace(content, attachments=shown)
