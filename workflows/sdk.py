"""What workflow authors import."""

from workflows.primitives.middleware import RefuseWait, Wait
from workflows.primitives.parallel import parallel
from workflows.primitives.steps import now, step
from workflows.primitives.suspensions import sleep, suspend_for
from workflows.runtime.bodies.invocation import idempotency_key
from workflows.runtime.registry import workflow

from .errors import Expired, FileConflict, NotInWorkflow, Rejected, StepFailed, Unretainable
from .primitives import workspace

__all__ = [
    "Expired",
    "FileConflict",
    "NotInWorkflow",
    "RefuseWait",
    "Rejected",
    "StepFailed",
    "Unretainable",
    "Wait",
    "idempotency_key",
    "now",
    "parallel",
    "sleep",
    "step",
    "suspend_for",
    "workflow",
    "workspace",
]
