"""What workflow authors import."""

from approvals.gates.terms import Review
from approvals.grants.connectors import answered, connector
from approvals.grants.tokens import grant_token
from workflows.errors import GrantDenied

__all__ = ["GrantDenied", "Review", "answered", "connector", "grant_token"]
