"""Which entries of the audit are about one account, group or workflow.

Entries name their subject, and an account, a group and a workflow can all have the same name.
"""

from collections.abc import Iterator
from typing import Any

from django.contrib.auth.models import Group

from approvals.audit.kinds import AuditKind, Subject
from approvals.models import Account, AuditEntry
from approvals.names import fold
from workflows.models import Workflow

_OF_OTHER_THINGS = AuditKind.about(Subject.WORKFLOW, Subject.DESTINATION)
_OF_WORKFLOWS = AuditKind.about(Subject.WORKFLOW)
_OF_GROUPS = AuditKind.about(Subject.GROUP)


def changes_to_account(account: Account) -> Iterator[int]:
    """Under each username that it has had."""
    own = set(account.names.filter(is_permanent=True).values_list("folded", flat=True))
    for pk, kind, detail in _newest_first():
        if kind == AuditKind.ALIAS_MOVED:
            named = [detail["before"], detail["after"] or ""]
        elif kind == AuditKind.GROUP_DELETED:
            named = detail["before"]["members"]
        elif kind in (AuditKind.STAND_IN_NAMED, AuditKind.STAND_IN_ENDED):
            named = [detail["subject"], detail["standIn"]]
        else:
            is_other = _is_of_group(kind, detail) or kind in _OF_OTHER_THINGS
            named = [] if is_other else [detail["subject"]]
        if own.intersection(map(fold, named)):
            yield pk


def changes_to_group(group: Group) -> Iterator[int]:
    """Back through its renames to its creation, since a group's name can be used again."""
    name = group.name
    for pk, kind, detail in _newest_first():
        if _is_of_group(kind, detail) and detail["subject"] == name:
            yield pk
            if kind == AuditKind.GROUP_CREATED:
                return
            if kind == AuditKind.GROUP_RENAMED:
                name = detail["before"]
        elif name in _joined_or_left(kind, detail):
            yield pk


def changes_to_workflow(workflow: Workflow) -> Iterator[int]:
    for pk, kind, detail in _newest_first():
        if kind == AuditKind.GROUP_DELETED:
            named = [name for name, _ in detail["before"]["permissions"]]
        else:
            named = [detail.get("subject" if kind in _OF_WORKFLOWS else "workflow")]
        if workflow.name in named:
            yield pk


def _newest_first() -> Iterator[tuple[int, str, Any]]:
    entries = AuditEntry.objects.filter(run=None).order_by("-seq")
    return iter(entries.values_list("pk", "kind", "detail"))


def _is_of_group(kind: str, detail: dict[str, Any]) -> bool:
    return kind in _OF_GROUPS or bool(detail.get("isGroup"))


def _joined_or_left(kind: str, detail: dict[str, Any]) -> set[str]:
    if kind == AuditKind.GROUPS_CHANGED:
        return set(detail["before"]) ^ set(detail["after"])
    return set(detail["groups"]) if kind == AuditKind.ACCOUNT_CREATED else set()
