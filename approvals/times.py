"""How a time is written in JSON that leaves the server."""

from datetime import UTC, datetime


def rfc3339(at: datetime | None) -> str | None:
    """In UTC, to the millisecond."""
    if at is None:
        return None
    return at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
