"""What the verifier has to say."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from ..errors import CountersignError
from ..records import Json

# What reading JSON can raise if it is broken, or a field is missing or of the wrong type.
MISREAD = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


class NotVerified(CountersignError):
    """The file proves nothing, or not what was asked. The message says why."""


@dataclass
class Report:
    headline: str
    payload: Json
    statements: list[str] = field(default_factory=list)
    proved: list[str] = field(default_factory=list)
    not_proved: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"VERIFIED: {self.headline}"]
        for heading, items in [
            ("The server states", self.statements),
            ("This proves", self.proved),
            ("This does not prove", self.not_proved),
        ]:
            lines += ["", f"{heading}:", *(f"  - {item}" for item in items)]
        return "\n".join(map(one_line, lines))


def one_line(text: str) -> str:
    """Text from a file can neither steer a terminal or a CI runner, nor add a line of its own."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text).replace("##[", "## [")


def short(text: object, limit: int = 200) -> str:
    text = str(text)
    return text if len(text) <= limit else f"{text[:limit]}... (cut)"


def when(time: str | int) -> str:
    moment = (
        datetime.fromisoformat(time) if isinstance(time, str) else datetime.fromtimestamp(time, UTC)
    )
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or f'{one}s'}"
