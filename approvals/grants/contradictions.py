"""Calls whose worker reported, after an operator had settled them, that they ended otherwise.

The mark is on the call's grant. Until someone acknowledges it, Stuck lists the run, and
`spending` holds any call with the same connector and arguments.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db.models import QuerySet

from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.models import AuditEntry, Grant
from workflows.actions import validate_evidence
from workflows.errors import RunConflict
from workflows.models import Run
from workflows.store.locking import RunChange, locked

_WORDS = {
    "done": "The call to {} was settled as not having taken effect, but its worker has since "
    "reported that it did.",
    "failed": "The call to {} was settled as having taken effect, but its worker has since "
    "reported that it failed.",
}


def contradicted() -> QuerySet[Grant]:
    return Grant.objects.filter(contradicted_at__isnull=False).defer("arguments")


def of_run(run: Run) -> QuerySet[Grant]:
    return contradicted().filter(approval__run=run)


def record(change: RunChange, key: str, outcome: str) -> None:
    """The call under `key` really ended as `outcome`, which is "done" or "failed"."""
    grant = Grant.objects.get(approval__run=change.run, idempotency_key=key)
    _mark(change, grant, AuditKind.CALL_CONTRADICTED, actor="", outcome=outcome)


def acknowledge(run_pk: int, *, actor: str, comment: str) -> Run:
    """Take the run's contradictions off Stuck. A repeat that is held already stays held."""
    comment = validate_evidence(comment, "what you did about it")
    with locked(run_pk) as change:
        if not (grants := of_run(change.run).order_by("pk")):
            raise RunConflict("No worker has contradicted a settlement in this run.")
        for grant in grants:
            _mark(change, grant, AuditKind.CALL_ACKNOWLEDGED, actor=actor, reason=comment)
    return change.run


def described(run_pks: Iterable[int]) -> dict[int, list[tuple[datetime, str]]]:
    """For each of these runs that has any: when each came, and a sentence. The oldest is first."""
    grants = contradicted().filter(approval__run__in=run_pks)
    standing = set(grants.values_list("approval", "entry"))
    entries = AuditEntry.objects.filter(run__in=run_pks, kind=AuditKind.CALL_CONTRADICTED)
    found = defaultdict(list)
    for run, approval, at, detail in entries.values_list("run", "approval", "at", "detail"):
        if (approval, detail["entry"]) in standing:
            found[run].append((at, _WORDS[detail["outcome"]].format(detail["connector"])))
    return {run: sorted(each) for run, each in found.items()}


def _mark(change: RunChange, grant: Grant, kind: AuditKind, *, actor: str, **detail: str) -> None:
    grant.contradicted_at = change.now if kind == AuditKind.CALL_CONTRADICTED else None
    grant.save(update_fields=["contradicted_at"])
    call = {"connector": grant.connector, "entry": grant.entry, "call": grant.idempotency_key}
    trail.record(change, kind, actor=actor, approval=grant.approval, **call, **detail)
