"""What workflow authors import."""

from workflows.errors import GrantDenied

from .connectors import answered, connector
from .terms import Review

__all__ = ["GrantDenied", "Review", "answered", "connector"]
