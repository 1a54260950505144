"""Which of a run's files a branch sees: all but those of the branches that run beside it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from workflows.models import EMPTY_WORKSPACE, Suspension, WorkspaceFile
from workflows.positions import branch_of, levels
from workflows.validation.values import digest

from .file_patterns import matcher


class View(NamedTuple):
    """The workspace as one branch saw it at one moment."""

    version: int
    # None for a gate that the first release opened, which showed the latest file of any branch.
    branch: str | None
    # The patterns of a gate that names its files.
    only: Sequence[str] | None = None


def view_of(gate: Suspension) -> View:
    branch = branch_of(gate.position) if gate.branch_files_only else None
    only = gate.terms.get("files")
    return View(gate.workspace_version, branch, None if only is None else tuple(only))


def named(files: Iterable[WorkspaceFile], only: Sequence[str] | None) -> Iterable[WorkspaceFile]:
    if only is None:
        return files
    matches = matcher(only)
    return [file for file in files if matches(file.path)]


def latest(files: Iterable[WorkspaceFile], branch: str | None) -> dict[str, list[WorkspaceFile]]:
    """What each path holds: one file, or one for each joined branch if they disagree."""
    by_path = defaultdict(list)
    for file in visible(files, branch):
        by_path[file.path].append(file)
    found = {}
    for path, writes in by_path.items():
        standing = writes[-1:] if branch is None else _not_overwritten(writes)
        agree = len({(file.digest, file.is_text) for file in standing}) == 1
        found[path] = standing[-1:] if agree else standing
    return found


def roots(
    files: Iterable[WorkspaceFile], branch: str | None, only: Sequence[str] | None = None
) -> dict[int, str]:
    """By version, a digest of every write that the branch sees, and of which branch made it."""
    found, root = {0: EMPTY_WORKSPACE}, EMPTY_WORKSPACE
    for version, group in groupby(visible(named(files, only), branch), lambda file: file.version):
        written = list(group)
        by_path = {file.path: file.digest for file in written}
        writers = [] if branch is None else sorted({file.branch for file in written})
        # One write never repeats a path.
        link = [root, by_path if len(by_path) == len(written) else None]
        found[version] = root = digest([*link, *writers] if any(writers) else link)
    return found


def root_at(by_version: dict[int, str], version: int) -> str:
    return by_version[max(written for written in by_version if written <= max(version, 0))]


def visible(files: Iterable[WorkspaceFile], branch: str | None) -> list[WorkspaceFile]:
    for fork, own in levels(branch or ""):
        files = [f for f in files if not f.branch.startswith(fork) or f.branch.startswith(own)]
    return sorted(files, key=lambda file: file.version)


def _not_overwritten(writes: list[WorkspaceFile]) -> list[WorkspaceFile]:
    """Those of a path's writes after which only branches beside their own wrote it."""
    standing = []
    later_within: Counter[str] = Counter()
    for later, file in enumerate(reversed(writes)):
        forks = levels(file.branch)
        if later == sum(later_within[fork] - later_within[own] for fork, own in forks):
            standing.append(file)
        later_within.update(prefix for level in forks for prefix in level)
    return standing[::-1]
