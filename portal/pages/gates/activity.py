"""What has happened at one gate, oldest first."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from approvals.audit.kinds import AuditKind
from approvals.models import Approval, Vote
from portal.pages.readable import readable
from portal.schemaform import MISSING
from workflows.validation.values import Json, digest

from .answers import formatted_answer

_RECENT = 30
_ANSWER_LIMIT = 4_000
_DECISIONS = {
    "approve": ("approved", "good"),
    "reject": ("rejected", "bad"),
    "request_changes": ("requested changes", "warn"),
}
_WORDS: dict[str, str] = {
    AuditKind.CLAIMED: "claimed it",
    AuditKind.RELEASED: "released the claim",
    AuditKind.DELEGATED: "handed it to {to}",
    AuditKind.ESCALATED: "It was escalated, because it was not decided in time",
    AuditKind.UNBLOCKED: "It was unblocked",
    AuditKind.EXPIRED: "It expired",
    AuditKind.WITHDRAWN: "It was withdrawn",
    AuditKind.ALLOWED_BY_RULE: "The rule “{rule}” approved it",
    AuditKind.DENIED_BY_RULE: "The rule “{rule}” rejected it",
    AuditKind.POLICY_MET: "The approvals already given were now enough",
    AuditKind.GRANT_SPENT: "The call to {connector} was started",
    AuditKind.GRANT_DENIED: "A call to {connector} was denied",
}
_TONES: dict[str, str] = {
    AuditKind.ALLOWED_BY_RULE: "good",
    AuditKind.POLICY_MET: "good",
    AuditKind.DENIED_BY_RULE: "bad",
}


class Line(NamedTuple):
    at: datetime
    who: str
    what: str
    tone: str = ""
    text: str = ""
    change: Sequence[tuple[str, str]] = ()


def activity(
    approval: Approval, standing: list[Vote] | None, *, in_full: bool
) -> tuple[list[Line], bool]:
    """The latest lines, and whether there are earlier ones. Three queries.

    `standing` is the votes that count, while the gate is open.
    """
    take = slice(None if in_full else _RECENT + 1)
    asked = "asked" if approval.requested_by else "It was filed"
    lines = [Line(approval.created_at, approval.requested_by, asked, "info")]
    for comment in approval.comments.select_related("author").order_by("-id")[take]:
        lines.append(Line(comment.at, comment.author.username, "commented", text=comment.text))
    # The audit is indexed by run.
    audited = approval.audit.filter(run=approval.run_id, kind__in=[*_WORDS, AuditKind.VOTE_VOIDED])
    changed_at = set()  # The audit knows of a change even where its answers were not kept.
    for entry in reversed(audited.order_by("-seq")[take]):
        if entry.kind in _WORDS:
            what = _WORDS[entry.kind].format_map(entry.detail)
            who, tone = entry.actor if what[0].islower() else "", _TONES.get(entry.kind, "")
            lines.append(Line(entry.at, who, what, tone, entry.detail.get("reason", "")))
        elif entry.detail["because"] == "amended":
            changed_at.add(entry.at)
    votes = Vote.objects.filter(approval=approval).select_related("voter", "stands_for")
    for vote in votes.order_by("-id")[take]:
        vote.approval = approval
        what, tone = _DECISIONS[vote.decision]
        if vote.change or vote.at in changed_at:
            what = "changed the answer and approved"
        if vote.assertion:
            what = f"{what} with a passkey"
        if vote.void or (standing is not None and vote not in standing):
            what, tone = f"{what}, which no longer counts", ""
        change = _change(approval, vote)
        lines.append(Line(vote.at, str(vote), what, tone, vote.comment, change))
    lines.sort(key=lambda line: line.at)
    if not in_full and len(lines) > _RECENT:
        return lines[-_RECENT:], True
    return lines, False


def _change(approval: Approval, vote: Vote) -> list[tuple[str, str]]:
    """The answer before and after, without the fields that read the same in both."""
    if not vote.change:
        return []
    old, new = (_formatted(approval, vote.change[side]) for side in ("from", "to"))
    if isinstance(old, dict) and isinstance(new, dict):
        same = {key for key in old.keys() & new.keys() if digest(old[key]) == digest(new[key])}
        if same != old.keys() | new.keys():
            old, new = ({k: v for k, v in one.items() if k not in same} for one in (old, new))
    return [("From", readable(old, _ANSWER_LIMIT).html), ("To", readable(new, _ANSWER_LIMIT).html)]


def _formatted(approval: Approval, answer: Json) -> Json:
    formatted = formatted_answer(approval.response_schema, answer)
    return {} if formatted is MISSING else formatted
