"""What has changed since the gate that was sent back: its calls, request, files and terms."""

from collections import defaultdict
from dataclasses import dataclass

from django.utils.safestring import SafeString

from approvals.gates.terms import Call, calls_of
from approvals.models import Approval
from portal.pages.differences import Comparison
from portal.schemaform import MISSING
from workflows.inputs.uploads import name_of
from workflows.models import WorkspaceFile
from workflows.store.files import intact_contents
from workflows.validation.values import Json

from .files import LISTED, files_of
from .previews import text_of

_COMPARED_BYTES = 2**21  # Of all the files whose lines one page compares.
_COMPARED = ("request", "connectors", "response_schema", "review", "workspace_root", "suspension")


@dataclass
class FileChange:
    """`lines` is None if they were not compared, and empty if no line differs."""

    old: WorkspaceFile | None
    new: WorkspaceFile | None
    lines: SafeString | None = None

    @property
    def names(self) -> list[str]:
        paths = (file.path for file in (self.old, self.new) if file)
        return list(dict.fromkeys(name_of(path) or path for path in paths))


@dataclass
class Revision:
    """Each part has its own room, so that a long request cannot hide a change to the calls."""

    calls: Comparison
    request: Comparison
    terms: Comparison
    files: list[FileChange]
    is_complete: bool

    @property
    def is_unchanged(self) -> bool:
        return not (self.calls.changes or self.request.changes or self.terms.changes or self.files)

    @property
    def unchanged(self) -> list[str]:
        parts = {"request": self.request.changes, "calls": self.calls.changes, "files": self.files}
        return [name for name, changes in parts.items() if not changes]


def changes_since(earlier: Approval, approval: Approval, files: list[WorkspaceFile]) -> Revision:
    """`files` are those of `approval`. At most four queries."""
    earlier.refresh_from_db(fields=_COMPARED)
    calls, request, terms, texts = parts = [Comparison() for _ in range(4)]
    old, new = _by_connector(earlier), _by_connector(approval)
    for name in new | old:
        was, now = old.get(name, []), new.get(name, [])
        if len(was) > 1 or len(now) > 1:
            calls.compare(was, now, (name,))
        else:
            calls.compare(was[0] if was else MISSING, now[0] if now else MISSING, (name,))
    request.compare(earlier.request, approval.request)
    terms.compare(_terms(earlier), _terms(approval))

    changed = _paired(files_of(earlier), files, calls.swapped | request.swapped)
    _compare_lines(texts, changed[:LISTED], approval.run_id)
    is_complete = len(changed) <= LISTED and all(part.is_complete for part in parts)
    return Revision(calls, request, terms, changed[:LISTED], is_complete)


def _terms(approval: Approval) -> Json:
    """A default in the form may be the amount that a call is made with."""
    return {"title": approval.title, "form": approval.response_schema, "review": approval.review}


def _by_connector(approval: Approval) -> dict[str, list[Json]]:
    found = defaultdict(list)
    for call in calls_of(approval.connectors):
        found[call.connector].append(_details(call))
    return found


def _details(call: Call) -> Json:
    """In the words of the page."""
    if call.answered is True:
        return "The answer as its details"
    if call.arguments is None and not call.answered:
        return "Any details"
    answered = (call.answered or {}).items()
    return (call.arguments or {}) | {name: f"Set by the answer to “{by}”" for name, by in answered}


def _paired(
    old: list[WorkspaceFile], new: list[WorkspaceFile], swapped: dict[str, str]
) -> list[FileChange]:
    """An upload's path follows from its content, so its field or its name says what it replaces."""
    before, paths = {file.path: file for file in old}, {file.path for file in new}
    gone = {file.path: file for file in old if file.path not in paths}
    by_name = {name: path for path in gone if (name := name_of(path))}
    changes = []
    for file in new:
        if file.path in before and file.path not in swapped:
            if before[file.path].digest != file.digest:
                changes.append(FileChange(before[file.path], file))
        else:
            path = swapped.get(file.path) or by_name.pop(name_of(file.path) or "", "")
            changes.append(FileChange(before.get(path), file))
            gone.pop(path, None)
    return changes + [FileChange(file, None) for file in gone.values()]


def _compare_lines(comparison: Comparison, changes: list[FileChange], run_pk: int) -> None:
    """Smallest first, as many as fit. One query reads them."""
    replaced = [
        (change, (change.old, change.new)) for change in changes if change.old and change.new
    ]
    room, chosen = _COMPARED_BYTES, []
    for change, sides in sorted(replaced, key=lambda pair: sum(file.size for file in pair[1])):
        if (room := room - sum(file.size for file in sides)) >= 0:
            chosen.append((change, sides))
    contents = intact_contents(run_pk, [file.digest for _, sides in chosen for file in sides])
    for change, sides in chosen:
        old, new = (f.digest in contents and text_of(f, contents[f.digest]) for f in sides)
        if old and new and comparison.room > 0:
            change.lines = comparison.lines(old.content, new.content)
