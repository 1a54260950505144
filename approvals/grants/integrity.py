"""Holding a grant to its audited decision, before its call begins. Each check raises `Tampered`."""

from collections.abc import Iterable

from approvals.audit import agreement
from approvals.audit.agreement import Minted
from approvals.audit.verified import refuse_any, refusing_nonsense, verified
from approvals.models import Approval, AuditEntry, Grant
from workflows.errors import Tampered
from workflows.models import Event, Run
from workflows.store.locking import Prefetch
from workflows.validation.values import digest, encode

_MANY_CALLS = _MOST_REMEMBERED = 16
# By suspension, for gates with many calls: the closing entry's detail, and what that minted.
# Working it out again for each call would be quadratic.
_remembered: dict[str, tuple[object, list[Minted]]] = {}


def needs_content(suspension_id: str) -> bool:
    """Whether `Decision` is likely to read the approval's large fields."""
    return suspension_id not in _remembered


class Decision:
    """How a locked run's audit says that the gate at one suspension stands. `approval` agrees."""

    def __init__(
        self, run: Run, suspension_id: str, approval: Approval | None, latest: Prefetch | None
    ) -> None:
        self._run, self._minted = run, list[Minted]()
        with refusing_nonsense():
            audited = verified(run, latest).audited
            refuse_any(agreement.disagreement("the run", agreement.of_run(run, audited)))
            filed = audited.by_suspension.get(suspension_id)
            if filed != (approval and approval.pk):
                raise Tampered("The approval of this call's gate was added, moved or deleted.")
            if approval is None:
                return
            self.approval, self._gate = approval, audited.gates[approval.pk]
            self._require(agreement.of_decision(approval, self._gate, run))
            if approval.status == Approval.Status.APPROVED:
                self._require({"what was first filed": not self._gate.was_shown_altered})
                self._minted = self._read_calls(suspension_id)

    def require_request(self) -> None:
        """For a policy that reads it, since it is not always loaded with the rest."""
        shown = self._gate.filing["shown"]
        self._require({"request": digest(self.approval.request) == shown["request"]})

    def require_grant(self, grant: Grant) -> None:
        is_minted = grant.entry in range(len(self._minted)) and agreement.grant_agrees(
            grant, digest(grant.arguments), self._minted[grant.entry], self._run
        )
        is_free = not grant.retryable or _stands_failed(self._run, grant.idempotency_key)
        is_used_so = agreement.use_agrees(grant, self._gate) and is_free
        self._require({"grants": is_minted, "use of its grants": is_used_so})

    def require_grants(self, grants: Iterable[Grant]) -> None:
        """All of the approval's, before a call is denied for want of one."""
        with refusing_nonsense():
            kept = list(grants)
        for grant in kept:
            self.require_grant(grant)
        self._require({"grants": len(kept) == len(self._minted)})

    def spend_of(self, grant: Grant) -> AuditEntry:
        return self._gate.spent[grant.entry]

    def _read_calls(self, suspension_id: str) -> list[Minted]:
        closing, calls = _remembered.get(suspension_id, (None, None))
        if calls is None or closing != self._gate.closing:
            self._require(agreement.of_content(self.approval, self._gate))
            calls = agreement.minted(self.approval) or []
            if len(calls) > _MANY_CALLS:
                for oldest in [*_remembered][:-_MOST_REMEMBERED]:
                    _remembered.pop(oldest, None)
                _remembered[suspension_id] = self._gate.closing, calls
        return calls

    def _require(self, agrees: agreement.Agrees) -> None:
        refuse_any(agreement.disagreement(f"approval {self.approval.pk}", agrees))


def _stands_failed(run: Run, key: str) -> bool:
    """Whether the journal has the last attempt under `key` as an idempotent call that failed."""
    starts = run.events.filter(type=Event.Type.CALL_STARTED, data__contains=encode(key))
    for start in starts.order_by("-seq"):
        if start.data["idempotencyKey"] == key:
            ends = run.events.filter(type=Event.Type.CALL_FAILED, position=start.position)
            return start.data["idempotent"] and any("settledBy" not in end.data for end in ends)
    return False
