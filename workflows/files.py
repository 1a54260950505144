"""Content-addressed files: a run's workspace, and what a report attaches to a gate."""

import hashlib
from collections.abc import Mapping
from pathlib import PurePosixPath, PureWindowsPath

from . import limits
from .errors import Unretainable
from .models import EMPTY_WORKSPACE, Blob, Run, Suspension, WorkspaceFile
from .values import digest, retain_bytes, retain_text


def retain_path(path: object) -> str:
    text = retain_text(path, "A file's path", limits.PATH_CHARACTERS)
    clean = PurePosixPath(text.replace("\\", "/"))
    if not clean.parts or ".." in clean.parts or PureWindowsPath(text).anchor:
        raise Unretainable("A file's path must be relative and stay inside the workspace.")
    if not text.isprintable():
        raise Unretainable("A file's path cannot hold an unprintable character.")
    return str(clean)


def retain_content(data: object, path: str) -> str | bytes:
    what = f"The file {path}"
    if isinstance(data, bytes | bytearray | memoryview):
        return retain_bytes(bytes(data), what)
    if not isinstance(data, str):
        raise Unretainable(f"{what} must be text or bytes, not {type(data).__name__}.")
    try:
        retain_bytes(data.encode(), what)
    except UnicodeEncodeError:
        raise Unretainable(f"{what} holds a lone surrogate, which is not valid text.") from None
    return data


def commit(run: Run, written: Mapping[str, str | bytes]) -> None:
    """Make retained files the next version of a locked run's workspace."""
    run.workspace_version += 1
    digests = _store(run, written, run.workspace_version, None)
    run.workspace_root = digest([run.workspace_root, digests])


def attach(gate: Suspension, written: Mapping[str, str | bytes]) -> None:
    """Give retained files to one reported gate, whose root the caller sets from `root_of`."""
    _store(gate.run, written, 0, gate)


def root_of(written: Mapping[str, str | bytes]) -> str:
    digests = {path: hashlib.sha256(_bytes(data)).hexdigest() for path, data in written.items()}
    return digest([EMPTY_WORKSPACE, digests]) if written else EMPTY_WORKSPACE


def as_of(run_pk: int, path: str, version: int) -> WorkspaceFile | None:
    files = WorkspaceFile.objects.filter(run_id=run_pk, path=path, attached_to=None)
    return files.filter(version__lte=version).order_by("-version").first()


def shown_at(gate: Suspension) -> list[WorkspaceFile]:
    """The files as of the gate's own event, whatever was written later. Sorted by path."""
    if gate.workspace_root == EMPTY_WORKSPACE:
        return []
    if gate.position:
        files = WorkspaceFile.objects.filter(
            run_id=gate.run_id, version__lte=gate.workspace_version
        )
    else:
        files = gate.attachments.all()
    latest = {file.path: file for file in files.order_by("version")}
    return [latest[path] for path in sorted(latest)]


def content(file: WorkspaceFile) -> bytes:
    return bytes(Blob.objects.get(run_id=file.run_id, digest=file.digest).content)


def read(file: WorkspaceFile) -> str | bytes:
    """The content as it was written."""
    data = content(file)
    return data.decode() if file.is_text else data


def _bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _store(
    run: Run, written: Mapping[str, str | bytes], version: int, gate: Suspension | None
) -> dict[str, str]:
    rows = []
    for path, data in written.items():
        raw = _bytes(data)
        sha = hashlib.sha256(raw).hexdigest()
        Blob.objects.bulk_create([Blob(run=run, digest=sha, content=raw)], ignore_conflicts=True)
        rows.append(
            WorkspaceFile(
                run=run,
                attached_to=gate,
                path=path,
                version=version,
                digest=sha,
                size=len(raw),
                is_text=isinstance(data, str),
            )
        )
    WorkspaceFile.objects.bulk_create(rows)
    return {row.path: row.digest for row in rows}
