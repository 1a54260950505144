"""Content-addressed files: a run's workspace, and what a report attaches to a gate."""

import hashlib
import os
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import PurePosixPath, PureWindowsPath

from django.db.models import QuerySet

from workflows import limits, positions, seals
from workflows.errors import FileConflict, Unretainable
from workflows.fields import begins
from workflows.inputs.uploads import File, is_stored
from workflows.models import EMPTY_WORKSPACE, Blob, Run, Suspension, WorkspaceFile
from workflows.secret_scanning.archives import Allowance
from workflows.validation.values import digest, validate_bytes, validate_text

from . import branch_files
from .branch_files import View
from .file_patterns import is_glob

# SQLite takes a limited number of parameters.
_MOST_PATHS_IN_A_QUERY = 500


def validate_path(path: object) -> str:
    text = validate_text(path, "A file's path", limits.PATH_CHARACTERS)
    clean = PurePosixPath(text.replace("\\", "/"))
    if not clean.parts or ".." in clean.parts or PureWindowsPath(text).anchor:
        raise Unretainable("A file's path must be relative and stay inside the workspace.")
    if not text.isprintable():
        raise Unretainable("A file's path cannot hold an unprintable character.")
    return str(clean)


def path_of(file: object) -> str:
    """The valid path of a `File`, of its JSON, or of a path."""
    if isinstance(file, File):
        return file.path
    if isinstance(file, dict) and is_stored(file):
        return str(file["path"])
    return validate_path(os.fspath(file) if isinstance(file, os.PathLike) else file)


def validate_patterns(files: object) -> list[str]:
    """A gate's `files`, sorted. A None among them is an optional file that was not given."""
    is_one = isinstance(files, str | bytes | dict | File) or not isinstance(files, Iterable)
    listed = files if isinstance(files, Iterable) and not is_one else [files]
    return sorted({path_of(file) for file in listed if file is not None})


def validate_content(data: object, path: str, allowance: Allowance | None = None) -> str | bytes:
    what = f"The file {path}"
    if isinstance(data, bytes | bytearray | memoryview):
        return validate_bytes(bytes(data), what, allowance)
    if not isinstance(data, str):
        raise Unretainable(f"{what} must be text or bytes, not {type(data).__name__}.")
    try:
        validate_bytes(data.encode(), what, allowance)
    except UnicodeEncodeError:
        raise Unretainable(f"{what} holds a lone surrogate, which is not valid text.") from None
    return data


def commit(run: Run, written: Mapping[str, str | bytes], branch: str) -> None:
    """Make retained files the next version of a locked run's workspace."""
    run.workspace_version += 1
    digests = _store(run, written, version=run.workspace_version, branch=branch)
    run.workspace_root = digest([run.workspace_root, digests])


def attach(gate: Suspension, written: Mapping[str, str | bytes]) -> None:
    """Give retained files to one reported gate, whose root the caller sets from `root_of`."""
    _store(gate.run, written, version=0, attached_to=gate)


def root_of(written: Mapping[str, str | bytes]) -> str:
    digests = {path: hashlib.sha256(_bytes(data)).hexdigest() for path, data in written.items()}
    return digest([EMPTY_WORKSPACE, digests]) if written else EMPTY_WORKSPACE


def standing(path: str, writes: list[WorkspaceFile], view: View) -> WorkspaceFile | None:
    """Which of a path's writes, given in order, a branch reads."""
    latest_of_each_branch = {file.branch: file for file in writes}.values()
    found = branch_files.latest(latest_of_each_branch, view.branch).get(path, [])
    if len(found) > 1:
        *some, last = (" > ".join(positions.branch_names(file.branch)) for file in found[:5])
        raise FileConflict(
            f"The branches {', '.join(some)} and {last} wrote {path} differently. "
            "Give each branch a path of its own, or write this one again after the join."
        )
    return found[0] if found else None


def root_in(run_pk: int, view: View) -> str:
    roots = branch_files.roots(writes_in(run_pk, view), view.branch, view.only)
    return branch_files.root_at(roots, view.version)


