"""The badges beside a gate's title. As a template they took a third of a list's time."""

from django.utils.html import format_html
from django.utils.safestring import SafeString

from approvals.models import Account, Approval
from approvals.policy.needs import Progress
from portal.templatetags.countersign import badge, visible

from .needs import open_places


def badges(
    gate: Approval, status: str, progress: Progress | None, *, claim_seen_by: Account | None = None
) -> SafeString:
    """With no `progress`, they say nothing of its votes or needs."""
    found = [badge("warn", "Change of policy")] if gate.is_proposal else []
    if status != Approval.Status.PENDING:
        return SafeString(" ".join([*found, badge(status)]))
    if gate.blocked:
        found.append(badge("blocked"))
    if gate.priority != Approval.Priority.NORMAL:
        priority = Approval.Priority(gate.priority).label
        found.append(badge(priority, f"{priority.capitalize()} priority"))
    if gate.escalated_at:
        found.append(badge("escalated"))
    if progress and (words := how_far(progress)):
        found.append(format_html('<span class="badge info">{}</span>', visible(words)))
    if progress and progress.passkey:
        found.append(badge("info", "Passkey"))
    if claim_seen_by and gate.claimed_by:
        holder = "you" if gate.claimed_by == claim_seen_by else visible(gate.claimed_by.username)
        found.append(format_html('<span class="badge">Claimed by {}</span>', holder))
    return SafeString(" ".join(found))


def how_far(progress: Progress) -> str:
    """Empty for a gate that any one approval closes."""
    gate, votes = progress.approval, len(progress.ballots)
    if any(rule.places for rule in progress.rules) and not progress.is_met:
        may = "May need" if any(rule.awaits_answer for rule in progress.rules) else "Needs"
        return f"{'Still needs' if votes else may} {open_places(progress)}"
    return f"{votes} of {gate.quorum} approvals" if gate.quorum > 1 else ""
