"""Talking to Countersign from a program that has neither Django nor the server installed."""

from .client import Client
from .errors import (
    CountersignError,
    GateClosed,
    GrantDenied,
    InvalidInput,
    OutcomeUnknown,
    Refused,
    Unreachable,
)
from .records import Approval, Json

__all__ = [
    "Approval",
    "Client",
    "CountersignError",
    "GateClosed",
    "GrantDenied",
    "InvalidInput",
    "Json",
    "OutcomeUnknown",
    "Refused",
    "Unreachable",
]
