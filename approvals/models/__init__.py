from .audit import AccountsChain, AuditEntry
from .gates import Approval, Comment, Grant, Notice, Sweep, Vote
from .people import Account, Name, WorkflowGroupPermission, WorkflowUserPermission

__all__ = [
    "Account",
    "AccountsChain",
    "Approval",
    "AuditEntry",
    "Comment",
    "Grant",
    "Name",
    "Notice",
    "Sweep",
    "Vote",
    "WorkflowGroupPermission",
    "WorkflowUserPermission",
]
