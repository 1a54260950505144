"""Calls that did not end as their run was told, by an operator or by an idempotent call's timeout.

The mark is on the call's grant. Until someone acknowledges it, Stuck lists the run, and
`spending` holds any call with the same connector and arguments under a new idempotency key.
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
from workflows.validation.values import Json

from .spending import spent_under

_WORDS = {
    "done": "The call to {} was settled as not having taken effect, but its worker has since "
    "reported that it did.",
    "failed": "The call to {} was settled as having taken effect, but its worker has since "
    "reported that it failed.",
    "unknown": "The call to {} was settled as not having taken effect, but it was still running "
    "and may have taken effect. Look in the other system again.",
}
_TAKEN_FOR_FAILED = (
    "The workflow was told that the call to {} failed, but its worker has reported that an "
    "attempt took effect."
)


def contradicted() -> QuerySet[Grant]:
    return Grant.objects.filter(contradicted_at__isnull=False).defer("arguments")


def of_run(run: Run) -> QuerySet[Grant]:
    return contradicted().filter(approval__run=run)


def record(change: RunChange, key: str, outcome: str) -> None:
    """The call under `key` really ended as `outcome`, which is "done", "failed" or "unknown"."""
    grant = spent_under(change.run, key).get()
    settled = not grant.retryable  # Only an idempotent call's own failure allows a retry.
    _mark(change, grant, AuditKind.CALL_CONTRADICTED, actor="", outcome=outcome, settled=settled)


def record_if_made(change: RunChange, key: str) -> None:
    """The last attempt under `key` has failed. An earlier one may have succeeded late."""
    late = change.run.audit.filter(kind=AuditKind.CALL_ENDED_LATE).values_list("detail", flat=True)
    if any((detail["call"], detail["outcome"]) == (key, "done") for detail in late):
        record(change, key, "done")


def acknowledge(run_pk: int, *, actor: str, comment: str) -> Run:
    """Take the run's contradictions off Stuck. A repeat that is held already stays held."""
    comment = validate_evidence(comment, "what you did about it")
    with locked(run_pk) as change:
        if not (grants := of_run(change.run).order_by("pk")):
            raise RunConflict("No worker has contradicted an outcome in this run.")
        for grant in grants:
            _mark(change, grant, AuditKind.CALL_ACKNOWLEDGED, actor=actor, reason=comment)
    return change.run


def described(run_pks: Iterable[int]) -> dict[int, list[tuple[datetime, str]]]:
    """For each of these runs that has any: when each came, and a sentence. The oldest is first."""
    grants = contradicted().filter(approval__run__in=run_pks)
    standing = set(grants.values_list("approval", "entry"))
    entries = AuditEntry.objects.filter(run__in=run_pks, kind=AuditKind.CALL_CONTRADICTED)
    found: dict[int, dict[str, tuple[datetime, str]]] = defaultdict(dict)
    rows = entries.order_by("seq").values_list("run", "approval", "at", "detail")
    for run, approval, at, detail in rows:
        if (approval, detail["entry"]) in standing:
            words = _WORDS[detail["outcome"]] if detail["settled"] else _TAKEN_FOR_FAILED
            found[run][detail["call"]] = at, words.format(detail["connector"])
    return {run: sorted(each.values()) for run, each in found.items()}


def _mark(change: RunChange, grant: Grant, kind: AuditKind, *, actor: str, **detail: Json) -> None:
    grant.contradicted_at = change.now if kind == AuditKind.CALL_CONTRADICTED else None
    grant.save(update_fields=["contradicted_at"])
    call = {"connector": grant.connector, "entry": grant.entry, "call": grant.idempotency_key}
    trail.record(change, kind, actor=actor, approval=grant.approval, **call, **detail)
