"""The run's files, for use inside steps and connectors."""

import os

from . import files
from .controller import current_activity


def write(path: str | os.PathLike[str], data: str | bytes) -> None:
    """Write a file. It is kept only if the step succeeds, and commits with the step's result."""
    activity = current_activity("workspace.write()")
    name = files.retain_path(os.fspath(path))
    activity.written[name] = files.retain_content(data, name)


def read(path: str | os.PathLike[str]) -> str | bytes:
    """A file as it was written: text or bytes. A connector sees the files that the reviewer saw."""
    activity = current_activity("workspace.read()")
    name = files.retain_path(os.fspath(path))
    if name in activity.written:
        return activity.written[name]
    file = files.as_of(activity.run_pk, name, activity.workspace_version)
    if file is None:
        raise FileNotFoundError(f"The workspace has no file {name}.")
    return files.read(file)
