"""The engine's rows. Principals are plain names here; `approvals` knows who they are."""

from .files import Blob, WorkspaceFile
from .installation import Installation, Worker
from .journal import Event
from .runs import EMPTY_WORKSPACE, Run, Workflow, new_key
from .waits import Callback, Suspension

__all__ = [
    "EMPTY_WORKSPACE",
    "Blob",
    "Callback",
    "Event",
    "Installation",
    "Run",
    "Suspension",
    "Worker",
    "Workflow",
    "WorkspaceFile",
    "new_key",
]
