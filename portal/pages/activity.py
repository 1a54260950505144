"""What has happened at one gate, oldest first."""

from datetime import datetime
from typing import NamedTuple

from approvals.models import Approval

RECENT = 30
_WORDS = {
    "claimed": "claimed it",
    "released": "released the claim",
    "delegated": "handed it to {to}",
    "escalated": "It was escalated, because it was not decided in time",
    "unblocked": "It was unblocked",
    "expired": "It expired",
    "withdrawn": "It was withdrawn",
    "grant_spent": "The call to {connector} was started",
    "grant_denied": "A call to {connector} was denied",
}


class Entry(NamedTuple):
    at: datetime
    who: str
    what: str
    tone: str = ""
    text: str = ""


def activity(approval: Approval, most: int | None = RECENT) -> tuple[list[Entry], bool]:
    """The latest entries, and whether there are earlier ones. Three queries."""
    take = slice(most and most + 1)
    entries = [Entry(approval.created_at, approval.requested_by, "asked", "info")]
    if not approval.requested_by:
        entries = [Entry(approval.created_at, "", "It was filed", "info")]
    for vote in approval.votes.select_related("voter").order_by("-id")[take]:
        what, tone = ("approved", "good") if vote.approves else ("rejected", "bad")
        if vote.void:
            what, tone = "approved, which no longer counts", ""
        entries.append(Entry(vote.at, vote.voter.username, what, tone, vote.comment))
    for comment in approval.comments.select_related("author").order_by("-id")[take]:
        entries.append(Entry(comment.at, comment.author.username, "commented", text=comment.text))
    # The audit is indexed by run.
    audited = approval.audit.filter(run=approval.run_id, kind__in=_WORDS).order_by("-seq")
    for entry in audited[take]:
        what = _WORDS[entry.kind].format_map(entry.detail)
        who = entry.actor if what[0].islower() else ""
        entries.append(Entry(entry.at, who, what, text=entry.detail.get("reason", "")))
    entries.sort(key=lambda entry: entry.at)
    if most and len(entries) > most:
        return entries[-most:], True
    return entries, False
