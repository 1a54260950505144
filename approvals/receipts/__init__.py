"""A closed gate's signed record, which can be checked without this server."""

from .issuing import Receipt, issue

__all__ = ["Receipt", "issue"]
