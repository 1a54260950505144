"""Removing the content of old finished runs. Who did what, and the audit, stay."""

from collections.abc import Callable
from datetime import datetime

from django.db.models import Q, QuerySet

from approvals.grants.call_states import not_done
from approvals.grants.contradictions import contradicted
from approvals.models import Approval, Comment, Grant, Question, Vote
from workflows.errors import RunConflict
from workflows.models import Blob, Callback, Event, Run, Suspension, WorkspaceFile
from workflows.store.locking import locked

from . import trail
from .chains import chain_of
from .kinds import AuditKind
from .redaction import REDACTED, grants_digest
from .verify import Verifier


def purgeable(before: datetime) -> QuerySet[Run]:
    """Runs that finished before `before`, have had their gates closed and still hold content."""
    finished = Run.objects.filter(
        status__in=Run.FINAL, updated_at__lt=before, unreconciled=False, purged_at=None
    )
    # A child's content is evidence for its parent's gates, and retrying the parent retries it.
    finished = finished.filter(
        Q(parent=None)
        | Q(parent__status__in=Run.FINAL, root__status__in=Run.FINAL, root__updated_at__lt=before)
    )
    # A proposal says why a policy is as it is, or what was tried.
    finished = finished.exclude(pk__in=Approval.objects.filter(is_proposal=True).values("run"))
    # Settling a call, or looking into a contradiction, takes the run's content.
    settled = finished.exclude(cause=Run.Cause.OUTCOME_UNKNOWN)
    return settled.exclude(pk__in=contradicted().values("approval__run"))


def purge_run(run_pk: int, *, before: datetime, actor: str, forget: Callable[[Run], None]) -> bool:
    """Remove one run's content, all of it or none. False if it is no longer `purgeable`.

    `forget` removes the copies that are kept outside this app, in the same transaction. A run that
    disagrees with its audit, or cannot be checked, is refused, since its content is the evidence.
    """
    with locked(run_pk) as change:
        if not purgeable(before).filter(pk=run_pk).exists():
            return False
        run, verifier = change.run, Verifier()
        if findings := verifier.check_runs([run_pk]):
            raise RunConflict(f"{findings[0]} Its content was kept.")
        if missing := next(verifier.check_keys(), None):
            raise RunConflict(f"{chain_of(run)} keeps its content. {missing}")
        calls = not_done(run)
        Run.objects.filter(pk=run_pk).update(**REDACTED[Run])
        for model in (Event, Suspension, Approval, Question, Callback):
            model.objects.filter(run=run).update(**REDACTED[model])
        for part in (Vote, Comment, Grant):
            part.objects.filter(approval__run=run).update(**REDACTED[part])
        forget(run)  # It finds copies of uploads by their paths.
        WorkspaceFile.objects.filter(run=run).delete()
        Blob.objects.filter(run=run).delete()
        run.purged_at = change.now
        run.lease_token = ""  # A call that outlived a cancel now journals its end with no content.
        grants = grants_digest(Grant.objects.filter(approval__run=run))
        trail.record(change, AuditKind.RUN_PURGED, actor=actor, grants=grants, notDone=calls)
    return True
