"""How many events each branch of a wide `parallel` has.

A partial pass asks about a few branches among thousands. So the counts stay the text that its
checkpoint holds, such as ",a:3,b:2,", and are never decoded whole.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote


@dataclass
class EventCounts:
    total: int
    text: str

    @classmethod
    def of(cls, counts: Mapping[str, int]) -> Self:
        each = "".join(f"{_label(name)}{count}" for name, count in counts.items())
        return cls(sum(counts.values()), f"{each},")

    def count(self, name: str) -> int:
        rest = self.text.partition(_label(name))[2]
        return int(rest.partition(",")[0] or 0)

    def add_one(self, name: str) -> None:
        label, count = _label(name), self.count(name)
        if count:
            self.text = self.text.replace(f"{label}{count},", f"{label}{count + 1},", 1)
        else:
            self.text = f"{label}1{self.text}"
        self.total += 1


def _label(name: str) -> str:
    return f",{quote(name, safe='', errors='surrogatepass')}:"
