from .audit import AccountsChain, AuditEntry
from .background import Notice, Sweep
from .credentials import Invitation, Token
from .gates import Approval, Bar, Comment, FurtherCall, Vote
from .grants import Grant
from .people import Account, Name, WorkflowGroupPermission, WorkflowUserPermission
from .questions import Question

__all__ = [
    "Account",
    "AccountsChain",
    "Approval",
    "AuditEntry",
    "Bar",
    "Comment",
    "FurtherCall",
    "Grant",
    "Invitation",
    "Name",
    "Notice",
    "Question",
    "Sweep",
    "Token",
    "Vote",
    "WorkflowGroupPermission",
    "WorkflowUserPermission",
]
