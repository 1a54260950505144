"""The run's files, for use inside steps and connectors."""

import os

from workflows.charsets import decode
from workflows.csv_files import Table
from workflows.errors import Tampered
from workflows.inputs.uploads import File
from workflows.runtime.bodies import event_loop
from workflows.runtime.current import current_step
from workflows.store import files


def write(path: str | os.PathLike[str], data: str | bytes) -> None:
    """Write a file. It is kept only if the step succeeds, and commits with the step's result."""
    name = files.validate_path(os.fspath(path))
    content = files.validate_content(data, name)
    # Last, since screening takes time, and a thread's step may end meanwhile.
    current_step("workspace.write()").written[name] = content


def read(path: str | os.PathLike[str] | File) -> str | bytes:
    """A file as it was written: text, or bytes, as an upload is.

    A connector sees only the files that the reviewer saw.
    """
    step_context = current_step("workspace.read()")
    name = files.path_of(path)
    if name in step_context.written:
        return step_context.written[name]
    context = step_context.branch.context

    def load() -> str | bytes:
        try:
            with context.connections.for_engine():
                if file := step_context.workspace.find(name, step_context.view):
                    return files.read(file)
        except Tampered as found:
            step_context.misread = found
            raise
        holder = "workspace" if step_context.view.only is None else "gate of this call"
        raise FileNotFoundError(f"The {holder} has no file {name}.")

    content: str | bytes = event_loop.off_the_loop(load)
    return content


def read_csv(path: str | os.PathLike[str] | File) -> list[list[str]]:
    """The rows that a reviewer is shown, with every cell as text. Empty rows are left out."""
    content, name = read(path), path.name if isinstance(path, File) else files.path_of(path)
    text = decode(content.encode() if isinstance(content, str) else content).text
    if "\0" in text or text.startswith("%PDF-"):
        raise ValueError(f"The file {name} is not text, so it cannot be read as CSV.")
    try:
        return [row for _, row in Table(text).rows()]
    except ValueError as error:
        raise ValueError(f"The file {name} cannot be read as CSV. {error}") from None
