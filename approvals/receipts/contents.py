"""What a receipt says. Each fact is from the audit, or from a record that is checked against it."""

from collections import defaultdict
from datetime import datetime
from uuid import UUID

from approvals.access import find_account
from approvals.audit.content import Content, files_shown
from approvals.audit.kinds import APPROVING_VOTES, VOTES, AuditKind
from approvals.grants.call_states import CallState, states_of
from approvals.models import Approval, AuditEntry, Grant, Policy
from approvals.times import rfc3339
from workflows.errors import Tampered
from workflows.models import Run
from workflows.validation.values import Json, digest

Fields = dict[str, Json]

_DECISIONS: dict[str, str] = dict.fromkeys(APPROVING_VOTES, "approve") | {
    AuditKind.REJECTED: "reject",
    AuditKind.CHANGES_REQUESTED: "request_changes",
}


class ClosedGate:
    """Make it once its run has been checked, and check `proposal`'s before asking for more."""

    def __init__(self, run_pk: int, pk: UUID) -> None:
        unread = (f"run__{name}" for name in Run.LARGE_FIELDS)
        approvals = Approval.objects.select_related("run__workflow", "suspension").defer(*unread)
        self.approval = approval = approvals.get(run=run_pk, pk=pk)
        self.run = approval.run
        self.entries = list(self.run.audit.filter(approval=approval).order_by("seq"))
        # What its filings and decisions say, the latest prevailing.
        judged = (entry.detail for entry in self.entries if "shown" in entry.detail)
        self.said: Fields = {key: value for detail in judged for key, value in detail.items()}
        self.version = self.said.get("policyVersion", 0)
        policy = Policy.objects.filter(workflow=self.run.workflow_id, version=self.version)
        self.proposal = (
            Approval.objects.filter(enacted__in=policy).first() if self.version else None
        )

    def contents(self) -> Fields:
        approval, run, said = self.approval, self.run, self.said
        votes = self._votes()
        counted = [vote for vote in votes if "voidedBecause" not in vote]
        is_decided = approval.decided_by_id or approval.rule
        deadline = said.get("deadline")
        head = run.audit.order_by("seq").values("seq", "hash").last()
        return {
            "id": str(approval.pk),
            "workflow": run.workflow.name,
            "runId": run.run_id,
            "status": approval.status,
            "stepPath": approval.step_path,
            "suspensionId": approval.suspension_id,
            "suspendedAt": approval.suspended_at,
            "resumeCount": approval.resume_count,
            "requestedBy": approval.requested_by or None,
            "startedBy": run.started_by or None,
            "onBehalfOf": run.on_behalf_of or None,
            "createdAt": rfc3339(approval.created_at),
            "deadline": rfc3339(deadline and datetime.fromisoformat(deadline)),
            "closedAt": rfc3339(approval.closed_at),
            "decidedAt": rfc3339(approval.closed_at) if is_decided else None,
            "decidedBy": self._decider() if approval.decided_by_id else None,
            "rule": approval.rule or None,
            "isProposal": approval.is_proposal,
            "revisable": approval.revisable,
            "review": approval.review,
            **self._content(),
            "purgedAt": rfc3339(run.purged_at),
            "shown": said["shown"],
            "answerDigest": said.get("answer", digest(None)),
            "commentDigest": said["comment"] if is_decided else digest(""),
            "votes": counted,
            "voidedVotes": [vote for vote in votes if "voidedBecause" in vote],
            "policyVersion": self.version,
            "policy": self._policy() if self.version else None,
            "calls": self._calls(),
            "audit": head,
        }

    def _decider(self) -> str:
        """By the name that they had then."""
        closing = self._of_kind(*VOTES, AuditKind.POLICY_MET)[-1]
        return str(closing.detail.get("decidedBy", closing.actor))

    def _content(self) -> Fields:
        approval = self.approval
        found = None if self.run.purged_at else files_shown(approval)
        listed = [{"path": f.path, "size": f.size, "sha256": f.digest} for f in found or ()]
        content = {
            "title": approval.title,
            "request": approval.request,
            "responseSchema": approval.response_schema,
            "connectors": approval.connectors,
            "files": None if found is None else listed,
            "answer": approval.answer,
            "comment": approval.comment,
        }
        return dict.fromkeys(content) if self.run.purged_at else content

    def _votes(self) -> list[Fields]:
        """The check has paired the audit's votes with their rows, in order."""
        reasons = defaultdict(list)  # By account, since a voter may have been renamed meanwhile.
        for entry in self._of_kind(AuditKind.VOTE_VOIDED):
            voter = find_account(entry.detail["voter"])
            reasons[voter and voter.pk].append(entry.detail["because"])
        approvers = iter(self.said.get("approvers", ()))
        votes = []
        rows = self.approval.votes.defer("change")
        for entry, row in zip(self._of_kind(*VOTES), rows, strict=True):
            detail = entry.detail
            vote = {
                "by": entry.actor,
                **{key: detail[key] for key in ("for", "passkey") if detail.get(key)},
                "decision": _DECISIONS[entry.kind],
                "comment": None if self.run.purged_at else row.comment,
                "at": rfc3339(entry.at),
                "answerDigest": detail["answer"],
                "commentDigest": detail["comment"],
            }
            if row.void:
                vote["voidedBecause"] = reasons[row.voter_id].pop(0)
            elif approver := next(approvers, None):
                vote["groups"] = approver["groups"]
            votes.append(vote)
        return votes

    def _policy(self) -> Fields:
        """As its proposal has it, which a chain of its own vouches for."""
        proposal = self.proposal
        if not (
            proposal
            and proposal.is_proposal
            and proposal.status == Approval.Status.APPROVED
            and proposal.workflow_id == self.run.workflow_id
            and proposal.request["baseVersion"] + 1 == self.version
        ):
            raise Tampered(
                f"Version {self.version} of the policy, which judged this gate, was altered or "
                "removed, so no receipt was signed. An operator can run verify_audit."
            )
        names = {*self.said.get("rules", ()), self.approval.rule}
        return {
            "version": self.version,
            "proposedBy": proposal.requested_by,
            "approvedBy": proposal.run.audit.get(kind=AuditKind.APPROVED).actor,
            "rules": [rule for rule in proposal.request["rules"] if rule["name"] in names],
        }

    def _calls(self) -> list[Fields]:
        grants = list(self.approval.grants.order_by("entry"))
        states = states_of(grants)
        audited = self._outcomes_at_purge(grants)
        uses = {entry.detail["entry"]: entry for entry in self._of_kind(AuditKind.GRANT_SPENT)}
        content = Content([*uses.values()])
        calls = []
        for grant in grants:
            use = uses.get(grant.entry)
            call = {
                "entry": grant.entry,
                "connector": grant.connector,
                "arguments": content.of(use).get("arguments") if use else grant.arguments,
                "argumentsDigest": grant.digest or None,
                "outcome": audited.get(grant.entry, states[grant].value),
                "at": rfc3339(use.at) if use else None,
                "by": use.actor if use and self.run.is_outside else None,
            }
            calls.append(call)
        return calls

    def _outcomes_at_purge(self, grants: list[Grant]) -> dict[int, str]:
        """By entry. Nothing vouches for a purged journal. Earlier versions audited none."""
        if not self.run.purged_at or self.run.is_outside:
            return {}
        not_done = self.run.audit.get(kind=AuditKind.RUN_PURGED).detail.get("notDone")
        if not_done is None:
            return {}
        outcomes = {grant.entry: CallState.DONE.value for grant in grants if grant.spent_at}
        outcomes |= {entry: state for pk, entry, state in not_done if pk == str(self.approval.pk)}
        corrections = (entry.detail for entry in self._of_kind(AuditKind.CALL_CONTRADICTED))
        return outcomes | {detail["entry"]: detail["outcome"] for detail in corrections}

    def _of_kind(self, *kinds: AuditKind) -> list[AuditEntry]:
        return [entry for entry in self.entries if entry.kind in kinds]
