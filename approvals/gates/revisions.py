"""A gate that was sent back, and its revision: the run's next gate on the same step path."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery

from approvals.access import Access
from approvals.models import Approval
from workflows.models import Run, Suspension

_READ = ("run_id", "title", "status", "comment", "closed_at", "decided_by", "requested_by")
_LATEST = 500


def sent_back_before(approvals: Collection[Approval]) -> dict[UUID, Approval]:
    """For each of these that is a revision, the gate that it revises. At most one query."""
    later = {approval.pk: approval for approval in approvals if approval.resume_count}
    if not later:
        return {}
    sent_back = Approval.objects.filter(
        run__in={approval.run_id for approval in later.values()},
        step_key__in={approval.step_key for approval in later.values()},
        status=Approval.Status.CHANGES_REQUESTED,
    )
    read = sent_back.annotate(revision=_revision()).select_related("decided_by").only(*_READ)
    return {gate.revision: gate for gate in read if gate.revision in later}


def revision_of(approval: Approval) -> Approval | None:
    """None unless it was sent back, and its run has come to the next gate since."""
    if approval.status != Approval.Status.CHANGES_REQUESTED:
        return None
    following = _following(approval.run_id, approval.step_key, approval.resume_count)
    return following.defer(*Approval.LARGE_FIELDS).first()


def revisions_for(access: Access) -> list[UUID]:
    """In runs that go on, the revisions of the latest gates that this person sent back."""
    own = Approval.objects.filter(
        status=Approval.Status.CHANGES_REQUESTED, decided_by=access.account
    )
    if not own.exists():  # Every inbox asks, and building the next query takes milliseconds.
        return []
    latest = Approval.objects.filter(pk__in=own.order_by("-id").values("pk")[:_LATEST])
    found = latest.exclude(run__status__in=Run.FINAL).values_list(_revision(), flat=True)
    return [pk for pk in found if pk]


def sent_back_just_before(wait: Suspension) -> Approval | None:
    """The last gate before `wait` on its step path, if that one was sent back."""
    earlier = Approval.objects.filter(
        run=wait.run_id, step_key=wait.step_key, resume_count__lt=wait.resume_count
    )
    last = earlier.order_by("-resume_count").select_related("decided_by").only(*_READ).first()
    return last if last and last.status == Approval.Status.CHANGES_REQUESTED else None


def _revision() -> Subquery:
    following = _following(OuterRef("run"), OuterRef("step_key"), OuterRef("resume_count"))
    return Subquery(following.values("pk")[:1])


def _following(run: Any, step_key: Any, resume_count: Any) -> QuerySet[Approval]:
    later = Approval.objects.filter(run=run, step_key=step_key, resume_count__gt=resume_count)
    return later.filter(resume_count__gt=0).order_by("resume_count")  # As its index is partial.