def why_unmatched(run_pk: int, view: View) -> str:
    """Empty if each path that a gate names has a file. A glob may have none, if another has."""
    paths = {file.path for file in branch_files.named(writes_in(run_pk, view), view.only)}
    for pattern in view.only or ():
        if pattern not in paths and not (is_glob(pattern) and paths):
            return (
                f"The gate's files name {pattern}, which matches no file in the workspace. "
                "Write it in a step before the gate."
            )
    return ""


def shown_at(gate: Suspension) -> list[WorkspaceFile]:
    """The files as of the gate's own event, whatever was written later. Sorted by path."""
    if gate.workspace_root == EMPTY_WORKSPACE:
        return []
    if gate.is_outside:
        return sorted(gate.attachments.all(), key=lambda file: file.path)
    return shown_in(gate.run_id, branch_files.view_of(gate))


def shown_in(run_pk: int, view: View) -> list[WorkspaceFile]:
    by_path = branch_files.latest(
        branch_files.named(writes_in(run_pk, view), view.only), view.branch
    )
    shown = {path: sides[0] for path, sides in by_path.items() if len(sides) == 1}
    for path in sorted(by_path.keys() - shown.keys()):
        for file in by_path[path]:
            file.path = _with_branch(file, shown)
            shown[file.path] = file
    return [shown[path] for path in sorted(shown)]


def writes_in(run_pk: int, view: View) -> QuerySet[WorkspaceFile]:
    """Without those of the branches beside it, of which there may be thousands."""
    writes = WorkspaceFile.objects.filter(run_id=run_pk, version__lte=view.version)
    for fork, own in positions.levels(view.branch or ""):
        writes = writes.filter(~begins("branch", fork) | begins("branch", own))
    only = view.only
    if only is not None and len(only) <= _MOST_PATHS_IN_A_QUERY and not any(map(is_glob, only)):
        return writes.filter(path__in=only)
    return writes


def _with_branch(file: WorkspaceFile, taken: Container[str]) -> str:
    """How a gate lists one side of a path that joined branches wrote differently."""
    label = re.sub(r"[^\w ,.-]", "_", ", ".join(positions.branch_names(file.branch)))
    path = PurePosixPath(file.path)
    while str(path := path.with_stem(f"{path.stem} ({label})")) in taken:
        pass
    return str(path)


def intact_contents(run_pk: int, digests: Iterable[str]) -> dict[str, bytes]:
    """By digest, in one query. Bytes that are not those that were written are left out."""
    blobs = Blob.objects.filter(run_id=run_pk, digest__in=digests).values_list("digest", "content")
    found = ((sha, bytes(data)) for sha, data in blobs if isinstance(data, bytes | memoryview))
    return {sha: data for sha, data in found if hashlib.sha256(data).hexdigest() == sha}


def content(file: WorkspaceFile) -> bytes:
    """Raises `Tampered` unless the bytes are those that were written."""
    if (data := intact_contents(file.run_id, [file.digest]).get(file.digest)) is None:
        raise seals.altered(f"The content of the file {file.path}")
    return data


def read(file: WorkspaceFile) -> str | bytes:
    """The content as it was written."""
    data = content(file)
    return data.decode() if file.is_text else data


def _bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _store(run: Run, written: Mapping[str, str | bytes], **where: object) -> dict[str, str]:
    stored = []
    for path, data in written.items():
        raw = _bytes(data)
        sha = hashlib.sha256(raw).hexdigest()
        Blob.objects.bulk_create([Blob(run=run, digest=sha, content=raw)], ignore_conflicts=True)
        is_text = isinstance(data, str)
        stored.append(
            WorkspaceFile(run=run, path=path, digest=sha, size=len(raw), is_text=is_text, **where)
        )
    for file in stored:
        file.seal = seals.make(seals.of_file(run, file))
    WorkspaceFile.objects.bulk_create(stored)
    return {file.path: file.digest for file in stored}
