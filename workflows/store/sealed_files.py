"""The workspace as it was written, for steps, calls and child runs to read.

The journal vouches for the workspace's root, and the root for every write before it. Each write's
seal covers the rest of its row, and its digest covers its bytes.
"""

import threading
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from workflows import seals
from workflows.errors import Tampered
from workflows.models import EMPTY_WORKSPACE, Run, WorkspaceFile
from workflows.validation.values import digest

from . import branch_files, files
from .branch_files import View
from .file_patterns import matcher

_MOST_REMEMBERED = 32
# Of a gate's files, newest first, before a call. The rest are checked as they are read.
_BYTES_CHECKED_AHEAD = 32 * 2**20


class _Writes(NamedTuple):
    """Those that have been checked. It is replaced and never changed, since threads share it."""

    roots: tuple[str, ...] = (EMPTY_WORKSPACE,)  # By version.
    by_path: dict[str, tuple[WorkspaceFile, ...]] = {}


# Otherwise each partial pass would read the files of every branch. By the run's two keys.
_remembered: dict[tuple[int, str], _Writes] = {}
_remembering = threading.Lock()


def forget(run: Run) -> None:
    """Have the next read check every write again."""
    with _remembering:
        _remembered.pop((run.pk, run.key), None)


class Workspace:
    """A run's files, up to the version that its row has now."""

    def __init__(self, run: Run) -> None:
        self._run, self._version, self._root = run, run.workspace_version, run.workspace_root

    def find(self, path: str, view: View) -> WorkspaceFile | None:
        if view.only is not None and not matcher(view.only)(path):
            return None
        writes = self._writes().by_path.get(path, ())
        return files.standing(path, [f for f in writes if f.version <= view.version], view)

    def require_shown(self, view: View, intact: set[str]) -> None:
        """What a gate showed is still there. `intact` gathers the digests of checked contents."""
        by_path = self._writes().by_path
        writes = [f for of_path in by_path.values() for f in of_path if f.version <= view.version]
        visible = branch_files.visible(writes, view.branch)
        true = list(branch_files.named(visible, view.only))
        kept = branch_files.named(files.writes_in(self._run.pk, view), view.only)
        if sorted(map(self._covered, kept)) != sorted(map(self._covered, true)):
            raise seals.altered("The list of the gate's files")
        shown = [f for sides in branch_files.latest(true, view.branch).values() for f in sides]
        room = _BYTES_CHECKED_AHEAD
        for file in sorted(shown, key=lambda file: -file.version):
            if file.digest not in intact and (room := room - file.size) >= 0:
                files.content(file)
                intact.add(file.digest)

    def _covered(self, file: WorkspaceFile) -> str:
        return seals.of_file(self._run, file)

    def _writes(self) -> _Writes:
        run = self._run
        known = _remembered.get((run.pk, run.key), _Writes())
        if self._is_in(known):
            return known
        if len(known.roots) == 1 or not self._is_in(writes := self._after(known)):
            writes = self._after(_Writes())  # A restore may have undone what was remembered.
        if not self._is_in(writes):
            raise _incomplete()
        with _remembering:
            if len(_remembered) >= _MOST_REMEMBERED:
                del _remembered[next(iter(_remembered))]
            _remembered[run.pk, run.key] = writes
        return writes

    def _is_in(self, writes: _Writes) -> bool:
        return 0 <= self._version < len(writes.roots) and writes.roots[self._version] == self._root

    def _after(self, known: _Writes) -> _Writes:
        rows = WorkspaceFile.objects.filter(
            run_id=self._run.pk, version__gte=len(known.roots), version__lte=self._version
        )
        return _added(self._run, known, list(rows))


def require_all(run: Run, rows: list[WorkspaceFile]) -> None:
    """`rows` are all that the run has."""
    roots = _added(run, _Writes(), rows).roots
    if (len(roots) - 1, roots[-1]) != (run.workspace_version, run.workspace_root):
        raise _incomplete()


def _added(run: Run, known: _Writes, rows: list[WorkspaceFile]) -> _Writes:
    for file in rows:
        seals.require(file.seal, seals.of_file(run, file), f"The workspace's file {file.path}")
    roots, added = list(known.roots), defaultdict(list)
    for _, group in groupby(sorted(rows, key=lambda file: file.version), lambda file: file.version):
        written = {file.path: file for file in group}
        roots.append(digest([roots[-1], {path: file.digest for path, file in written.items()}]))
        for path, file in written.items():
            added[path].append(file)
    longer = {path: (*known.by_path.get(path, ()), *new) for path, new in added.items()}
    return _Writes(tuple(roots), known.by_path | longer)


def _incomplete() -> Tampered:
    return Tampered("A file was removed from the workspace in the database, or added to it.")
