"""The audit as records for an auditor: its entries, what they refer to, and the chains' heads."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.access import Access
from approvals.models import AuditEntry
from workflows import paging
from workflows.models import Workflow

from . import links
from .content import Content, Record
from .verify import snapshot

# Entries read at once. With the content that they refer to, each may come to megabytes.
_PAGE = 200
_KEYS_A_PAGE = 2_000


class Scope:
    """The entries from `start` up to but not including `end`, or up to now.

    `access` narrows it to what one person may view, and `workflows` to those. Account changes are
    left out if either does.
    """

    def __init__(
        self,
        access: Access | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        workflows: Collection[Workflow] = (),
    ) -> None:
        just_after_now = timezone.now() + timedelta(microseconds=1)
        self.start, self.end = start, min(end or just_after_now, just_after_now)
        self.period = Q(at__lt=self.end) & (Q(at__gte=start) if start else Q())
        self.viewer = access.account.username if access and access.where("view") else None
        self.workflows: dict[int, str] | None = None
        if workflows or self.viewer:
            chosen = access.workflows() if access else Workflow.objects.all()
            chosen = chosen.filter(pk__in=[one.pk for one in workflows]) if workflows else chosen
            self.workflows = dict(chosen.values_list("pk", "name"))
        self.is_whole = not start and self.end == just_after_now and self.workflows is None

    def in_period(self) -> QuerySet[AuditEntry]:
        return AuditEntry.objects.filter(self.period)

    def count(self) -> int:
        if self.workflows is None:
            return self.in_period().count()
        return self.in_period().filter(run__workflow__in=[*self.workflows]).count()

    def claims(self) -> Record:
        """What the signature says of it, so that a part cannot pass for the whole."""
        return {
            "from": self.start and _exact(self.start),
            "until": _exact(self.end),
            "workflows": None if self.workflows is None else sorted(self.workflows.values()),
            "accountChanges": self.workflows is None,
            "viewer": self.viewer,
            "isWhole": self.is_whole,
        }


def records(scope: Scope | None = None) -> Iterator[Record]:
    """The entries, oldest first, and then the heads. One that fails its check has a `problem`.

    No transaction or cursor stays open between pages, so a slow reader holds nothing up.
    """
    scope = scope or Scope()
    entries = scope.in_period()
    for batch in _batches(scope, entries, _PAGE):
        with snapshot():
            page = links.checked_within(batch, scope.period)
            content = Content([entry for entry in page if not entry.problem])
            found = [_entry(entry, content) for entry in page]
        yield from found

    later = entries.filter(run=OuterRef("run"), seq=OuterRef("seq") + 1)
    for batch in _batches(scope, entries.filter(~Exists(later), run__isnull=False), _KEYS_A_PAGE):
        yield from map(_head, links.checked_as_heads(batch))
    if scope.workflows is None:
        last = entries.filter(run=None).order_by("-seq").values_list("pk", flat=True)[:1]
        yield from map(_head, links.checked_as_heads(AuditEntry.objects.filter(pk__in=[*last])))


def _batches(scope: Scope, rows: QuerySet[AuditEntry], size: int) -> Iterator[QuerySet[AuditEntry]]:
    """Workflows are chosen here. A database may sort all of one's entries again for each page."""
    keys = rows.order_by("at", "pk").values_list("pk", "at", "run__workflow_id", named=True)
    for page in paging.pages(keys, _KEYS_A_PAGE):
        pks = [pk for pk, _, of in page if scope.workflows is None or of in scope.workflows]
        for first in range(0, len(pks), size):
            yield AuditEntry.objects.filter(pk__in=pks[first : first + size]).order_by("at", "pk")


def _entry(entry: Any, content: Content) -> Record:
    return {
        "record": "entry",
        "at": _exact(entry.at),
        **_place(entry),
        "kind": entry.kind,
        "actor": entry.actor,
        "approvalId": str(entry.approval_id) if entry.approval_id else None,
        "keyId": entry.key_id,
        "hash": entry.hash,
        **({"problem": entry.problem} if entry.problem else content.of(entry)),
        "detail": entry.detail,
    }


def _head(entry: Any) -> Record:
    """The hash, and never the seal: with that, the chain could be cut back to here unnoticed."""
    head = _place(entry) | {"hash": entry.hash}
    problem = {"problem": entry.problem} if entry.problem else {}
    return {"record": "head", **head, **problem, "detail": head}


def _place(entry: AuditEntry) -> Record:
    run = entry.run
    return {"workflow": run and run.workflow.name, "runId": run and run.run_id, "seq": entry.seq}


def _exact(at: datetime) -> str:
    return at.astimezone(UTC).isoformat(timespec="microseconds")
