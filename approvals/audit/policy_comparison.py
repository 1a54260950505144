"""Comparing policies and stand-ins with the chain of account changes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import F

from approvals.models import Approval, AuditEntry, Policy, StandIn
from workflows.validation.values import digest

from .agreement import disagreement
from .expected_state import AccountNamed
from .kinds import AuditKind


@dataclass
class AuditedAuthority:
    """The entries that gave a rule or a stand-in a say, by the ID of the row that each made."""

    account_named: AccountNamed
    versions: dict[str, AuditEntry] = field(default_factory=dict)
    named: dict[int, AuditEntry] = field(default_factory=dict)
    ends: dict[int, datetime] = field(default_factory=dict)

    def add(self, entry: AuditEntry) -> None:
        detail = entry.detail
        if entry.kind == AuditKind.POLICY_CHANGED:
            self.versions[detail["policyId"]] = entry
        elif entry.kind == AuditKind.STAND_IN_NAMED:
            self.named[detail["id"]] = entry
        if entry.kind in (AuditKind.STAND_IN_NAMED, AuditKind.STAND_IN_ENDED):
            self.ends[detail["id"]] = datetime.fromisoformat(detail["endsAt"])

    def checks(self) -> dict[str, Iterator[str]]:
        """What disagrees, by where it is. Call this after the last entry."""
        return {"Policies": self._policies(), "Stand-ins": self._stand_ins()}

    def _policies(self) -> Iterator[str]:
        unseen = dict(self.versions)
        rows = Policy.objects.annotate(
            name=F("workflow__name"), approved_at=F("proposal__closed_at")
        )
        for policy in rows.order_by("workflow", "version").iterator(20):
            what = f"version {policy.version} of {policy.name}"
            if not (entry := unseen.pop(str(policy.pk), None)):
                yield f"{what} was never approved in the audit."
                continue
            detail = entry.detail
            signers = [*map(self.account_named, (detail["proposedBy"], entry.actor))]
            agrees = {
                "workflow": policy.name == detail["subject"],
                "version": policy.version == detail["version"],
                "rules": digest(policy.rules) == detail["rules"],
                "signers": [policy.proposed_by_id, policy.approved_by_id] == signers,
                "proposal": str(policy.proposal_id) == detail["approvalId"],
                "time": policy.at == policy.approved_at,
            }
            yield from disagreement(what, agrees)
        for entry in unseen.values():
            what = f"version {entry.detail['version']} of {entry.detail['subject']}"
            yield f"{what} is in the audit, but its record is gone."

        # A proposal's own chain vouches for it, should the accounts' be an earlier copy.
        lost = Approval.objects.filter(
            is_proposal=True, status=Approval.Status.APPROVED, enacted=None
        )
        reported = {entry.detail["approvalId"] for entry in unseen.values()}
        for pk in lost.exclude(pk__in=reported).values_list("pk", flat=True):
            yield f"proposal {pk} was approved, but its version is gone."

    def _stand_ins(self) -> Iterator[str]:
        unseen = dict(self.named)
        for row in StandIn.objects.iterator():
            what = f"stand-in {row.pk}"
            if not (entry := unseen.pop(row.pk, None)):
                yield f"{what} was never named in the audit."
                continue
            detail = entry.detail
            people = map(self.account_named, (detail["subject"], detail["standIn"], entry.actor))
            dates = (datetime.fromisoformat(detail["startsAt"]), self.ends[row.pk])
            agrees = {
                "people": [row.person_id, row.stand_in_id, row.named_by_id] == [*people],
                "dates": (row.starts_at, row.ends_at) == dates,
            }
            yield from disagreement(what, agrees)
        for pk in unseen:
            yield f"stand-in {pk} is in the audit, but its record is gone."
