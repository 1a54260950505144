from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

Json: TypeAlias = Any
Status: TypeAlias = Literal[
    "pending", "approved", "rejected", "changes_requested", "expired", "withdrawn"
]


@dataclass(frozen=True)
class Approval:
    """One gate as the server last described it. `raw` is the whole of that reply."""

    id: str
    url: str
    workflow: str
    run_id: str
    status: Status
    blocked: str | None
    title: str
    step_path: tuple[str, ...]
    suspended_at: int | None
    resume_count: int
    connectors: list[Json]
    answer: Json
    decided_by: str | None
    comment: str
    raw: dict[str, Json] = field(repr=False)

    @classmethod
    def from_json(cls, raw: dict[str, Json]) -> Self:
        return cls(
            id=raw["id"],
            url=raw["url"],
            workflow=raw["workflow"],
            run_id=raw["runId"],
            status=raw["status"],
            blocked=raw["blocked"],
            title=raw["title"],
            step_path=tuple(raw["stepPath"]),
            suspended_at=raw["suspendedAt"],
            resume_count=raw["resumeCount"] or 0,
            connectors=raw["connectors"],
            answer=raw["answer"],
            decided_by=raw["decidedBy"],
            comment=raw["comment"] or "",
            raw=raw,
        )

    @property
    def is_pending(self) -> bool:
        return self.status == "pending"

    @property
    def revisable(self) -> bool:
        """Whether the decision `request_changes` is allowed."""
        return bool(self.raw.get("revisable"))

    @property
    def revises(self) -> str | None:
        """The ID of the approval that was sent back, if this is its revision."""
        return self.raw.get("revises")

    @property
    def rule(self) -> str | None:
        """The rule of the policy that closed it. Then `decided_by` is None."""
        return self.raw.get("rule")

    @property
    def outcome(self) -> str:
        """One sentence on how the gate stands."""
        deciders = [self.decided_by] if self.decided_by else []
        if self.rule:
            deciders = [f"the rule “{self.rule}”"]
        elif self.status == "approved":
            votes = self.raw["votes"]
            deciders = [f"{v['by']} for {v['for']}" if v.get("for") else v["by"] for v in votes]
        by = f" by {' and '.join(deciders)}" if deciders else ""
        because = f": {self.comment}" if self.comment else "."
        if self.status == "changes_requested":
            return f"Changes were requested{by}{because}"
        return f"The gate is {self.status}{by}{because}"

    def grants_for(self, connector: str, arguments: dict[str, Json]) -> int:
        """How many of the approved calls fit this one. Only `redeem` knows if they are spent."""
        if self.status != "approved":
            return 0
        return sum(self._fits(entry, connector, arguments) for entry in self.connectors)

    def _fits(self, entry: Json, connector: str, arguments: dict[str, Json]) -> bool:
        if isinstance(entry, str):
            return entry == connector
        answered = entry.get("answered", {})
        if answered is True:
            allowed = [self.answer, {k: v for k, v in self.answer.items() if k != "approved"}]
        else:
            allowed = [entry["arguments"] | {k: self.answer[f] for k, f in answered.items()}]
        return entry["connector"] == connector and arguments in allowed


@dataclass(frozen=True)
class Redemption:
    """A spent grant. `token` proves it to the system behind the gate, for five minutes.

    A replay has no token after that, or if another account redeemed the grant.
    """

    replayed: bool
    token: str | None = field(repr=False)


@dataclass(frozen=True)
class Question:
    """What a run asks of a person. `initial` is what its form starts with."""

    id: str
    url: str
    workflow: str
    run_id: str
    status: Literal["pending", "answered", "expired", "withdrawn"]
    title: str
    request: Json
    response_schema: dict[str, Json]
    initial: Json
    answer: Json
    answered_by: str | None
    raw: dict[str, Json] = field(repr=False)

    @classmethod
    def from_json(cls, raw: dict[str, Json]) -> Self:
        return cls(
            id=raw["id"],
            url=raw["url"],
            workflow=raw["workflow"],
            run_id=raw["runId"],
            status=raw["status"],
            title=raw["title"],
            request=raw["request"],
            response_schema=raw["responseSchema"],
            initial=raw["initial"],
            answer=raw["answer"],
            answered_by=raw["answeredBy"],
            raw=raw,
        )

    @property
    def is_pending(self) -> bool:
        return self.status == "pending"


@dataclass(frozen=True)
class Callback:
    """Data that another system sent to a run. `problem` says why it was set aside."""

    name: str
    status: Literal["early", "taken", "set_aside"]
    data: Json
    sent_by: str
    problem: str | None
    raw: dict[str, Json] = field(repr=False)

    @classmethod
    def from_json(cls, raw: dict[str, Json]) -> Self:
        return cls(raw["name"], raw["status"], raw["data"], raw["sentBy"], raw["problem"], raw)
