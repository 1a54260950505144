"""The `files` of a gate: paths, globs and uploads, and which paths they match."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from workflows.inputs.uploads import name_of


def is_glob(pattern: str) -> bool:
    """An upload's path is never one, whatever its sender called the file."""
    return bool(re.search(r"[*?]|\[.+]", pattern)) and not name_of(pattern)


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A pattern always matches itself, since a file's name may hold brackets."""
    exact = set(patterns)
    globs = [pattern.split("/") for pattern in exact if is_glob(pattern)]
    return lambda path: path in exact or any(_matches(glob, path.split("/")) for glob in globs)


def _matches(glob: list[str], names: list[str]) -> bool:
    """`*` stays inside one folder, and `**` stands for any number of them."""
    reached = {0}
    for part in glob:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and fnmatchcase(names[n], part)}
        if not reached:
            return False
    return len(names) in reached
