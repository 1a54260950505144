"""What workflow authors import."""

from workflows.inputs.uploads import File
from workflows.primitives.callbacks import wait_for_callback
from workflows.primitives.children import child_run
from workflows.primitives.gates import suspend_for
from workflows.primitives.middleware import RefuseWait, Wait
from workflows.primitives.parallel import parallel
from workflows.primitives.patches import patched
from workflows.primitives.questions import ask
from workflows.primitives.run_info import current_run, last_decision
from workflows.primitives.steps import now, step
from workflows.primitives.suspensions import sleep
from workflows.runtime.bodies.invocation import idempotency_key
from workflows.runtime.registry import workflow

from .errors import (
    ChangesRequested,
    ChildFailed,
    Expired,
    FileConflict,
    NotInWorkflow,
    Rejected,
    StepFailed,
    Unretainable,
)
from .primitives import workspace

__all__ = [
    "ChangesRequested",
    "ChildFailed",
    "Expired",
    "File",
    "FileConflict",
    "NotInWorkflow",
    "RefuseWait",
    "Rejected",
    "StepFailed",
    "Unretainable",
    "Wait",
    "ask",
    "child_run",
    "current_run",
    "idempotency_key",
    "last_decision",
    "now",
    "parallel",
    "patched",
    "sleep",
    "step",
    "suspend_for",
    "wait_for_callback",
    "workflow",
    "workspace",
]
