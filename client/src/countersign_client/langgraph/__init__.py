"""Putting a LangGraph graph's interrupts in front of reviewers. Needs the `langgraph` extra."""

from .adapter import Gates, Progress
from .connectors import connector, grant_token, idempotency_key
from .middleware import ToolApprovalMiddleware

__all__ = [
    "Gates",
    "Progress",
    "ToolApprovalMiddleware",
    "connector",
    "grant_token",
    "idempotency_key",
]
